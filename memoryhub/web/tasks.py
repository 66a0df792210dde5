from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from memoryhub.evals.models import HeldUpload


@shared_task
def forget_uploads() -> None:
    HeldUpload.objects.filter(created_at__lt=timezone.now() - timedelta(hours=24)).delete()
