"""Background work. A message carries only an id, and may be lost or doubled without harm."""

from uuid import UUID

from celery import shared_task

from memoryhub.evolution import autonomy, cards, clustering, evidence, proposing
from memoryhub.jobs import send_on_commit
from memoryhub.trajectories import retention
from skills import uses


@shared_task
def cluster_runs() -> None:
    clustering.cluster_waiting()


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
