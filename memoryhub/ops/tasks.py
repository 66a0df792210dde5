from celery import shared_task

from memoryhub.ops import ledgers


@shared_task
def list_withdrawals() -> None:
    ledgers.list_withdrawals()
