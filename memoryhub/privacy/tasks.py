from celery import shared_task

from memoryhub.privacy import listing


@shared_task
def list_erasures() -> None:
    """An erasure lists itself. This is for one whose process died first."""
    listing.list_erasures()
