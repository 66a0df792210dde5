"""Background work on runs."""

from functools import partial
from uuid import UUID

from celery import shared_task

from memoryhub.db.jobs import queue_large_work, send_on_commit
from skills.production import imports


@shared_task
def import_runs(import_id: str) -> None:
    job = UUID(import_id)
    queue_large_work(partial(imports.work_on, job), job=job)


@shared_task
def sweep_imports() -> None:
    for import_id in imports.sweep():
        enqueue(import_id)


def enqueue(import_id: UUID) -> None:
    """Have a worker take up the import once the transaction commits."""
    send_on_commit(import_runs, import_id)
