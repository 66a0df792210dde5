"""Work through an experiment's trials and judge calls, or a judge's calibration, several calls at a time.

One thread, the driver, does all the database work, and a pool of threads only waits on the model. So a job takes one
connection whatever its concurrency, and no call is made inside a transaction.
"""

import logging
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import Error as DatabaseError
from django.db.models import QuerySet

from memoryhub.db import leases
from memoryhub.evals.execution import next_calls, work_list
from memoryhub.evals.execution.arm_memory import Memories
from memoryhub.evals.judges import judge_calls
from memoryhub.evals.models import ACTIVE, GRADED, Arm, Experiment, JudgeCall, JudgeVersion, Status, Trial
from memoryhub.evals.trials.tool_loop import Ask, run_case
from memoryhub.lib.errors import OUR_FAULT
from memoryhub.llm import health
from memoryhub.llm.chat import GREETING, CallFailed, Chat, EndpointDown, Messages, Tools
from memoryhub.llm.endpoints import connection_to
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

logger = logging.getLogger(__name__)

# After a shift the driver queues its successor, so a long job never keeps its endpoint from the others.
SHIFT_SECONDS = 60
TICK_SECONDS = 0.5
# Replies that come this close together share one claim of new calls.
LINGER_SECONDS = 0.02
WAITS_FOR_A_RUNNER = "It waits for a runner to do its trials."


def run_experiment(experiment_id: uuid.UUID, *, hand_over: Callable[[], None]) -> None:
    """Make an experiment's model calls for one shift, and call `hand_over` to queue the next if time runs out.

    It is safe to call twice: the newer driver takes over, and the older one winds down.
    """
    _Shift(Experiment.objects.filter(id=experiment_id), hand_over).work(_stages_of_experiment(experiment_id))


def calibrate(judge_version_id: uuid.UUID, *, hand_over: Callable[[], None]) -> None:
    """Ask a judge about its pending labelled pairs for one shift. `hand_over` queues the next if time runs out."""
    _Shift(JudgeVersion.objects.filter(id=judge_version_id), hand_over).work(_stages_of_calibration(judge_version_id))


@dataclass(frozen=True)
class _Stage:
    """The calls that a job makes to one endpoint."""

    pending: QuerySet
    # None if it is no longer what the job froze, and then `if_changed` says what to do.
    endpoint: Endpoint | None
    if_changed: str
    claim: Callable[[Endpoint, uuid.UUID], list[Any]]
    # It reads from the database all that a call needs, and returns what the pool is to do.
    prepare: Callable[[Any], Callable[[Ask], Reply]]
    record: Callable[[Any, Reply, uuid.UUID], None]
    explain: Callable[[CallFailed], str] = str
    # A request that the endpoint is known to have answered.
    answered: Messages = ()
    # Begins the message of a job that halts here.
    whose: str = ""


def _stages_of_experiment(experiment_id: uuid.UUID) -> Iterator[_Stage]:
    experiment = Experiment.objects.select_related("endpoint", "suite").get(id=experiment_id)
    memories = Memories(experiment)
    while True:
        # The arms take turns, unless each has a model of its own.
        is_alike = experiment.model_of(Arm.BASELINE) == experiment.model_of(Arm.CANDIDATE)
        for arms in [list(Arm)] if is_alike else [[arm] for arm in Arm]:
            yield _trials_of(experiment, arms, memories)
        for judge_version in experiment.panel.all():
            yield _judge_calls_of(judge_version, experiment, advice="Cancel this evaluation, and evaluate again.")
        if not next_calls.list_next_calls(experiment):
            return


def _trials_of(experiment: Experiment, arms: list[Arm], memories: Memories) -> _Stage:
    answered = experiment.trials.filter(status__in=GRADED, arm__in=arms).last()
    called = experiment.model_of(arms[0]) or experiment

    def use_the_embedder() -> None:
        work_list.grade_waiting(experiment)
        memories.recall()

    # Also for a runner, whose claims do not come through here.
    use_the_embedder()

    def claim(endpoint: Endpoint, holder: uuid.UUID) -> list[Trial]:
        use_the_embedder()
        return work_list.claim(experiment, endpoint, holder, arms)

    return _Stage(
        pending=work_list.pending(experiment).filter(arm__in=arms),
        endpoint=called.intact_endpoint,
        if_changed=f"The endpoint “{called.endpoint_name}” was changed or removed after this evaluation began. "
        "Cancel it, and evaluate again.",
        claim=claim,
        prepare=lambda trial: partial(run_case, work_list.input_for(trial)),
        record=work_list.record,
        explain=CallFailed.in_full,
        answered=work_list.input_for(answered).messages() if answered else (),
    )


def _stages_of_calibration(judge_version_id: uuid.UUID) -> Iterator[_Stage]:
    yield _judge_calls_of(JudgeVersion.objects.get(id=judge_version_id), None, advice="Calibrate it again.")
    JudgeVersion.objects.filter(id=judge_version_id, status__in=ACTIVE).update(status=Status.DONE)


