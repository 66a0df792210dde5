"""Share calls to a model among workers, within each endpoint's limit."""

from collections import Counter
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Count, QuerySet
from django.db.models.functions import Now

from memoryhub.db import leases
from memoryhub.evals.models import ACTIVE, Answer, Experiment, JudgeCall, Status, Trial
from memoryhub.llm.models import Endpoint


@transaction.atomic
def lease_calls(
    pending: QuerySet[leases.Row],
    endpoint: Endpoint,
    holder: UUID,
    *,
    most: int | None = None,
    duration: timedelta = leases.LEASE,
    ahead: bool = False,
) -> list[leases.Row]:
    """Lease as many of the trials or judge calls as the endpoint has room for.

    With `ahead`, a holder that has the endpoint to itself gets a second round, so that no call waits for the database.
    It must keep to its `share`. Nobody else gets any until it holds less than one round.
    """
    # The endpoint's row is the lock, since its limit holds across jobs and workers.
    if (locked := Endpoint.objects.select_for_update(no_key=True).filter(id=endpoint.id).first()) is None:
        return []
    held = _held_calls(endpoint)
    rounds = 2 if ahead and held.keys() <= {holder} else 1
    room = rounds * locked.current_concurrency - held.total()
    free = pending.filter(leases.FREE).exclude(leased_by=holder).select_for_update(of=["self"], skip_locked=True)
    calls = list(free[: max(0, room if most is None else min(room, most))])
    leases.take(pending.model._default_manager.filter(pk__in=[call.pk for call in calls]), holder, duration)
    return calls


def share(endpoint: Endpoint, holder: UUID) -> int:
    """How many of its calls a holder may have in flight. Holders divide a concurrency that was lowered under them."""
    held, limit = _held_calls(endpoint), endpoint.current_concurrency
    return max(1, limit * held[holder] // held.total()) if held[holder] and held.total() > limit else limit


def has_a_judge_waiting(endpoint: Endpoint) -> bool:
    """Whether an experiment is held up by a judge's call to the endpoint, which calls leased ahead would starve."""
    calls = JudgeCall.objects.filter(leases.FREE, judge_version__endpoint=endpoint, answer=Answer.PENDING)
    return calls.filter(experiment__in=being_worked_on()).exists()


def _held_calls(endpoint: Endpoint) -> Counter[UUID | None]:
    """How many calls to the endpoint each holder has leased."""
    asked = JudgeCall.objects.filter(leases.HELD, judge_version__endpoint=endpoint).order_by()
    held = Counter(dict(asked.values_list("leased_by").annotate(Count("pk"))))
    trials = Trial.objects.filter(leases.HELD).order_by()
    groups = trials.values_list("leased_by", "arm", "experiment__arm_models", "experiment__endpoint")
    for holder, arm, models, usual, count in groups.annotate(Count("pk")):
        if (models[arm]["endpoint_id"] if arm in models else str(usual)) == str(endpoint.id):
            held[holder] += count
    return held


def being_worked_on() -> QuerySet[Experiment]:
    """The experiments that a worker is making calls for right now."""
    return Experiment.objects.filter(leases.HELD, status=Status.RUNNING)


def claim_abandoned(jobs: QuerySet) -> list[UUID]:
    """The ids of the unfinished jobs that need a worker. The next sweep leaves them time to get one."""
    ids = leases.abandoned(jobs.filter(status__in=ACTIVE))
    jobs.filter(id__in=ids).update(leased_until=Now() + leases.LEASE)
    return ids
