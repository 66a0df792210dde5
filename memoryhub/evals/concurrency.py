"""Share calls to a model among workers, within each endpoint's limit."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from memoryhub.db import leases
from memoryhub.evals.models import ACTIVE, Experiment, JudgeCall, Status, Trial
from memoryhub.llm.models import Endpoint


@transaction.atomic
def lease_calls(
    pending: QuerySet[leases.Row],
    endpoint: Endpoint,
    holder: UUID,
    *,
    most: int | None = None,
    duration: timedelta = leases.LEASE,
) -> list[leases.Row]:
    """Lease as many of the trials or judge calls as the endpoint has room for."""
    # The endpoint's row is the lock, since its limit holds across jobs and workers.
    if not Endpoint.objects.select_for_update(no_key=True).filter(id=endpoint.id).values_list("id"):
        return []
    held = Trial.objects.filter(leases.HELD).values_list("arm", "experiment__arm_models", "experiment__endpoint")
    called = [models[arm]["endpoint_id"] if arm in models else str(usual) for arm, models, usual in held]
    in_flight = called.count(str(endpoint.id))
    in_flight += JudgeCall.objects.filter(leases.HELD, judge_version__endpoint=endpoint).count()
    free = pending.filter(leases.FREE).exclude(leased_by=holder)
    room = max(0, endpoint.concurrency - in_flight)
    calls = list(free.select_for_update(of=["self"], skip_locked=True)[: room if most is None else min(room, most)])
    leases.take(pending.filter(pk__in=[call.pk for call in calls]), holder, duration)
    return calls


def being_worked_on() -> QuerySet[Experiment]:
    """The experiments that a worker is making calls for right now."""
    return Experiment.objects.filter(leases.HELD, status=Status.RUNNING)


def claim_abandoned(jobs: QuerySet) -> list[UUID]:
    """The ids of the unfinished jobs that need a worker. The next sweep leaves them time to get one."""
    ids = leases.abandoned(jobs.filter(status__in=ACTIVE))
    jobs.filter(id__in=ids).update(leased_until=Now() + leases.LEASE)
    return ids
