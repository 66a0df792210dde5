"""Keep totals of production's runs, so that a chart costs the same however many runs it covers.

Nothing is ever added to a total. The database notes each quarter of an hour in which a row changes, and the quarter is
then counted again from its rows: by the worker, or by a reader who comes first. So totals neither drift nor lag.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.contrib.postgres.expressions import ArraySubquery
from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Sum

from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.db.locks import lock_until_commit, try_lock_until_commit
from memoryhub.runs.models import Run
from skills.models import Attachment, Quarter, StaleQuarter, Total, Use

QUARTER = timedelta(minutes=15)
QUARTERS_AT_ONCE = 96
_AMOUNTS = ("input_tokens", "output_tokens", "cost", "latency_ms")
_OUTCOMES = {
    "runs": Count("*"),
    "successes": Count("success", filter=Q(success=True)),
    "failures": Count("success", filter=Q(success=False)),
}


def between(project: Project, start: datetime, end: datetime) -> QuerySet[Total]:
    """The totals from one moment up to another, brought up to date."""
    during = Q(quarter__gte=start, quarter__lt=end)
    stale = _newest_first(project.stale_quarters.filter(during))
    for first in range(0, len(stale), QUARTERS_AT_ONCE):
        _count_again(project, stale[first : first + QUARTERS_AT_ONCE])
    return project.totals.filter(during)


def count_some() -> bool:
    """Count each project's newest stale quarters. Returns whether any project has more."""
    has_more = False
    for project in Project.objects.filter(Exists(StaleQuarter.objects.filter(project=OuterRef("id")))):
        with transaction.atomic():
            # One task is enough. More would wait for it, until they held every thread of the worker.
            if try_lock_until_commit(f"task for the totals of {project.id}"):
                stale = _newest_first(project.stale_quarters.all())
                _count_again(project, stale[:QUARTERS_AT_ONCE])
                has_more |= len(stale) > QUARTERS_AT_ONCE
    return has_more


def forget_stale(project: Project) -> None:
    """Delete the totals that are out of date, which may name the model or skills of a run that was erased."""
    project.totals.filter(quarter__in=project.stale_quarters.values("quarter")).delete()


def _newest_first(notes: QuerySet[StaleQuarter]) -> list[datetime]:
    return list(notes.order_by("-quarter").values_list("quarter", flat=True).distinct())


@transaction.atomic
def _count_again(project: Project, quarters: Sequence[datetime]) -> None:
    lock_against_erasure(project.id)
    lock_until_commit(f"totals of {project.id}")
    # The notes go before the rows are read, so a change that the count misses still has its note.
    noted, _ = project.stale_quarters.filter(quarter__in=quarters).delete()
    if noted:
        project.totals.filter(quarter__in=quarters).delete()
        counted = (Total(project=project, **values) for values in _count(project, quarters))
        Total.objects.bulk_create(counted, batch_size=1000)


def _count(project: Project, quarters: Sequence[datetime]) -> Iterator[Mapping[str, Any]]:
    """Each run counts once, whatever it used. One that is gone, or was never sent, counts by its last use."""

    def during(field: str) -> Q:
        return Q(*(Q(**{f"{field}__gte": each, f"{field}__lt": each + QUARTER}) for each in quarters), _connector=Q.OR)

    def versions(key: str) -> ArraySubquery:
        return ArraySubquery(Use.objects.filter(key=OuterRef(key)).order_by("version_id").values("version"))

    runs = project.runs.filter(environment="").order_by()
    attached_to = ArraySubquery(Attachment.objects.filter(run=OuterRef("id")).order_by("skill_id").values("skill"))
    shared = {"quarter": Quarter("started_at"), "versions": versions("id_hash"), "attached_to": attached_to}
    reported = {f"lacks_{name}": Q(**{name: None}) for name in _AMOUNTS}
    groups: QuerySet[Run, Any] = runs.filter(during("started_at")).values("skill_names", "model", **shared, **reported)
    for group in groups.annotate(**_OUTCOMES, **{f"all_{name}": Sum(name) for name in _AMOUNTS}):
        amounts = {name: group[f"all_{name}"] for name in _AMOUNTS}
        yield {name: group[name] for name in ("skill_names", "model", *shared, *_OUTCOMES)} | amounts

    without_run = Use.objects.filter(
        during("at"),
        ~Exists(runs.filter(id_hash=OuterRef("key"))),
        ~Exists(Use.objects.filter(key=OuterRef("key"), id__gt=OuterRef("id"))),
        version__skill__project=project,
    )
    yield from without_run.values(quarter=Quarter("at"), versions=versions("key")).annotate(**_OUTCOMES)
