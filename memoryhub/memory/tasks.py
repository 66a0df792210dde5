from uuid import UUID

from celery import shared_task

from memoryhub.jobs import send_on_commit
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
    send_on_commit(extract, extraction_id)
