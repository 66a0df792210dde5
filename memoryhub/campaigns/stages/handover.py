"""Hand a campaign's winner to ordinary review."""

from contextlib import suppress
from uuid import UUID

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import User
from memoryhub.audit import chain
from memoryhub.bundles.bundle import SKILL_MD, Bundle
from memoryhub.campaigns import states
from memoryhub.campaigns.browsing import require_nothing_kept
from memoryhub.campaigns.methods.mce import first_learning_skill
from memoryhub.campaigns.models import Attempt, Campaign, Status
from memoryhub.evolution.proposals.editing import with_body
from memoryhub.harness.kinds import GUARDRAIL_KINDS, Kind
from memoryhub.lib.errors import Conflict
from reviews import releasing
from skills.evaluations import starting
from skills.models import State, Version, policy_of
from skills.versions import submissions, suggestions
from skills.versions.lifecycle import in_effect, lock_skill, lock_skills

_NEW_LEARNING_SKILL = "---\nname: {}\ndescription: How to build context from runs.\nkind: {}\n---\n"


def send_to_review(campaign: Campaign, *, actor: Actor, endpoint_name: str = "") -> Campaign:
    """Submit a campaign's winner as a draft and evaluate it, or as a suggestion if it is a guardrail.

    One that changes several components becomes one release. If evaluating is refused, the drafts stay.
    """
    campaign = _hand_over(campaign, actor)
    if campaign.version:
        solver = endpoint_name or policy_of(actor.project).endpoint or campaign.frozen_setup.endpoint_name
        starting.evaluate(campaign.version, actor=actor, endpoint_name=solver)
    return campaign


def suggest(campaign: Campaign, *, actor: Actor) -> None:
    """Store a campaign's best attempt as a suggestion for a person to adopt. Hold the campaign's lock."""
    winner = campaign.best
    assert winner is not None
    _lock_current(winner)
    note, group = _note(campaign, winner), campaign.id if winner.edits[1:] else None
    for edit in reversed(winner.edits):
        made = suggestions.suggest(edit.bundle, actor=actor, name=edit.origin.skill.name, reason=note)
        # Whoever sends it, the one who started the campaign cannot approve the draft that comes of it.
        made.suggested_by, made.group, campaign.suggestion = campaign.started_by, group, made
        made.save(update_fields=["suggested_by", "group"])
    campaign.save(update_fields=["suggestion"])


@transaction.atomic
def _hand_over(campaign: Campaign, actor: Actor) -> Campaign:
    campaign = states.locked_in(campaign, (Status.FOUND,), "be sent to review", actor)
    require_nothing_kept(campaign, actor)
    winner = campaign.best
    assert winner is not None
    if sent := campaign.version or campaign.suggestion:
        raise Conflict(f"Its winner was sent to review already, as {sent}.")
    if winner.origin.skill.kind in GUARDRAIL_KINDS:
        suggest(campaign, actor=actor)
    else:
        _draft(campaign, winner, actor)
    chain.record(actor, "campaign.send", campaign)
    return campaign


def _draft(campaign: Campaign, winner: Attempt, actor: Actor) -> None:
    """A learning skill that it revised is a draft of its own, for later campaigns to start from once it is live."""
    learning, note = _revised_learning_skill(campaign, winner), _note(campaign, winner)
    _lock_current(winner, *actor.project.skills.filter(name__in=learning).values_list("id", flat=True))
    drafts = [_submit(campaign, each.bundle, each.origin.skill.name, note, actor) for each in winner.edits]
    for edit, draft in zip(winner.edits, drafts, strict=True):
        if edit.origin.state != State.PUBLISHED:
            # It carries text that nobody has accepted yet.
            draft.coauthors.add(edit.origin.submitted_by, *edit.origin.coauthors.all())
    campaign.version = releasing.make_release(drafts, actor=actor).lead if drafts[1:] else drafts[0]
    for name, bundle in learning.items():
        with suppress(Conflict):  # It is there already, or its name is taken.
            campaign.learning_draft = _submit(campaign, bundle, name, f"Revised by {campaign}.", actor)
    campaign.save(update_fields=["version", "learning_draft"])


def _lock_current(winner: Attempt, *more: UUID) -> None:
    """Every skill's lock is taken at once, and before the audit log's."""
    lock_skills([*(each.origin.skill_id for each in winner.edits), *more])
    for each in winner.edits:
        _require_current(each.origin)


def _require_current(origin: Version) -> None:
    """Or the winner would undo a later release, or a rollback."""
    live = in_effect(lock_skill(origin.skill_id))
    origin.refresh_from_db(fields=["state"])
    if live not in (None, origin):
        raise Conflict(f"Its winner is an edit of {origin}, but {live} is live now. Start a new campaign.")
    if origin.state == State.QUARANTINED:
        raise Conflict(f"Its winner is an edit of {origin}, which is quarantined now. Start a new campaign.")


def _submit(campaign: Campaign, bundle: Bundle, name: str, note: str, actor: Actor) -> Version:
    """Whoever planned, started or proposed for the campaign cannot approve what it made."""
    version = submissions.submit(bundle, actor=actor, name=name, note=note, proposed=True)
    proposers = campaign.attempts.values_list("proposed_by", flat=True)
    version.coauthors.set(User.objects.filter(id__in={campaign.planned_by_id, campaign.started_by_id, *proposers}))
    return version


def _revised_learning_skill(campaign: Campaign, winner: Attempt) -> dict[str, Bundle]:
    """By name. Empty unless the winner was built by another than the campaign began with."""
    if winner.learning_skill in ("", first_learning_skill(campaign)):
        return {}
    earlier = campaign.learning_skill
    name = earlier.skill.name if earlier else f"{campaign.skill.name[:55].rstrip('-')}-learning"
    base = (earlier and earlier.bundle()) or Bundle.from_texts(
        {SKILL_MD: _NEW_LEARNING_SKILL.format(name, Kind.LEARNING_SKILL)}
    )
    return {name: with_body(base, f"\n\n{winner.learning_skill}\n")}


def _note(campaign: Campaign, winner: Attempt) -> str:
    """No figure: a reviewer reads the note, and is to judge by the holdout."""
    return f"From the {campaign.get_method_display()} {campaign}, {winner}. {winner.hypothesis}"
