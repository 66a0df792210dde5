from uuid import UUID

from celery import shared_task
from django.db import transaction

from memoryhub.memory import extraction, indexing, reach


@shared_task
def embed_missing() -> None:
    indexing.embed_missing()


@shared_task
def forget_recalls() -> None:
    reach.forget_old_recalls()


@shared_task
def extract(extraction_id: str) -> None:
    extraction.read_next_turn(UUID(extraction_id), go_on=lambda: enqueue(UUID(extraction_id)))


@shared_task
def sweep_extractions() -> None:
    for extraction_id in extraction.waiting():
        enqueue(extraction_id)


def enqueue(extraction_id: UUID) -> None:
    # With the broker down the request still succeeds: the row is saved, and the sweep will find it.
    transaction.on_commit(lambda: extract.apply_async((str(extraction_id),), retry=False), robust=True)
