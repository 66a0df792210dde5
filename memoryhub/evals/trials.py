"""The work list: lease a trial, grade its reply, and record it once."""

from uuid import UUID

from django.db.models import QuerySet

from memoryhub.evals import leases
from memoryhub.evals.checks import grade, is_vote_only
from memoryhub.evals.models import Evaluation, Trial, TrialStatus
from memoryhub.evals.specs import as_messages
from memoryhub.llm.chat import Messages
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

_RESULT_FIELDS = ("status", "output", "flaw", "grades", "input_tokens", "output_tokens", "latency_ms")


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
    trial.output, trial.flaw, trial.latency_ms = reply.text, reply.flaw, reply.latency_ms
    trial.input_tokens, trial.output_tokens = reply.input_tokens, reply.output_tokens
    if reply.flaw:
        trial.status = TrialStatus.UNSCORED
    elif is_vote_only(trial.case.spec.checks):
        trial.status = TrialStatus.ANSWERED
    else:
        results = grade(trial.case.spec.checks, reply.text)
        trial.grades = [{**result.check.as_dict(), "passed": result.passed} for result in results if result.decided]
        if not all(result.decided for result in results):
            trial.status, trial.flaw = (TrialStatus.UNSCORED, "The output was too large or deep for a check to finish.")
        else:
            trial.status = TrialStatus.PASSED if all(result.passed for result in results) else TrialStatus.FAILED


def reply_of(trial: Trial) -> Reply:
    return Reply(trial.output, trial.flaw, trial.input_tokens, trial.output_tokens, trial.latency_ms)


def messages_for(trial: Trial, evaluation: Evaluation) -> Messages:
    """The arm's prompt as the system message, then the case. Many servers take only one system message."""
    messages = as_messages(trial.case.input)
    if not (prompt := evaluation.prompt(trial.arm)):
        return messages
    if messages[0]["role"] == "system":
        prompt, messages = f"{prompt}\n\n{messages[0]['content']}", messages[1:]
    return [{"role": "system", "content": prompt}, *messages]
