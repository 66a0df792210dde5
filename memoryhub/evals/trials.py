"""The work list: lease a trial, grade its reply, and record it once."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from memoryhub.evals.checks import grade
from memoryhub.evals.models import Evaluation, Status, Trial, TrialStatus
from memoryhub.evals.specs import as_messages
from memoryhub.llm.chat import Messages
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

# Short, and renewed while a call lasts, so that a dead worker's trials are soon free again.
LEASE = timedelta(seconds=10)

_RESULT_FIELDS = ("status", "output", "flaw", "grades", "input_tokens", "output_tokens", "latency_ms")


@transaction.atomic
def claim(evaluation: Evaluation, endpoint: Endpoint, holder: UUID) -> list[Trial]:
    """Lease as many pending trials as the endpoint has room for."""
    # The endpoint's row is the lock, since its limit holds across evaluations and workers.
    if not Endpoint.objects.select_for_update(no_key=True).filter(id=endpoint.id).values_list("id"):
        return []
    in_flight = Trial.objects.filter(evaluation__endpoint=endpoint, leased_by__isnull=False, leased_until__gte=Now())
    # Oldest first: two that take turns would both finish late.
    earlier = Evaluation.objects.filter(endpoint=endpoint, created_at__lt=evaluation.created_at)
    earlier = earlier.filter(heartbeat_at__gte=Now() - LEASE, status=Status.RUNNING)
    if Trial.objects.filter(evaluation__in=earlier, status=TrialStatus.PENDING, leased_by=None).exists():
        return []
    room = max(0, endpoint.concurrency - in_flight.count())
    free = evaluation.trials.filter(Q(leased_by=None) | Q(leased_until__lt=Now()), status=TrialStatus.PENDING)
    free = free.exclude(leased_by=holder).select_related("case")
    trials = list(free.select_for_update(of=["self"], skip_locked=True)[:room])
    Trial.objects.filter(id__in=[trial.id for trial in trials]).update(leased_by=holder, leased_until=Now() + LEASE)
    return trials


def renew(evaluation: Evaluation, holder: UUID) -> None:
    evaluation.trials.filter(leased_by=holder, status=TrialStatus.PENDING).update(leased_until=Now() + LEASE)


def release(evaluation: Evaluation, holder: UUID) -> None:
    evaluation.trials.filter(leased_by=holder, status=TrialStatus.PENDING).update(leased_by=None, leased_until=None)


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
    elif trial.case.vote_only:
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
