from celery import shared_task

from memoryhub.api import idempotency


@shared_task
def forget_replies() -> None:
    idempotency.forget_old_replies()
