"""A project's live versions, taken together, and the context that they cost."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.db.locks import lock_until_commit
from memoryhub.harness.guard import Guard
from memoryhub.harness.kinds import ENFORCED, SINGLE, Kind, Trigger
from memoryhub.lib.errors import Conflict
from memoryhub.lib.text.terms import estimate_tokens
from skills.models import State, Version, policy_of


def live_versions(project: Project) -> QuerySet[Version]:
    live = Version.objects.filter(skill__project=project, state=State.PUBLISHED)
    return live.select_related("skill__suite").order_by("skill__name")


def kinds_kept_from(actor: Actor) -> list[Kind]:
    """The kinds that the actor is not served. A learning skill instructs the proposer, and no agent runs with it."""
    return [] if actor.can(Right.INSPECT) else [Kind.LEARNING_SKILL]


@dataclass(frozen=True)
class Cost:
    """The estimated tokens that a version adds to an agent's context."""

    # In every request, and counted against the budget.
    always: int = 0
    # In every request too: the name and description by which an agent chooses it.
    listed: int = 0
    loaded: int = 0


def cost_of(version: Version) -> Cost:
    """Estimate the tokens that a version adds to an agent's prompt: always, in the listing, and once loaded."""
    if version.is_removal or version.skill.kind == Kind.MODEL:
        return Cost()
    if version.skill.kind in ENFORCED:
        # No model sees its body, but a safety memory's lessons and a working state's fields are in every request.
        return Cost(always=estimate_tokens(Guard([version.component()]).context()))
    if version.trigger == Trigger.ALWAYS:
        return Cost(always=estimate_tokens(version.instructions))
    listed = _listing_tokens(version.skill.name, version.description) if version.trigger == Trigger.REQUEST else 0
    return Cost(listed=listed, loaded=estimate_tokens(version.instructions))


@dataclass(frozen=True)
class Summary:
    always: int
    budget: int | None
    listed: int
    missing: list[Kind]

    @property
    def excess(self) -> int:
        return max(0, self.always - self.budget) if self.budget else 0


def summarise(actor: Actor) -> Summary:
    """The tokens that live components add to every request, their budget, and the kinds that have nothing live."""
    actor.require(Right.INSPECT)
    live = live_versions(actor.project)
    listings = live.filter(trigger=Trigger.REQUEST).values_list("skill__name", "description")
    present = set(live.order_by().values_list("skill__kind", flat=True).distinct())
    return Summary(
        always=sum(_standing_tokens(actor.project).values()),
        budget=policy_of(actor.project).always_on_tokens,
        listed=sum(_listing_tokens(name, description) for name, description in listings),
        missing=[kind for kind in Kind if kind not in present],
    )


def why_over_budget(version: Version) -> str:
    """Why serving this version, with the rest of its release, would overrun the always-on budget, or nothing."""
    together, project = _arriving_with(version), version.skill.project
    tokens = sum(cost_of(each).always for each in together)
    if not tokens or not (budget := policy_of(project).always_on_tokens):
        return ""
    # A harness that a rollback or a lower budget has left too large can still be mended.
    if tokens <= sum(cost_of(each.skill.live).always for each in together if each.skill.live):
        return ""
    own = {each.skill_id for each in together}
    others = sum(each for skill_id, each in _standing_tokens(project).items() if skill_id not in own)
    if tokens + others <= budget:
        return ""
    return (
        f"{version.whole.label} adds about {tokens:,} tokens to every request, and the other always-on components add "
        f"{others:,}. That is over the budget of {budget:,}. Shorten it, change its trigger, or raise the budget."
    )


def why_second_of_its_kind(version: Version) -> str:
    """Why serving this version's release would give agents two of a kind that they can have one of, or nothing."""
    together = _arriving_with(version)
    staying = [each for each in together if not each.is_removal]
    for new in (each for each in staying if each.skill.kind in SINGLE and not each.skill.live):
        served = Version.objects.filter(skill__project=new.skill.project_id, state__in=(State.PUBLISHED, State.CANARY))
        others = served.filter(skill__kind=new.skill.kind).exclude(skill__in=[each.skill_id for each in together])
        if other := others.first() or next(
            (each for each in staying if each != new and each.skill.kind == new.skill.kind), None
        ):
            kind = new.skill.kind.replace("_", " ")
            return f"Only one {kind} can be live, and {other} is. Submit this one as a version of {other.skill}."
    return ""


def require_room(version: Version) -> None:
    """Refuse to serve a version that would overrun the always-on token budget, or be a second of a single kind.

    Hold the skill's lock, and not yet the audit log's.
    """
    if not any(cost_of(each).always or each.skill.kind in SINGLE for each in _arriving_with(version)):
        return
    # Two skills that each fit alone must not both go live. A rollback takes no such lock, and is never refused.
    lock_until_commit(f"budget {version.skill.project_id}")
    if why := why_over_budget(version):
        raise Conflict(why, code="over_budget")
    if why := why_second_of_its_kind(version):
        raise Conflict(why, code="second_architecture")


def _arriving_with(version: Version) -> list[Version]:
    """It and the rest of its release. One that is brought back after its skill's retirement comes alone."""
    return [version] if version.state in (State.RETIRED, State.DEPRECATED) else version.together


def _standing_tokens(project: Project) -> dict[UUID, int]:
    """For each skill, the larger of its live version and its canary: one subject may be in every canary."""
    served = Version.objects.filter(skill__project=project, state__in=(State.PUBLISHED, State.CANARY))
    tokens: dict[UUID, int] = {}
    for version in served.filter(trigger=Trigger.ALWAYS).select_related("skill"):
        tokens[version.skill_id] = max(tokens.get(version.skill_id, 0), cost_of(version).always)
    return tokens


def _listing_tokens(name: str, description: str) -> int:
    return estimate_tokens(f"{name}: {description}")
