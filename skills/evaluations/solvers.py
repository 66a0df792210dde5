"""Evaluate a version on several models. The first gates, and the others repeat its holdout."""

from collections.abc import Sequence

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import Arm, Status
from memoryhub.evals.specs import Role
from memoryhub.harness.kinds import RUNNABLE
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.llm.endpoints import chosen_endpoint
from memoryhub.llm.models import Endpoint
from skills.evaluations.follow_ups import follow_up
from skills.evaluations.starting import evaluate
from skills.evaluations.tasks import enqueue
from skills.models import Evaluation, Purpose, Version, has_a_model
from skills.versions.lifecycle import lock_skill

MOST_SOLVERS = 8


def evaluate_across(
    version: Version, *, actor: Actor, endpoint_name: str = "", repeats: int | None = None, also: Sequence[str] = ()
) -> Evaluation:
    """Evaluate a version, and repeat its holdout on each endpoint in `also`. Returns the first, which alone gates."""
    actor.require(Right.EVALUATE)
    if version.is_unevaluated:
        with transaction.atomic():
            evaluation = follow_up(version, actor=actor, endpoint_name=endpoint_name)
            if endpoint_name not in ("", used := evaluation.experiment.endpoint_name):
                raise Conflict(
                    f"{version.label} is evaluated on “{used}”, not on “{endpoint_name}”. Name no endpoint, or have "
                    f"an admin make “{endpoint_name}” the policy's gating endpoint.",
                    code="other_endpoint",
                )
        return evaluation
    others = further_endpoints(version, also)
    lead = evaluate(version, actor=actor, endpoint_name=endpoint_name, repeats=repeats)
    # A transaction each, since the first holds the audit log until it ends.
    for endpoint in others:
        if endpoint != lead.experiment.endpoint:
            _repeat_on(endpoint, lead)
    return lead


def further_endpoints(version: Version, names: Sequence[str]) -> list[Endpoint]:
    """Find the named endpoints on which to repeat a version's holdout. Refuses too many, or one that is unfit."""
    if len(distinct := dict.fromkeys(names)) > MOST_SOLVERS:
        raise Invalid(f"Name at most {MOST_SOLVERS} further endpoints.")
    others = [chosen_endpoint(version.skill.project, name, runners=True) for name in distinct]
    if others and has_a_model(version.together):
        raise Invalid("Each arm of a change of model has its own, so it takes no further endpoints.")
    code = next((each.skill for each in version.together if each.skill.kind in RUNNABLE), None)
    if code and not all(each.is_runner for each in others):
        raise Invalid(f"Only a runner executes a {code.kind}, so a model cannot be a further solver.")
    return others


@transaction.atomic
def _repeat_on(endpoint: Endpoint, lead: Evaluation) -> None:
    lock_against_erasure(endpoint.project_id)
    first = lead.experiment
    if not (holdout := first.cases.filter(role=Role.HOLDOUT)):
        return
    earlier = lead.version.evaluations.filter(purpose=Purpose.SOLVER).select_related("experiment")
    experiment = experiments.create_experiment(
        first.suite,
        holdout,
        harnesses={arm: first.harnesses[arm] for arm in Arm},
        reached=first.other_skills if lead.spans_skills or any(case.is_trigger_case for case in holdout) else (),
        together=first.together,
        endpoint=endpoint,
        repeats=first.repeats,
        started_by=first.started_by,
        reuse=[each.experiment for each in earlier],
        panel=list(first.panel.all()),
        lead=first,
    )
    alike = {name: getattr(lead, name) for name in ("version", "baseline", "release", "policy")}
    repeat = Evaluation.objects.create(experiment=experiment, purpose=Purpose.SOLVER, **alike)
    repeat.other_baselines.set(lead.other_baselines.all())
    lock_skill(lead.version.skill_id)
    first.refresh_from_db(fields=["status"])
    if first.status == Status.CANCELLED:
        transaction.set_rollback(True)
    else:
        enqueue(experiment.id)
