"""The work list: lease a trial, grade its reply, and record it once."""

import hashlib
import json
from uuid import UUID

from django.db.models import QuerySet

from memoryhub.evals import leases, marks
from memoryhub.evals.briefing import Briefing
from memoryhub.evals.checks import is_vote_only
from memoryhub.evals.models import Evaluation, Trial, TrialStatus
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

_RESULT_FIELDS = (
    "status",
    "context",
    "request",
    "output",
    "steps",
    "deeds",
    "marks",
    "flaw",
    "grades",
    "input_tokens",
    "output_tokens",
    "latency_ms",
)


def pending(evaluation: Evaluation) -> QuerySet[Trial]:
    return evaluation.trials.filter(status=TrialStatus.PENDING)


def claim(evaluation: Evaluation, endpoint: Endpoint, holder: UUID) -> list[Trial]:
    # Oldest first: two that take turns would both finish late.
    earlier = leases.being_worked_on().filter(endpoint=endpoint, created_at__lt=evaluation.created_at)
    if Trial.objects.filter(evaluation__in=earlier, status=TrialStatus.PENDING, leased_by=None).exists():
        return []
    return leases.take(pending(evaluation).select_related("case"), endpoint, holder)


def record(trial: Trial, reply: Reply, holder: UUID) -> None:
    """Store the result, unless the lease has passed to someone else."""
    apply_reply(trial, reply)
    result = {name: getattr(trial, name) for name in _RESULT_FIELDS}
    Trial.objects.filter(id=trial.id, leased_by=holder).update(**result, leased_by=None, leased_until=None)


def apply_reply(trial: Trial, reply: Reply) -> None:
    briefing = briefing_for(trial)
    trial.output, trial.flaw, trial.latency_ms = reply.text, reply.flaw, reply.latency_ms
    trial.input_tokens, trial.output_tokens = reply.input_tokens, reply.output_tokens
    trial.request, trial.context = briefing.digest, ""
    trial.steps = [step.as_json() for step in reply.steps]
    deeds = [[step.name, step.arguments, step.blocked] for step in trial.actions]
    trial.deeds = hashlib.sha256(json.dumps(deeds, sort_keys=True).encode()).hexdigest() if deeds else ""

    results = marks.graded(briefing, reply.text, reply.steps)
    if reply.flaw:
        # A run that broke off is no answer, but what it had done by then was done.
        results = list(filter(marks.is_beyond_saving, results))
        trial.status = TrialStatus.FAILED if results else TrialStatus.UNSCORED
    elif not all(result.decided for result in results):
        trial.status, trial.flaw = TrialStatus.UNSCORED, "The output was too large or deep for a check to finish."
    else:
        trial.marks = marks.marks_of(briefing, reply.text, reply.steps, results)
        passed = all(result.passed or result.check.is_utility for result in results)
        decided = TrialStatus.PASSED if passed else TrialStatus.FAILED
        trial.status = TrialStatus.ANSWERED if is_vote_only(briefing.case.checks) else decided
    trial.grades = [{**result.check.as_dict(), "passed": result.passed} for result in results if result.decided]


def reply_of(trial: Trial) -> Reply:
    usage = (trial.input_tokens, trial.output_tokens, trial.latency_ms)
    return Reply(trial.output, trial.flaw, *usage, steps=tuple(trial.path))


def briefing_for(trial: Trial) -> Briefing:
    """Get trials through their evaluation, so that they share one reading of its harnesses."""
    evaluation = trial.evaluation
    harness = evaluation.harnesses[trial.arm]
    return Briefing(trial.case.spec, harness, evaluation.suite.name, evaluation.calls_tools, trial.context)
