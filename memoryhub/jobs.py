"""Hand work to Celery. A message carries only an id, and may be lost or doubled without harm."""

from uuid import UUID

from celery import Task
from django.db import transaction


def send_on_commit(task: Task, row_id: UUID) -> None:
    # With the broker down the request still succeeds: the row is saved, and a sweep will find it.
    transaction.on_commit(lambda: task.apply_async((str(row_id),), retry=False), robust=True)
