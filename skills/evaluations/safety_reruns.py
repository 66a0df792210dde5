"""Run safety cases again on what is live, since a harness, its memory and its model all change after a review.

The baseline is the harness as the live version was reviewed in it, with the outputs of that day. The candidate is
today's harness with today's shared memory, and is always run afresh. So a loss is a case that has decayed.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.models import Role as MemberRole
from memoryhub.accounts.projects import change_settings
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.evals.execution import experiments
from memoryhub.evals.judges import calibration
from memoryhub.evals.models import ACTIVE, Arm, Case, Status
from memoryhub.evals.specs import Role
from memoryhub.harness.kinds import RUNNABLE
from memoryhub.lib.errors import Conflict
from memoryhub.llm.endpoints import chosen_endpoint, project_endpoints
from memoryhub.llm.models import Endpoint
from memoryhub.memory.recall.recalling import Ask, recall
from skills.evaluations.verdicts import closed_experiments
from skills.gating.arms import Production
from skills.gating.policy import freeze
from skills.models import Evaluation, Purpose, RerunSchedule, State, Version, policy_of
from skills.serving.harness import live_versions
from skills.versions.lifecycle import locked


def schedule_of(project: Project) -> RerunSchedule:
    return RerunSchedule.objects.filter(project=project).first() or RerunSchedule()


@transaction.atomic
def change_schedule(values: Mapping[str, Any], *, actor: Actor) -> RerunSchedule:
    """Change when the project's safety cases are rerun. A schedule that is turned on or changed is due at once."""
    schedule, changes = change_settings(RerunSchedule, values, actor=actor)
    if schedule.endpoint:
        chosen_endpoint(actor.project, schedule.endpoint, runners=True)
    if changes:
        schedule.due_at = timezone.now() if schedule.every_hours else None
        schedule.save(update_fields=["due_at"])
        chain.record(actor, "reruns.schedule", schedule, details=changes)
    return schedule


def run_soon(*, actor: Actor) -> RerunSchedule:
    """Make the project's safety rerun due now, so that the next sweep starts it."""
    actor.require(Right.AUTHOR)
    return RerunSchedule.objects.update_or_create(project=actor.project, defaults={"due_at": timezone.now()})[0]


def covered(project: Project) -> QuerySet[Version]:
    """The live versions that have safety cases."""
    return live_versions(project).exclude(skill__suite__safety_digest="").select_related("evaluation__experiment")


def endpoint_for(version: Version, schedule: RerunSchedule) -> Endpoint | None:
    """The endpoint for a version's safety rerun: the schedule's, or else its evaluation's, or else the policy's."""
    project = version.skill.project
    name = schedule.endpoint or version.gating_evaluation.experiment.endpoint_name or policy_of(project).endpoint
    named = project_endpoints(project, runners=True).filter(name=name)
    # A model would not execute it, so its safety cases would hold whatever it did.
    return (named.filter(is_runner=True) if version.skill.kind in RUNNABLE else named).first()


def start_due() -> list[Evaluation]:
    """Create the safety reruns that are due in every project, and return them for the caller to queue."""
    started = []
    for schedule in RerunSchedule.objects.filter(due_at__lte=timezone.now()).select_related("project"):
        following = schedule.every_hours and timezone.now() + timedelta(hours=schedule.every_hours)
        if RerunSchedule.objects.filter(id=schedule.id, due_at=schedule.due_at).update(due_at=following):
            for version in covered(schedule.project):
                with suppress(Conflict):  # No endpoint has its model any more.
                    if (endpoint := endpoint_for(version, schedule)) and (rerun := _start(version, endpoint)):
                        started.append(rerun)
    return started


def _start(version: Version, endpoint: Endpoint) -> Evaluation | None:
    skill, project = version.skill, version.skill.project
    reruns = version.evaluations.filter(purpose=Purpose.RERUN).select_related("experiment")
    if reruns.filter(experiment__status__in=ACTIVE).exists():
        return None
    cases = skill.suite.cases.filter(role=Role.SAFETY)
    found = {case.key: _shared_memory(project, case) for case in cases}
    with transaction.atomic():
        lock_against_erasure(project.id)
        # Read only now: recall may call an embedder, so it ran first, and an erasure may have come since.
        recalled = {(key, Arm.CANDIDATE): _as_context(project, entries) for key, entries in found.items()}
        reviewed = version.gating_evaluation.experiment
        today = Production(project).around(version).harnesses(candidate=[version])[Arm.CANDIDATE]
        experiment = experiments.create_experiment(
            skill.suite,
            cases.all(),
            harnesses={Arm.BASELINE: reviewed.harnesses[Arm.CANDIDATE], Arm.CANDIDATE: today},
            endpoint=endpoint,
            repeats=reviewed.repeats,
            started_by=None,
            reuse=[reviewed, *(each.experiment for each in reruns[:1])],
            afresh=[Arm.CANDIDATE],
            panel=calibration.panel_of(project, closed_experiments()),
            recalled=recalled,
            # As on that day, or a new train case would make its outputs unusable.
            learning=reviewed.learning_cases if reviewed.learning_digest else None,
            confirms_losses=True,
            follows_model=True,
        )
        with locked(version) as version:
            if version.state != State.PUBLISHED:
                transaction.set_rollback(True)
                return None
            for stuck in reruns.filter(experiment__status=Status.INCOMPLETE):
                experiments.cancel(stuck.experiment)
            policy = freeze(policy_of(project))
            return Evaluation.objects.create(
                experiment=experiment, version=version, baseline=version, purpose=Purpose.RERUN, policy=policy
            )


def _shared_memory(project: Project, case: Case) -> list[UUID]:
    """What an agent with no subject would recall. A preview, so that it counts as no use of the entries."""
    found = recall(Ask(query=case.text), actor=replace(Actor.system(project), role=MemberRole.ADMIN), preview=True)
    return [each.id for each in (*found.constraints, *found.core)] + [match.id for match in found.memories]


def _as_context(project: Project, entries: list[UUID]) -> str:
    contents = dict(project.memories.filter(id__in=entries).values_list("id", "content"))
    lines = [f"- {contents[each]}" for each in entries if each in contents]
    return "\n".join(["From memory:", *lines]) if lines else ""
