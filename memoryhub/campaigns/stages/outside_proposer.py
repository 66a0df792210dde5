"""An outside coding agent as Meta-Harness's proposer: it reads through the API, and sends attempts here."""

from collections.abc import Mapping

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.audit import chain
from memoryhub.campaigns import attempts, states
from memoryhub.campaigns.attempts import Proposed
from memoryhub.campaigns.methods.meta_harness import origin_for
from memoryhub.campaigns.models import Attempt, Campaign, Status
from memoryhub.evolution.material import ProposerInput
from memoryhub.lib.errors import Conflict, Invalid


@transaction.atomic
def propose(
    campaign: Campaign,
    files: Mapping[str, object],
    *,
    actor: Actor,
    hypothesis: str,
    parent_number: int = 0,
    component: str = "",
) -> Attempt:
    """Add an outside agent's edit as the next attempt. One that may not be tried is refused, and costs no turn."""
    campaign = states.locked_in(campaign, (Status.RUNNING, Status.PAUSED), "take an attempt", actor)
    if not campaign.takes_proposals:
        raise Conflict("Only a Meta-Harness campaign with no proposer of its own takes attempts from outside.")
    number = campaign.attempts.count()
    if campaign.is_closing or number > campaign.rounds * campaign.candidates:
        raise Conflict("This campaign has all the attempts that it will run.")
    if (parent := campaign.attempts.filter(number=parent_number).first()) is None:
        raise Invalid(f"There is no attempt {parent_number}. The base is attempt 0.")
    origin = origin_for(campaign, component)
    proposed = Proposed(attempts.with_files(parent.bundle_of(origin), files), hypothesis.strip())
    attempt = attempts.add(
        campaign,
        f"outside/{number}",
        round=(number - 1) // campaign.candidates + 1,
        parent=parent,
        origin=origin,
        proposed_by=actor.account,
        **attempts.admitted(campaign, proposed, parent, origin, ProposerInput(actor.project)),
    )
    chain.record(actor, "campaign.propose", campaign, details={"attempt": number})
    return attempt
