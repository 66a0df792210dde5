from celery import shared_task

from memoryhub.audit import checkpoints


@shared_task
def sign_checkpoint() -> None:
    checkpoints.sign_head()
