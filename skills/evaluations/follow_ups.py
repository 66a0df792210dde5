"""Evaluate a version that was published in an emergency, as soon as that can be done."""

from contextlib import suppress
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import ACTIVE, Status
from memoryhub.lib.errors import Conflict, Refusal
from skills.evaluations.second_tries import of_same_text, require_a_difference
from skills.evaluations.starting import create_evaluation, endpoint_for, gating_cases, usual_endpoint
from skills.evaluations.tasks import enqueue
from skills.gating.arms import Production
from skills.models import DECIDING, SERVABLE, Evaluation, Purpose, Version, policy_of
from skills.versions.lifecycle import locked

# Before a follow-up that left safety cases unscored is tried again. It doubles each time.
FIRST_PAUSE = timedelta(minutes=2)


@transaction.atomic
def follow_up(version: Version, *, actor: Actor, endpoint_name: str = "") -> Evaluation:
    """Evaluate an emergency publish against its predecessor, or go on with the evaluation that it has."""
    lock_against_erasure(actor.project_id)
    policy, around = policy_of(actor.project), Production(actor.project).around(version)
    tries = version.evaluations.filter(purpose__in=DECIDING).select_related("experiment")
    last, cases, usual = tries[0], gating_cases(version, around), _endpoint_of_follow_up(version)
    # On a model that fails every safety case on both arms, no version loses one.
    if endpoint_name not in ("", usual):
        actor.require(Right.REVIEW)
    endpoint = endpoint_for(version, policy.endpoint or endpoint_name or usual, around.reached)
    if last.experiment.is_active:
        return last
    if last.experiment.status == Status.INCOMPLETE and last.experiment.intact_endpoint == endpoint:
        experiments.resume(last.experiment)
        enqueue(last.pk)
        return last
    if not cases:
        raise Conflict(f"{version.skill} has no cases to evaluate {version.label} on. Add some.")
    done = tries.filter(purpose=Purpose.GATING, experiment__status=Status.DONE).count()
    if actor.is_system and done and timezone.now() < last.experiment.created_at + FIRST_PAUSE * 2 ** min(done, 10):
        require_a_difference(last.experiment, endpoint, cases)
    reuse = [each.experiment for each in of_same_text(version)]
    evaluation = create_evaluation(
        version, Purpose.GATING, actor, around, cases=cases, endpoint=endpoint, repeats=policy.repeats, reuse=reuse
    )
    with locked(version) as version:
        newer = version.evaluations.filter(purpose=Purpose.GATING, experiment__status__in=ACTIVE).exclude(
            pk=evaluation.pk
        )
        if newer.exists() or not version.is_unevaluated or version.is_purged:
            raise Conflict(f"{version.label} changed just now. Try again.")
        if last.experiment.status == Status.INCOMPLETE:
            experiments.cancel(last.experiment)
        chain.record(actor, "version.follow_up", version, details={"endpoint": endpoint.name})
    enqueue(evaluation.pk)
    return evaluation


def follow_up_emergencies() -> None:
    """Start or resume the evaluation of each emergency publish that is served, or that a rollback could serve."""
    for version in Version.objects.filter(is_unevaluated=True, state__in=SERVABLE, skill__is_retired=False):
        # It waits until it has cases, or an endpoint that can run it.
        with suppress(Refusal):
            follow_up(version, actor=Actor.system(version.skill.project))


def _endpoint_of_follow_up(version: Version) -> str:
    """The one that a person chose for it since, or else the team's own that its predecessor passed on, or the usual."""
    emergency = version.gating_evaluation
    since = Q(version=version, experiment__created_at__gt=emergency.experiment.created_at)
    chosen = since & Q(experiment__started_by__isnull=False, experiment__endpoint__isnull=False)
    before = Q(version=emergency.baseline_id, experiment__endpoint__is_builtin=False)
    names = Evaluation.objects.filter(chosen | before, purpose=Purpose.GATING).values_list("experiment__endpoint_name")
    return next((name for (name,) in names), "") or usual_endpoint(version.skill.project)
