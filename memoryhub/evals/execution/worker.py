"""Work through an experiment's trials and judge calls, or a judge's calibration, several calls at a time.

One thread, the driver, does all the database work, and a pool of threads only waits on the model. So a job takes one
connection whatever its concurrency, and no call is made inside a transaction. The driver leases calls a round ahead,
so a thread goes from one to the next without waiting for it.
"""

import logging
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from typing import Any

from django.db import Error as DatabaseError
from django.db.models import QuerySet

from memoryhub.db import leases
from memoryhub.evals import concurrency
from memoryhub.evals.execution import next_calls, work_list
from memoryhub.evals.execution.arm_memory import Memories
from memoryhub.evals.judges import judge_calls
from memoryhub.evals.models import ACTIVE, GRADED, Arm, Experiment, JudgeCall, JudgeVersion, Status, Trial
from memoryhub.evals.trials.tool_loop import Ask, run_case
from memoryhub.lib.errors import OUR_FAULT
from memoryhub.llm import health
from memoryhub.llm.chat import GREETING, CallFailed, Chat, EndpointDown, Messages, RateLimited, Tools
from memoryhub.llm.endpoints import connection_to
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply
from memoryhub.llm.throttling import Throttle

logger = logging.getLogger(__name__)

# After a shift the driver queues its successor, so a long job never keeps its endpoint from the others.
SHIFT_SECONDS = 60
TICK_SECONDS = 0.5
# Replies that come this close together share one write, and one claim of new calls.
LINGER_SECONDS = 0.02
# While calls are leased ahead, lingering keeps no thread waiting.
LINGER_AHEAD_SECONDS = 0.1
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
    record: Callable[[Mapping[Any, Reply], uuid.UUID], None]
    explain: Callable[[CallFailed], str] = str
    # Given the leased calls that cost nothing, when a shift stops short.
    hand_back: Callable[[QuerySet], object] = lambda calls: None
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
        hand_back=work_list.hand_back,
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
        record=_record_judge_calls,
        whose=f"The judge “{judge_version.judge}” cannot be asked. ",
    )


def _prepare_judge_call(judge_call: JudgeCall) -> Callable[[Ask], Reply]:
    messages = judge_calls.messages_for(judge_call)
    return lambda ask: ask(messages, ()) if messages else Reply(flaw=judge_calls.WITHDRAWN)


def _record_judge_calls(replies: Mapping[JudgeCall, Reply], holder: uuid.UUID) -> None:
    for judge_call, reply in replies.items():
        judge_calls.record(judge_call, reply, holder)


class _Shift:
    def __init__(self, job: QuerySet, hand_over: Callable[[], None]) -> None:
        # It is empty once the job is no longer wanted.
        self.job = job.filter(status__in=ACTIVE)
        self.driver, self.hand_over = uuid.uuid4(), hand_over
        self.ends_at = time.monotonic() + SHIFT_SECONDS
        self.next_heartbeat = 0.0
        self.in_charge = True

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
        if not self._wait_for(endpoint):
            return
        with Chat(connection_to(endpoint)) as chat, closing(_Calls(stage, endpoint, chat, self.driver)) as calls:
            while self._heartbeat() and (calls or (self.in_charge and stage.pending.exists())):
                calls.keep_up()
                if self.in_charge:
                    calls.claim()
                calls.give_back(keeping_rounds=2 if self.in_charge else 1)
                calls.collect()

    def _halt(self, message: str) -> None:
        self.job.update(status=Status.INCOMPLETE, message=message)

    def _heartbeat(self) -> bool:
        """Keep the job's lease, hand over when the shift ends, and say whether the job is still wanted."""
        if time.monotonic() < self.next_heartbeat:
            return True
        self.next_heartbeat = time.monotonic() + TICK_SECONDS
        if self.in_charge:
            self.in_charge = bool(leases.renew(self.job, self.driver))
        if self.in_charge and time.monotonic() > self.ends_at:
            self.in_charge = False
            self.hand_over()
        return self.in_charge or self.job.exists()

    def _wait_for(self, endpoint: Endpoint) -> bool:
        """Show what a model that is still loading is doing. False if the shift ended first."""
        while self._heartbeat() and self.in_charge:
            busy_with = health.builtin_model_progress(endpoint)
            self.job.update(message=busy_with)
            if not busy_with:
                return True
            time.sleep(TICK_SECONDS)
        return False


@dataclass
class _Call:
    """A leased trial or judge call, on its way through the pool."""

    row: leases.Leased
    reply: Future[Reply] = field(init=False)
    # Whether a request for it may have been paid for.
    is_charged: bool = False
    # Its lease has ended, as after an erasure, so nothing more of it may be sent.
    is_lost: bool = False


