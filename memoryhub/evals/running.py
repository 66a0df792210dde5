"""Work through an evaluation's trials, several at a time.

One thread, the driver, does all the database work, and a pool of threads only waits on the model. So an
evaluation takes one connection whatever its concurrency, and no call is made inside a transaction.
"""

import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from django.db import Error as DatabaseError
from django.db.models import QuerySet
from django.db.models.functions import Now

from memoryhub.evals import trials
from memoryhub.evals.models import ACTIVE, GRADED, Evaluation, Status, Trial, TrialStatus
from memoryhub.llm import health
from memoryhub.llm.chat import GREETING, CallFailed, Chat, EndpointDown, Messages
from memoryhub.llm.endpoints import connection_to
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

logger = logging.getLogger(__name__)

# After a shift the driver queues its successor, so a long evaluation never keeps other tasks from a worker.
SHIFT_SECONDS = 60
TICK_SECONDS = 0.5


def drive(evaluation_id: uuid.UUID, *, hand_over: Callable[[], None]) -> None:
    """Work one shift. It is safe to call twice: the newer driver takes over, and the older one winds down."""
    driver = uuid.uuid4()
    active = Evaluation.objects.filter(id=evaluation_id, status__in=ACTIVE)
    if not active.update(driver=driver, status=Status.RUNNING, heartbeat_at=Now()):
        return
    shift = _Shift(Evaluation.objects.select_related("endpoint").get(id=evaluation_id), driver, hand_over)
    try:
        shift.work()
    except EndpointDown as down:
        shift.halt(str(down))
    except DatabaseError:
        raise  # The sweep starts another shift once the database is back.
    except Exception:
        # Left running, it would be swept up and fail again for ever, with nothing to show for it.
        logger.exception("Evaluation %s failed", evaluation_id)
        shift.halt("MemoryHub hit an error of its own. The worker's log has the details.")


class _Shift:
    def __init__(self, evaluation: Evaluation, driver: uuid.UUID, hand_over: Callable[[], None]) -> None:
        self.evaluation, self.driver, self.hand_over = evaluation, driver, hand_over
        self.ends_at = time.monotonic() + SHIFT_SECONDS
        self.next_heartbeat = 0.0
        self.in_charge = True
        self.calls: dict[Future[Reply], Trial] = {}
        self.last_answered: Messages = GREETING

    def work(self) -> None:
        if not self._has_work():
            return
        endpoint = self._unchanged_endpoint()
        if not self._wait_for(endpoint):
            return
        if answered := self.evaluation.trials.filter(status__in=GRADED).last():
            self.last_answered = trials.messages_for(answered, self.evaluation)
        pool = ThreadPoolExecutor(endpoint.concurrency, thread_name_prefix="trial")
        try:
            with Chat(connection_to(endpoint)) as chat:
                while self._heartbeat() and (self.calls or (self.in_charge and self._has_work())):
                    if self.in_charge and len(self.calls) < endpoint.concurrency:
                        for trial in trials.claim(self.evaluation, endpoint, self.driver):
                            messages = trials.messages_for(trial, self.evaluation)
                            self.calls[pool.submit(self._ask, chat, messages)] = trial
                    self._collect()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            trials.release(self.evaluation, self.driver)

    def halt(self, message: str) -> None:
        self._if_active().update(status=Status.INCOMPLETE, message=message)

    def _ask(self, chat: Chat, messages: Messages) -> Reply:
        """Runs in the pool."""
        try:
            reply = chat.ask(messages)
        except EndpointDown:
            raise
        except CallFailed as failure:
            # Is it this request, or the endpoint? Send one that is known to be answerable, and see.
            try:
                chat.ask(self.last_answered)
            except CallFailed as second_failure:
                raise EndpointDown(str(second_failure)) from second_failure
            return Reply(flaw=failure.in_full())
        self.last_answered = messages
        return reply

    def _collect(self) -> None:
        if not self.calls:
            time.sleep(TICK_SECONDS)
        finished, _ = wait(self.calls, timeout=TICK_SECONDS, return_when=FIRST_COMPLETED)
        # Replies first, so that a failure beside them does not cost them.
        for call in sorted(finished, key=lambda call: call.exception() is not None):
            trials.record(self.calls.pop(call), call.result(), self.driver)

    def _heartbeat(self) -> bool:
        """Keep the leases, hand over when the shift ends, and say whether the evaluation is still wanted."""
        if time.monotonic() < self.next_heartbeat:
            return True
        self.next_heartbeat = time.monotonic() + TICK_SECONDS
        trials.renew(self.evaluation, self.driver)
        if self.in_charge:
            self.in_charge = bool(self._if_active().filter(driver=self.driver).update(heartbeat_at=Now()))
        if self.in_charge and time.monotonic() > self.ends_at:
            self.in_charge = False
            self.hand_over()
        return self.in_charge or self._if_active().exists()

    def _wait_for(self, endpoint: Endpoint) -> bool:
        """Show what a model that is still loading is doing. False if the shift ended first."""
        while self._heartbeat() and self.in_charge:
            busy_with = health.preparation(endpoint)
            self._if_active().update(message=busy_with)
            if not busy_with:
                return True
            time.sleep(TICK_SECONDS)
        return False

    def _unchanged_endpoint(self) -> Endpoint:
        endpoint = self.evaluation.endpoint
        if endpoint is None or endpoint.behaviour != self.evaluation.behaviour:
            raise EndpointDown(
                f"The endpoint “{self.evaluation.endpoint_name}” was changed or removed after this evaluation "
                "began. Cancel it, and evaluate again."
            )
        return endpoint

    def _has_work(self) -> bool:
        return self.evaluation.trials.filter(status=TrialStatus.PENDING).exists()

    def _if_active(self) -> QuerySet[Evaluation]:
        return Evaluation.objects.filter(id=self.evaluation.id, status__in=ACTIVE)
