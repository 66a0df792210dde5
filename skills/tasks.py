"""Scheduled work on what is in production."""

from celery import shared_task

from skills.evaluations import starting
from skills.production import outcomes
from skills.releases import canaries


@shared_task
def stop_due_canaries() -> None:
    canaries.stop_all_due()


@shared_task
def apply_default_outcomes() -> None:
    outcomes.apply_default_outcomes()


@shared_task
def follow_up_emergencies() -> None:
    starting.follow_up_emergencies()
