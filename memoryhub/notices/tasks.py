"""Scheduled work. Nothing enqueues these, so a change that notifies never waits on the broker."""

from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from memoryhub.notices import dispatch
from memoryhub.notices.models import Notice

KEPT_FOR = timedelta(days=90)


@shared_task
def deliver_due() -> None:
    dispatch.deliver_due()


@shared_task
def forget_old() -> None:
    """A notice takes its receipts and deliveries with it."""
    Notice.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()
