"""Share calls to a model among workers, within each endpoint's limit."""

from datetime import timedelta
from typing import TypeVar
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from memoryhub.evals.models import ACTIVE, Call, Evaluation, Ruling, Status, Trial
from memoryhub.llm.models import Endpoint

# Short, and renewed while a call lasts, so that a dead worker's calls are soon free again.
LEASE = timedelta(seconds=10)

CallT = TypeVar("CallT", bound=Call)


@transaction.atomic
def take(
    pending: QuerySet[CallT], endpoint: Endpoint, holder: UUID, *, most: int | None = None, lease: timedelta = LEASE
) -> list[CallT]:
    """Lease as many as the endpoint has room for."""
    # The endpoint's row is the lock, since its limit holds across jobs and workers.
    if not Endpoint.objects.select_for_update(no_key=True).filter(id=endpoint.id).values_list("id"):
        return []
    leased = Q(leased_by__isnull=False, leased_until__gte=Now())
    in_flight = Trial.objects.filter(leased, evaluation__endpoint=endpoint).count()
    in_flight += Ruling.objects.filter(leased, edition__endpoint=endpoint).count()
    free = pending.filter(Q(leased_by=None) | Q(leased_until__lt=Now())).exclude(leased_by=holder)
    room = max(0, endpoint.concurrency - in_flight)
    calls = list(free.select_for_update(of=["self"], skip_locked=True)[: room if most is None else min(room, most)])
    pending.filter(pk__in=[call.pk for call in calls]).update(leased_by=holder, leased_until=Now() + lease)
    return calls


def renew(pending: QuerySet[CallT], holder: UUID) -> None:
    pending.filter(leased_by=holder).update(leased_until=Now() + LEASE)


def release(pending: QuerySet[CallT], holder: UUID) -> None:
    pending.filter(leased_by=holder).update(leased_by=None, leased_until=None)


def being_worked_on() -> QuerySet[Evaluation]:
    return Evaluation.objects.filter(status=Status.RUNNING, heartbeat_at__gte=Now() - LEASE)


def claim_stranded(jobs: QuerySet) -> list[UUID]:
    """Those that nobody is working on: their worker died, or their message was lost."""
    ids = list(jobs.filter(status__in=ACTIVE, heartbeat_at__lt=Now() - LEASE).values_list("id", flat=True))
    jobs.filter(id__in=ids).update(heartbeat_at=Now())
    return ids
