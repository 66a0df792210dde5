"""Hand a campaign's winner to ordinary review."""

from contextlib import suppress

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.audit import chain
from memoryhub.campaigns import states
from memoryhub.campaigns.models import Attempt, Campaign, Status
from memoryhub.errors import Conflict
from memoryhub.evolution.editing import with_body
from memoryhub.harness.kinds import GUARDRAIL_KINDS, Kind
from skills import assessments, submissions, suggestions
from skills.bundles.bundle import SKILL_MD, Bundle
from skills.lifecycle import lock_skill
from skills.models import Version
from skills.policy import policy_of

_NEW_LEARNING_SKILL = "---\nname: {}\ndescription: How to build context from runs.\nkind: {}\n---\n"


def send_to_review(campaign: Campaign, *, actor: Actor, endpoint_name: str = "") -> Campaign:
    """A draft that is being evaluated, or a guardrail's suggestion. If evaluating is refused, the draft stays."""
    campaign = _hand_over(campaign, actor)
    if campaign.version:
        solver = endpoint_name or policy_of(actor.project).endpoint or campaign.stock.endpoint_name
        assessments.evaluate(campaign.version, actor=actor, endpoint_name=solver)
    return campaign


def suggest(campaign: Campaign, *, actor: Actor) -> None:
    """Hold the campaign's lock."""
    winner = campaign.best
    assert winner is not None
    name = winner.origin.skill.name
    campaign.suggestion = suggestions.suggest(winner.bundle, actor=actor, name=name, reason=_note(campaign, winner))
    campaign.save(update_fields=["suggestion"])


@transaction.atomic
def _hand_over(campaign: Campaign, actor: Actor) -> Campaign:
    campaign = states.locked_in(campaign, (Status.FOUND,), "be sent to review", actor)
    winner = campaign.best
    assert winner is not None
    if sent := campaign.version or campaign.suggestion:
        raise Conflict(f"Its winner was sent to review already, as {sent}.")
    if (live := lock_skill(winner.origin.skill_id).live) not in (None, winner.origin):
        raise Conflict(f"Its winner is an edit of {winner.origin}, but {live} is live now. Start a new campaign.")
    if winner.origin.skill.kind in GUARDRAIL_KINDS:
        suggest(campaign, actor=actor)
    else:
        # The skill's lock is taken before the audit log's.
        learning = campaign.learning_skill
        if learning:
            lock_skill(learning.skill_id)
        campaign.version = _submit(campaign, winner.bundle, winner.origin.skill.name, _note(campaign, winner), actor)
        _submit_learning_skill(campaign, winner, actor)
        campaign.save(update_fields=["version", "learning_draft"])
    chain.record(actor, "campaign.send", campaign)
    return campaign


def _submit(campaign: Campaign, bundle: Bundle, name: str, note: str, actor: Actor) -> Version:
    """Whoever planned, started or proposed for the campaign cannot approve what it made."""
    version = submissions.submit(bundle, actor=actor, name=name, note=note, proposed=True)
    proposers = campaign.attempts.values_list("proposed_by", flat=True)
    version.coauthors.set(filter(None, {campaign.planned_by_id, campaign.started_by_id, *proposers}))
    return version


def _submit_learning_skill(campaign: Campaign, winner: Attempt, actor: Actor) -> None:
    """One that the campaign revised is a draft of its own, for later campaigns to start from once it is published."""
    if not winner.learning_skill or winner.stands_for:
        return
    earlier = campaign.learning_skill
    name = earlier.skill.name if earlier else f"{campaign.skill.name[:55].rstrip('-')}-learning"
    base = (earlier and earlier.bundle()) or Bundle.from_texts(
        {SKILL_MD: _NEW_LEARNING_SKILL.format(name, Kind.LEARNING_SKILL)}
    )
    with suppress(Conflict):  # It is there already, or its name is taken.
        revised = with_body(base, f"\n\n{winner.learning_skill}\n")
        campaign.learning_draft = _submit(campaign, revised, name, f"Revised by {campaign}.", actor)


def _note(campaign: Campaign, winner: Attempt) -> str:
    """No figure: a reviewer reads the note, and is to judge by the holdout."""
    return f"From the {campaign.get_method_display()} {campaign}, {winner}. {winner.hypothesis}"
