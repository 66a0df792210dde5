"""What MemoryHub does for a skill unasked. Every level ends at the review queue."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, Role, Scope, User
from memoryhub.audit import chain
from memoryhub.audit.models import Channel
from memoryhub.db.records import assign
from memoryhub.evals.cases.suites import PROTECTED
from memoryhub.evals.checks.check_types import is_vote_only
from memoryhub.evals.models import Trial
from memoryhub.evolution.models import Autonomy, Level, Method, Progress, Proposal
from memoryhub.lib.errors import Conflict, Invalid, Refusal
from memoryhub.llm.endpoints import chosen_endpoint
from skills.evaluations import estimates, starting
from skills.models import ON_ITS_WAY, Skill, Version, policy_of
from skills.versions import submissions
from skills.versions.lifecycle import lock_skill

SETTINGS = ("level", "method", "endpoint", "every_hours", "token_budget")
BUDGET_PERIOD = timedelta(days=30)
# No account of a person's can have this name, which has a space in it.
PROPOSER = "MemoryHub proposer"


def autonomy_of(skill: Skill) -> Autonomy:
    """A skill's settings for what may be proposed and evaluated unasked, or unsaved defaults."""
    return Autonomy.objects.filter(skill=skill).first() or Autonomy(skill=skill)


@transaction.atomic
def change_autonomy(skill: Skill, values: Mapping[str, Any], *, actor: Actor) -> Autonomy:
    actor.require(Right.REVIEW)
    autonomy = autonomy_of(lock_skill(skill.id))
    old_level = autonomy.level
    changes = assign(autonomy, values, SETTINGS)
    # It can always be switched off, even when its endpoint has been removed.
    if autonomy.level != Level.L0:
        _require_its_endpoint(autonomy, actor.project)
        if autonomy.method != Method.CARDS:
            submissions.require_person_for(skill.kind, actor, proposed=True)
    if autonomy.level == Level.L2:
        _require_code_checks(skill)
    if changes or autonomy.set_by not in (None, actor.account):
        autonomy.set_by = actor.account
        autonomy.save()
        chain.record(actor, "skill.autonomy", autonomy, from_state=old_level, to_state=autonomy.level, details=changes)
    return autonomy


def tokens_left(skill: Skill) -> int:
    """What is left of a skill's budget for scheduled proposals and their evaluations, in `BUDGET_PERIOD`."""
    since = timezone.now() - BUDGET_PERIOD
    proposals = skill.project.proposals.filter(skill_name__in=skill.names, is_scheduled=True, created_at__gte=since)
    trials = Trial.objects.filter(
        experiment__suite=skill.suite_id, experiment__started_by__username=PROPOSER, experiment__created_at__gte=since
    )
    spent = proposals.aggregate(Sum("tokens")) | trials.aggregate(Sum("input_tokens"), Sum("output_tokens"))
    return max(0, autonomy_of(skill).token_budget - int(sum(filter(None, spent.values()))))


def scheduled_actor(project: Project) -> Actor:
    """The actor of scheduled work: an author, so it approves nothing and reads no holdout. Its drafts are nobody's."""
    user, _ = User.objects.get_or_create(username=PROPOSER, defaults={"is_machine": True, "is_active": False})
    return Actor(project, Channel.WORKER, user, Role.AUTHOR, Scope.WRITE)


def start_due() -> None:
    """Start a proposal for each skill whose schedule says that one is due."""
    for autonomy in Autonomy.objects.filter(skill__is_retired=False).exclude(level=Level.L0):
        if _is_due(autonomy):
            _start(autonomy.skill)


def evaluate_if_allowed(version: Version) -> None:
    """Evaluate a draft if its skill may evaluate unasked (L2). If that is refused, its proposal says why."""
    autonomy, project = autonomy_of(version.skill), version.skill.project
    if autonomy.level != Level.L2:
        return
    try:
        _require_code_checks(version.skill)
        actor, endpoint_name = scheduled_actor(project), policy_of(project).endpoint or autonomy.endpoint
        needed = estimates.estimate(version, actor=actor, endpoint_name=endpoint_name).total.tokens
        if needed > tokens_left(version.skill):
            raise Conflict(f"Evaluating it could take {needed:,} tokens, which is more than the budget has left.")
        starting.evaluate(version, actor=actor, endpoint_name=endpoint_name)
    except Refusal as refusal:
        Proposal.objects.filter(version=version).update(message=f"It was not evaluated. {refusal.message}")


def _is_due(autonomy: Autonomy) -> bool:
    return not autonomy.last_run_at or autonomy.last_run_at + timedelta(hours=autonomy.every_hours) <= timezone.now()


@transaction.atomic
def _start(skill: Skill) -> None:
    autonomy = autonomy_of(skill := lock_skill(skill.id))
    earlier = skill.project.proposals.filter(skill_name__in=skill.names)
    # One at a time, or drafts would pile up faster than people review them.
    is_busy = earlier.filter(status=Progress.RUNNING).exists() or earlier.filter(version__state__in=ON_ITS_WAY).exists()
    if autonomy.level == Level.L0 or not _is_due(autonomy) or is_busy:
        return
    if autonomy.set_by is None or not skill.project.memberships.filter(user=autonomy.set_by).exists():
        return  # Nobody answers for it, until a reviewer saves it again.
    autonomy.last_run_at = timezone.now()
    autonomy.save(update_fields=["last_run_at"])
    proposal = earlier.create(
        project=skill.project,
        skill_name=skill.name,
        of_a_cluster=False,
        method=autonomy.method,
        endpoint=skill.project.endpoints.filter(name=autonomy.endpoint).first(),
        asked_by=autonomy.set_by,
        is_scheduled=True,
    )
    details = {"skill": skill.name, "method": autonomy.method}
    chain.record(scheduled_actor(skill.project), "proposal.start", proposal, details=details)


def _require_its_endpoint(autonomy: Autonomy, project: Project) -> None:
    if autonomy.endpoint:
        chosen_endpoint(project, autonomy.endpoint)
    elif autonomy.method == Method.REFLECTIVE:
        raise Invalid("A reflective edit needs an endpoint.")


def _require_code_checks(skill: Skill) -> None:
    """On cases that no proposer wrote."""
    if all(is_vote_only(case.spec.checks) for case in skill.suite.cases.filter(role__in=PROTECTED).iterator()):
        raise Conflict(f"L2 needs a holdout, probe or safety case with a code check, and {skill} has none.")