def _judge_calls_of(judge_version: JudgeVersion, experiment: Experiment | None, *, advice: str) -> _Stage:
    return _Stage(
        pending=judge_calls.pending(judge_version, experiment),
        endpoint=judge_version.endpoint if judge_version.is_intact else None,
        if_changed=f"Its endpoint was changed or removed, or its instructions were erased. {advice}",
        claim=partial(judge_calls.claim, judge_version, experiment),
        prepare=_prepare_judge_call,
        record=judge_calls.record,
        whose=f"The judge “{judge_version.judge}” cannot be asked. ",
    )


def _prepare_judge_call(judge_call: JudgeCall) -> Callable[[Ask], Reply]:
    messages = judge_calls.messages_for(judge_call)
    return lambda ask: ask(messages, ()) if messages else Reply(flaw=judge_calls.WITHDRAWN)


class _Shift:
    def __init__(self, job: QuerySet, hand_over: Callable[[], None]) -> None:
        # It is empty once the job is no longer wanted.
        self.job = job.filter(status__in=ACTIVE)
        self.driver, self.hand_over = uuid.uuid4(), hand_over
        self.ends_at = time.monotonic() + SHIFT_SECONDS
        self.next_heartbeat = 0.0
        self.in_charge = True
        self.calls: dict[Future[Reply], leases.Leased] = {}
        self.last_answered: Messages = GREETING

    def work(self, stages: Iterator[_Stage]) -> None:
        """A stage is asked for only when the one before it is finished."""
        if not leases.take(self.job, self.driver):
            return
        self.job.update(status=Status.RUNNING)
        try:
            all(map(self._finish, stages))
        except EndpointDown as down:
            self._halt(str(down))
        except DatabaseError:
            raise  # The sweep starts another shift once the database is back.
        except Exception:
            # Left running, it would be swept up and fail again for ever, with nothing to show for it.
            logger.exception("A shift failed")
            self._halt(OUR_FAULT)

    def _finish(self, stage: _Stage) -> bool:
        """Whether this driver may go on to the next stage."""
        try:
            if stage.pending.exists():
                self._make_calls(stage)
        except EndpointDown as down:
            self._halt(f"{stage.whose}{down}")
            return False
        return self.in_charge and not stage.pending.exists()

    def _make_calls(self, stage: _Stage) -> None:
        if (endpoint := stage.endpoint) is None:
            raise EndpointDown(stage.if_changed)
        if endpoint.is_runner:
            # The last report starts another shift. Until then the sweep looks in, in case the endpoint has gone.
            self.job.update(message=WAITS_FOR_A_RUNNER)
            return
        if not self._wait_for(stage, endpoint):
            return
        self.last_answered = stage.answered or GREETING
        pool = ThreadPoolExecutor(endpoint.concurrency, thread_name_prefix="call")
        try:
            with Chat(connection_to(endpoint)) as chat:
                while self._heartbeat(stage) and (self.calls or (self.in_charge and stage.pending.exists())):
                    if self.in_charge and len(self.calls) < endpoint.concurrency:
                        for call in stage.claim(endpoint, self.driver):
                            self.calls[pool.submit(stage.prepare(call), partial(self._ask, stage, chat))] = call
                    self._collect(stage)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            leases.release(stage.pending, self.driver)

    def _halt(self, message: str) -> None:
        self.job.update(status=Status.INCOMPLETE, message=message)

    def _ask(self, stage: _Stage, chat: Chat, messages: Messages, tools: Tools) -> Reply:
        """Runs in the pool."""
        try:
            reply = chat.ask(messages, tools)
        except EndpointDown:
            raise
        except CallFailed as failure:
            # Is it this request, or the endpoint? Send one that is known to be answerable, and see.
            try:
                chat.ask(self.last_answered)
            except CallFailed as second_failure:
                raise EndpointDown(chat.explain(second_failure)) from second_failure
            if failure.transient:
                with suppress(CallFailed):  # An outage may have ended between the two.
                    return chat.ask_once(messages, tools)
            return Reply(flaw=stage.explain(failure))
        if not tools:
            self.last_answered = messages
        return reply

    def _collect(self, stage: _Stage) -> None:
        if not self.calls:
            time.sleep(TICK_SECONDS)
        wait(self.calls, timeout=TICK_SECONDS, return_when=FIRST_COMPLETED)
        finished, _ = wait(self.calls, timeout=LINGER_SECONDS)
        # Replies first, so that a failure beside them does not cost them.
        for call in sorted(finished, key=lambda call: call.exception() is not None):
            stage.record(self.calls.pop(call), call.result(), self.driver)

    def _heartbeat(self, stage: _Stage) -> bool:
        """Keep the leases, hand over when the shift ends, and say whether the job is still wanted."""
        if time.monotonic() < self.next_heartbeat:
            return True
        self.next_heartbeat = time.monotonic() + TICK_SECONDS
        leases.renew(stage.pending, self.driver)
        if self.in_charge:
            self.in_charge = bool(leases.renew(self.job, self.driver))
        if self.in_charge and time.monotonic() > self.ends_at:
            self.in_charge = False
            self.hand_over()
        return self.in_charge or self.job.exists()

    def _wait_for(self, stage: _Stage, endpoint: Endpoint) -> bool:
        """Show what a model that is still loading is doing. False if the shift ended first."""
        while self._heartbeat(stage) and self.in_charge:
            busy_with = health.builtin_model_progress(endpoint)
            self.job.update(message=busy_with)
            if not busy_with:
                return True
            time.sleep(TICK_SECONDS)
        return False
