"""Background work. A message carries only an id, and may be lost or doubled without harm."""

from functools import partial
from uuid import UUID

from celery import shared_task

from memoryhub.db.jobs import endpoints_of, queue_model_work, send_on_commit
from memoryhub.evolution import playground
from memoryhub.evolution.cards import library
from memoryhub.evolution.case_writing import working
from memoryhub.evolution.clusters import assigning
from memoryhub.evolution.models import CaseWriting, Proposal
from memoryhub.evolution.proposals import autonomy, evidence, making


@shared_task
def cluster_runs() -> None:
    queue_model_work(assigning.cluster_waiting, job="clustering", endpoints="embedder")


@shared_task
def propose(proposal_id: str) -> None:
    """Make the draft that a queued proposal asks for, or record why there is none."""
    proposal = UUID(proposal_id)
    queue_model_work(partial(making.work, proposal), job=proposal, endpoints=endpoints_of(Proposal, proposal))


@shared_task
def sweep_proposals() -> None:
    """Start the scheduled proposals that are due, and queue each proposal or writing of cases that needs a worker."""
    autonomy.start_due()
    for proposal_id in making.waiting():
        enqueue(proposal_id)
    for writing_id in working.waiting():
        send_on_commit(write_cases, writing_id)


@shared_task
def write_cases(writing_id: str) -> None:
    """Go on with a writing of cases, as far as it can without waiting."""
    writing = UUID(writing_id)
    queue_model_work(partial(working.work, writing), job=writing, endpoints=endpoints_of(CaseWriting, writing))


@shared_task
def prune() -> None:
    """Archive the cards that were refuted or have long gone unused, and delete empty clusters and old exchanges."""
    evidence.archive_refuted()
    library.archive_unused()
    assigning.forget_empty_clusters()
    playground.forget_old_exchanges()


def enqueue(proposal_id: UUID) -> None:
    send_on_commit(propose, proposal_id)
