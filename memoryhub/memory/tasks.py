from celery import shared_task

from memoryhub.memory import indexing, reach


@shared_task
def embed_missing() -> None:
    indexing.embed_missing()


@shared_task
def forget_recalls() -> None:
    reach.forget_old_recalls()
