"""Scheduled work on what is in production."""

from celery import shared_task

from skills.evaluations import follow_ups
from skills.production import outcomes, totals, watching
from skills.releases import canaries
from skills.versions import importing


@shared_task
def stop_due_canaries() -> None:
    canaries.stop_all_due()


@shared_task
def apply_default_outcomes() -> None:
    outcomes.apply_default_outcomes()


@shared_task
def count_totals() -> None:
    """A little at a time, so that other tasks take turns with the counting of a large import."""
    if totals.count_some():
        count_totals.apply_async(expires=10)


@shared_task
def watch_outcomes() -> None:
    watching.tell_of_failing_versions()
    watching.tell_of_better_canaries()


@shared_task
def watch_evaluations() -> None:
    watching.tell_of_stuck_evaluations()


@shared_task
def watch_reports() -> None:
    watching.tell_of_silent_skills()


@shared_task
def forget_held_files() -> None:
    importing.forget_held_files()


@shared_task
def follow_up_emergencies() -> None:
    follow_ups.follow_up_emergencies()