class _Calls:
    """The calls of one stage that a driver has leased, and the pool that makes them."""

    def __init__(self, stage: _Stage, endpoint: Endpoint, chat: Chat, driver: uuid.UUID) -> None:
        self._stage, self._endpoint, self._chat, self._driver = stage, endpoint, chat, driver
        self._pool = ThreadPoolExecutor(endpoint.concurrency, thread_name_prefix="call")
        self._throttle = Throttle(endpoint, share_of=partial(concurrency.share, holder=driver))
        self._held = stage.pending.filter(leased_by=driver)
        self._open: dict[object, _Call] = {}
        self._last_answered = stage.answered or GREETING
        self._next_tick = 0.0

    def __bool__(self) -> bool:
        return bool(self._open)

    def keep_up(self) -> None:
        """Once a tick, renew the leases and bring the throttle up to date."""
        if time.monotonic() < self._next_tick:
            return
        self._next_tick = time.monotonic() + TICK_SECONDS
        if leases.renew(self._stage.pending, self._driver) < len(self._open):
            self._drop(self._open.keys() - set(self._held.values_list("pk", flat=True)))
        if not self._throttle.exchange():
            raise EndpointDown(self._stage.if_changed)

    def give_back(self, *, keeping_rounds: int) -> None:
        """End the leases of calls that have cost nothing yet, but for the first rounds, so others can have them."""
        keep = keeping_rounds * self._throttle.concurrency
        if waiting := {pk for pk, call in list(self._open.items())[keep:] if not call.is_charged}:
            self._drop(waiting)
            self._stage.hand_back(self._held.filter(pk__in=waiting))
            leases.release(self._held.filter(pk__in=waiting), self._driver)

    def claim(self) -> None:
        rows = self._stage.claim(self._endpoint, self._driver)
        self._drop(self._open.keys() & {row.pk for row in rows})
        for row in rows:
            call = self._open[row.pk] = _Call(row)
            call.reply = self._pool.submit(self._stage.prepare(row), partial(self._ask, call))

    def collect(self) -> None:
        """Wait up to a tick for replies, and record them."""
        if not (calls := {call.reply: call for call in self._open.values()}):
            time.sleep(TICK_SECONDS)
        wait(calls, timeout=TICK_SECONDS, return_when=FIRST_COMPLETED)
        is_ahead = len(calls) > self._endpoint.concurrency
        finished, _ = wait(calls, timeout=LINGER_AHEAD_SECONDS if is_ahead else LINGER_SECONDS)
        # Replies first, so that a failure beside them does not cost them.
        replies = {calls[reply].row: reply.result() for reply in finished if not reply.exception()}
        self._stage.record(replies, self._driver)
        for row in replies:
            del self._open[row.pk]
        for reply in finished:
            reply.result()

    def close(self) -> None:
        """Start no more calls, and end the leases. Those in flight are not waited for."""
        self._throttle.close()
        self._pool.shutdown(wait=False, cancel_futures=True)
        self.give_back(keeping_rounds=0)
        leases.release(self._stage.pending, self._driver)
        self._throttle.exchange()

    def _drop(self, lost: set[object]) -> None:
        for pk in lost:
            self._open.pop(pk).is_lost = True

    def _ask(self, call: _Call, messages: Messages, tools: Tools) -> Reply:
        """Runs in the pool."""
        with self._throttle.turn():
            try:
                reply = self._throttle.outlast(partial(self._send, call, messages, tools))
            except EndpointDown:
                raise
            except CallFailed as failure:
                self._require_an_answer(after=failure)
                if failure.transient and not call.is_lost:
                    call.is_charged = True
                    with suppress(CallFailed):  # An outage may have ended between the two.
                        return self._chat.ask_once(messages, tools)
                return Reply(flaw=self._stage.explain(failure))
        if not tools:
            self._last_answered = messages
        return reply

    def _send(self, call: _Call, messages: Messages, tools: Tools) -> Reply:
        if call.is_lost:
            raise EndpointDown("Nobody waits for this reply.", transient=False)
        was_charged, call.is_charged = call.is_charged, True
        try:
            return self._chat.ask(messages, tools, is_throttled=True)
        except CallFailed as failure:
            call.is_charged = was_charged or failure.status != HTTPStatus.TOO_MANY_REQUESTS
            raise

    def _require_an_answer(self, *, after: CallFailed) -> None:
        """Was it that request, or the endpoint? Send one that is known to be answerable, or raise `EndpointDown`."""
        ask = partial(self._chat.ask, self._last_answered)
        try:
            if isinstance(after, RateLimited):
                ask()  # It has been waited for already.
            else:
                self._throttle.outlast(partial(ask, is_throttled=True))
        except CallFailed as failure:
            raise EndpointDown(self._chat.explain(failure)) from failure
