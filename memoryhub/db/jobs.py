"""Hand work to Celery. A message carries only an id, and may be lost or doubled without harm."""

import gc
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any
from uuid import UUID

from celery import Task, current_task, signals
from django.db import connection, transaction
from django.db.models import Model

logger = logging.getLogger(__name__)

JOBS_AN_ENDPOINT = 4
# Each holds a database connection. The rest of the pool is kept for the worker's own threads.
MOST_JOBS = 48
_LARGE = "large work"

_queues = defaultdict[Hashable, ThreadPoolExecutor](lambda: ThreadPoolExecutor(JOBS_AN_ENDPOINT, "model-work"))
_queues[_LARGE] = ThreadPoolExecutor(1, "large-work")
_waiting: set[Hashable] = set()
_lock, _room = threading.Lock(), threading.Semaphore(MOST_JOBS)


def send_on_commit(task: Task, row_id: UUID) -> None:
    """Queue the task with a row's id, once the current transaction has committed."""
    # With the broker down the request still succeeds: the row is saved, and a sweep will find it.
    transaction.on_commit(lambda: task.apply_async((str(row_id),), retry=False), robust=True)


def queue_model_work(work: Callable[[], object], *, job: Hashable, endpoints: Hashable) -> None:
    """From a task, queue work that waits for a model on threads that only the same endpoints use.

    The worker's threads then stay free for canaries, notices and the ledger, and an endpoint that hangs holds up only
    its own jobs. A task that was called as a plain function does the work at once.
    """
    if not current_task or current_task.request.called_directly:
        work()
        return
    with _lock:
        # Sweeps send a job again for as long as it waits.
        if job not in _waiting:
            _queues[endpoints].submit(_run, work, job)
            _waiting.add(job)


def queue_large_work(work: Callable[[], object], *, job: Hashable) -> None:
    """From a task, queue work that takes much memory and processor time. A worker does one such job at a time."""
    queue_model_work(work, job=job, endpoints=_LARGE)


def endpoints_of(model: type[Model], row_id: UUID, *fields: str) -> Hashable:
    """The ids of the endpoints that a job calls, read from these fields of its row (by default, `endpoint`)."""
    rows = model._default_manager.filter(pk=row_id).values_list(*fields or ["endpoint"])
    return frozenset(filter(None, chain.from_iterable(rows)))


def _run(work: Callable[[], object], job: Hashable) -> None:
    with _room:
        with _lock:
            _waiting.discard(job)
        try:
            work()
        except Exception:
            logger.exception("The job %s failed", job)
        finally:
            connection.close()


@signals.worker_ready.connect
def _spare_the_collector(**_: Any) -> None:
    """What is loaded by now stays for good. Walking it would stop every call in flight for a tenth of a second."""
    gc.freeze()


@signals.worker_shutdown.connect
def _leave_waiting_jobs_to_the_sweeps(**_: Any) -> None:
    """Running jobs are waited for: once the main thread has ended, they could start no more calls."""
    for queue in _queues.values():
        queue.shutdown(wait=False, cancel_futures=True)
    for queue in _queues.values():
        queue.shutdown()
