from functools import partial
from uuid import UUID

from celery import shared_task

from memoryhub.db.jobs import endpoints_of, queue_model_work, send_on_commit
from memoryhub.memory.models import Extraction
from memoryhub.memory.recall import indexing, updating, visibility
from memoryhub.memory.rules import rules_of
from memoryhub.memory.writing import extraction


@shared_task
def embed_missing() -> None:
    queue_model_work(indexing.embed_missing, job="embedding", endpoints="embedder")


@shared_task
def compare_new() -> None:
    """Compare new entries with their nearest ones, which they may replace."""
    for project in updating.projects_waiting():
        model = project if rules_of(project).update_endpoint else "reader"
        queue_model_work(partial(updating.compare_waiting, project), job=("comparing", project), endpoints=model)


@shared_task
def forget_recalls() -> None:
    """Delete the old rows of the log of recalls. Memory entries stay."""
    visibility.forget_old_recalls()


@shared_task
def extract(extraction_id: str) -> None:
    """Have a model find the facts in an extraction's next turn, remember them, and queue the turn after."""
    job = UUID(extraction_id)
    work = partial(extraction.read_next_turn, job, go_on=lambda: enqueue(job))
    queue_model_work(work, job=job, endpoints=endpoints_of(Extraction, job))


@shared_task
def sweep_extractions() -> None:
    extraction.start_on_new_runs()
    for extraction_id in extraction.waiting():
        enqueue(extraction_id)


def enqueue(extraction_id: UUID) -> None:
    send_on_commit(extract, extraction_id)
