"""The health of a project's memory. These charts read only states, counts and dates."""

from datetime import timedelta

from django.db.models import Count, Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Right
from memoryhub.memory.models import Memory, Source, Status, having
from memoryhub.metrics import charts
from memoryhub.metrics.charts import Chart, Column, Headline, Plot, Shape, Unit
from memoryhub.metrics.selection import Selection

_DAY = Column("day", "Day", Unit.DAY)
_ENTRIES = Column("entries", "Entries")
_NO_ENTRIES = "No entry is active. Add one, or confirm those that are pending."


def health(selection: Selection) -> dict[str, Chart]:
    """The charts of a project's memory, by name: statuses, sources, use, writes and recalls."""
    actor = selection.reader.actor
    actor.require(Right.READ_MEMORY)
    entries = actor.project.memories.order_by()
    active = entries.filter(having(Status.ACTIVE))
    return {
        "statuses": _statuses(entries),
        "sources": _sources(active),
        "use": _use(active),
        "writes": _writes(_by_day(entries, selection)),
        "recalls": _recalls(_by_day(actor.project.recalls.all(), selection)),
    }


def _by_day(rows: QuerySet, selection: Selection) -> QuerySet:
    return rows.filter(selection.during("created_at")).values(day=selection.day_of("created_at")).order_by("day")


def _statuses(entries: QuerySet[Memory]) -> Chart:
    rows = _count_each(entries, {status.label: having(status) for status in Status}, "status")
    return Chart(
        title="Entries by status",
        explanation="As they stand now. Agents recall only active ones.",
        when_empty="Nothing is remembered yet. Have an agent write an entry, or import some.",
        columns=[Column("status", "Status", Unit.TEXT), _ENTRIES],
        rows=rows,
        plot=Plot(Shape.BARS, ("entries",)),
        source=charts.Source("memories", {}),
    )


def _sources(active: QuerySet[Memory]) -> Chart:
    rows = _count_each(active, {source.label: Q(source=source) for source in Source}, "source")
    guesses = active.filter(type="belief", confirmed_at=None).count()
    return Chart(
        title="Where active entries came from",
        explanation="A belief is unconfirmed until a person, the user or a tool bears it out.",
        when_empty=_NO_ENTRIES,
        headline=Headline(f"Unconfirmed beliefs: {guesses:,}"),
        columns=[Column("source", "Source", Unit.TEXT), _ENTRIES],
        rows=rows,
        plot=Plot(Shape.BARS, ("entries",)),
        source=charts.Source("memories", {"status": Status.ACTIVE}),
    )


def _use(active: QuerySet[Memory]) -> Chart:
    week, quarter = (timezone.now() - timedelta(days=days) for days in (7, 90))
    ages = {
        "In the last 7 days": Q(last_used_at__gte=week),
        "7 to 90 days ago": Q(last_used_at__lt=week, last_used_at__gte=quarter),
        "Earlier": Q(last_used_at__lt=quarter),
        "Never": Q(last_used_at=None),
    }
    return Chart(
        title="When active entries were last recalled",
        explanation="What is never recalled is held for no benefit.",
        when_empty=_NO_ENTRIES,
        columns=[Column("recalled", "Recalled", Unit.TEXT), _ENTRIES],
        rows=_count_each(active, ages, "recalled"),
        plot=Plot(Shape.BARS, ("entries",)),
        source=charts.Source("memories", {"status": Status.ACTIVE}),
    )


def _writes(days: QuerySet) -> Chart:
    return Chart(
        title="New entries",
        explanation="Those written each day that are still stored, and how many of them wait for a person.",
        when_empty="No entry was written on these days. Agents write them through the API.",
        columns=[_DAY, _ENTRIES, Column("pending", "Still pending")],
        rows=list(days.annotate(entries=Count("id"), pending=Count("id", filter=having(Status.PENDING)))),
        plot=Plot(Shape.LINES, ("entries", "pending")),
        source=charts.Source("memories", {}),
    )


def _recalls(days: QuerySet) -> Chart:
    return Chart(
        title="Recalls",
        explanation="How often agents asked each day, and how often nothing was returned.",
        when_empty="No agent recalled anything on these days. Have yours call recall before it answers.",
        columns=[_DAY, Column("recalls", "Recalls"), Column("empty", "Returned nothing")],
        rows=list(days.annotate(recalls=Count("id"), empty=Count("id", filter=Q(memory_ids=[])))),
        plot=Plot(Shape.LINES, ("recalls", "empty")),
    )


def _count_each(entries: QuerySet[Memory], groups: dict[str, Q], column: str) -> list[dict[str, object]]:
    counts = entries.aggregate(**{f"n{n}": Count("id", filter=group) for n, group in enumerate(groups.values())})
    rows: list[dict[str, object]] = [{column: name, "entries": counts[f"n{n}"]} for n, name in enumerate(groups)]
    return rows if any(counts.values()) else []
