"""Start, stop and resume the writing of a skill's cases, and say how far it is. A sweep hands it to a worker."""

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.evals.execution import experiments, token_limit
from memoryhub.evals.models import ACTIVE, Experiment, Status
from memoryhub.evolution.case_writing.sources import known_purpose, step_count
from memoryhub.evolution.models import CaseWriting
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.llm.endpoints import chosen_endpoint
from skills.models import Skill
from skills.versions.lifecycle import lock_skill, require_in_service

TOKEN_BUDGET = 200_000
LEAST_TOKENS, MOST_TOKENS = 1000, 100_000_000
PURPOSE_CHARACTERS = 2000


def writing_of(skill: Skill, actor: Actor) -> CaseWriting | None:
    actor.require(Right.REVIEW)
    return CaseWriting.objects.filter(skill=skill).select_related("experiment").first()


@transaction.atomic
def start(
    skill: Skill, *, actor: Actor, endpoint: str = "", purpose: str = "", token_budget: int = TOKEN_BUDGET
) -> CaseWriting:
    """Queue the writing of a skill's cases. With no `endpoint`, it proposes only those that need no model."""
    skill = lock_skill(skill.id)
    last = writing_of(skill, actor)
    require_in_service(skill)
    if last and last.is_active:
        raise Conflict(f"Cases are being written for {skill} already. Wait for them, or stop that first.")
    if endpoint:
        chosen_endpoint(actor.project, endpoint)
        if not (purpose.strip() or known_purpose(skill)):
            raise Invalid(
                f"Say in your own words what {skill} is for. Holdout cases are written from that, and never from the "
                "text of a version that they will judge."
            )
    if last:
        if last.experiment:
            last.experiment.delete()
        last.delete()
    writing = CaseWriting.objects.create(
        skill=skill,
        asked_by=actor.account,
        # A version's own text is not copied, so that a purge leaves none of it here.
        purpose="" if purpose.split() == known_purpose(skill).split() else purpose.strip(),
        endpoint=endpoint,
        token_budget=token_budget,
        steps=step_count(has_model=bool(endpoint)),
    )
    chain.record(actor, "cases.write", skill.suite, details={"endpoint": endpoint, "token_budget": token_budget})
    return writing


@transaction.atomic
def stop(skill: Skill, *, actor: Actor) -> None:
    """Stop the writing. What it has proposed stays, and it can be resumed."""
    actor.require(Right.REVIEW)
    active = CaseWriting.objects.filter(skill=skill, status__in=ACTIVE)
    trying = list(active.values_list("experiment", flat=True))
    if not active.update(status=Status.INCOMPLETE, message="It was stopped."):
        raise Conflict(f"No cases are being written for {skill}.")
    Experiment.objects.filter(id__in=trying, status__in=ACTIVE).update(status=Status.INCOMPLETE)


@transaction.atomic
def resume(skill: Skill, *, actor: Actor, token_budget: int | None = None) -> None:
    """Go on from the step at which the writing stopped, with a new budget if one is given."""
    actor.require(Right.REVIEW)
    stopped = CaseWriting.objects.select_for_update().filter(skill=skill, status=Status.INCOMPLETE)
    if (writing := stopped.first()) is None:
        raise Conflict(f"{skill} has no writing of cases that stopped.")
    budget = token_budget or writing.token_budget
    stopped.update(status=Status.QUEUED, message="", asked_by=actor.account, token_budget=budget)
    chain.record(actor, "cases.write", skill.suite, details={"endpoint": writing.endpoint, "token_budget": budget})


def tokens_used(writing: CaseWriting) -> int:
    return writing.tokens + (token_limit.spending(writing.experiment).tokens if writing.experiment else 0)


def trials_of(writing: CaseWriting) -> experiments.Progress | None:
    """How far the trying of its cases is, while that lasts."""
    return experiments.progress(writing.experiment) if writing.experiment else None
