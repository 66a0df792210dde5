"""Background work. A message carries only an id, and may be lost or doubled without harm."""

import time
from uuid import UUID

from celery import shared_task

from memoryhub.accounts.models import Project
from memoryhub.evolution import autonomy, cards, clustering, evidence, proposing
from memoryhub.jobs import send_on_commit
from memoryhub.trajectories import retention
from skills import uses

# The next pass starts where this one stopped.
PASS_SECONDS = 10


@shared_task
def cluster_runs() -> None:
    deadline = time.monotonic() + PASS_SECONDS
    for project in Project.objects.filter(id__in=clustering.unclustered().values("project")).order_by("?"):
        while time.monotonic() < deadline and clustering.cluster_some(project):
            pass


@shared_task
def propose(proposal_id: str) -> None:
    proposing.work(UUID(proposal_id))


@shared_task
def sweep_proposals() -> None:
    autonomy.start_due()
    for proposal_id in proposing.waiting().values_list("id", flat=True):
        enqueue(proposal_id)


@shared_task
def prune() -> None:
    evidence.archive_refuted()
    cards.archive_unused()
    retention.delete_expired(keep=uses.runs_of_quarantined_versions() | cards.runs_that_teach())
    clustering.forget_empty_clusters()


def enqueue(proposal_id: UUID) -> None:
    send_on_commit(propose, proposal_id)
