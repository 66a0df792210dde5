"""How versions move from draft to published. These charts read only states and dates."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from statistics import median

from django.db.models import Count, OuterRef, Q, Subquery
from django.template.defaultfilters import pluralize
from django.utils import timezone

from memoryhub.metrics.charts import Chart, Column, Headline, Plot, Shape, Unit
from memoryhub.metrics.selection import Selection
from skills.models import ON_ITS_WAY, Purpose, State

_HOUR = timedelta(hours=1)
# A canary is optional, so it is no stage.
_STAGES = (State.DRAFT, State.EVALUATING, State.CANDIDATE, State.APPROVED, State.PUBLISHED)
_WEEK = Column("week", "Week of", Unit.DAY)
_WAITS = (Column("median", "Median", Unit.HOURS), Column("longest", "Longest", Unit.HOURS))


def funnel(selection: Selection) -> Chart:
    """Chart how many submitted versions reached each state from draft to published."""
    submitted = selection.versions().filter(selection.during("created_at"))
    steps = selection.steps().filter(object_id__in=submitted.values("id"))
    reached = dict(steps.values_list("to_state").annotate(Count("object_id", distinct=True)))
    drafts = reached.get(State.DRAFT, 0)
    return Chart(
        title="From draft to published",
        explanation="How far the versions submitted on these days have got so far.",
        when_empty="No version was submitted on these days. Submit a draft, or choose other dates.",
        headline=Headline(f"{reached.get(State.PUBLISHED, 0):,} of {drafts:,} published"),
        columns=[
            Column("stage", "Reached", Unit.TEXT),
            Column("versions", "Versions"),
            Column("share", "Of drafts", Unit.SHARE),
        ],
        rows=[
            {"stage": stage.label, "versions": reached.get(stage, 0), "share": reached.get(stage, 0) / drafts}
            for stage in _STAGES
            if drafts
        ],
        plot=Plot(Shape.BARS, ("versions",)),
        source=selection.in_log("version.submit"),
    )


def rollbacks(selection: Selection) -> Chart:
    """Chart the share of each week's published versions that have since been rolled back or quarantined."""
    withdrawn = selection.steps().filter(from_state=State.PUBLISHED, to_state=State.QUARANTINED)
    weeks = (
        selection.versions()
        .filter(selection.during("first_published_at"))
        .values(week=selection.week_of("first_published_at"))
        .annotate(published=Count("id"), rolled_back=Count("id", filter=Q(id__in=withdrawn.values("object_id"))))
        .order_by("week")
    )
    published, rolled_back = (sum(week[name] for week in weeks) for name in ("published", "rolled_back"))
    return Chart(
        title="Rollback rate",
        explanation="Of the versions published each week, those since rolled back or quarantined while live.",
        when_empty="No version was published on these days. Publish an approved one, or choose other dates.",
        headline=Headline(f"{rolled_back / published:.0%}: {rolled_back:,} of {published:,}") if published else None,
        columns=[
            _WEEK,
            Column("rate", "Rollback rate", Unit.SHARE),
            Column("published", "Published"),
            Column("rolled_back", "Rolled back"),
        ],
        rows=[{**week, "rate": week["rolled_back"] / week["published"]} for week in weeks],
        plot=Plot(Shape.BARS, ("rate",)),
        source=selection.in_log("version.quarantine", until=None),
    )


def queue_age(selection: Selection) -> Chart:
    now, ages = timezone.now(), defaultdict(list)
    for state, since in selection.versions().filter(state__in=ON_ITS_WAY).values_list("state", "state_since"):
        ages[state].append((now - since) // _HOUR)
    count = sum(map(len, ages.values()))
    return Chart(
        title="Queue age",
        explanation="Whole hours that versions on their way have spent in their present state, whatever the dates.",
        when_empty="No version is on its way. Edit a skill to start a draft.",
        headline=Headline(f"{count:,} {pluralize(count, 'version waits,versions wait')}"),
        columns=[Column("state", "State", Unit.TEXT), Column("versions", "Versions"), *_WAITS],
        rows=[
            {"state": state.label, "versions": len(ages[state]), **_waits(ages[state])}
            for state in ON_ITS_WAY
            if state in ages
        ],
        plot=Plot(Shape.BARS, ("median", "longest")),
        source=selection.in_queue,
    )


def decision_time(selection: Selection) -> Chart:
    arrivals = selection.steps().filter(
        object_id=OuterRef("object_id"), sequence__lt=OuterRef("sequence"), to_state=State.CANDIDATE
    )
    # Adoption approves in the same instant, which says nothing of review.
    adopted = selection.versions().filter(evaluations__purpose=Purpose.ADOPTION)
    decisions = (
        selection.steps()
        .filter(selection.during("at"), from_state=State.CANDIDATE, to_state__in=(State.APPROVED, State.REJECTED))
        .exclude(object_id__in=adopted.values("id"))
        .annotate(arrived_at=Subquery(arrivals.order_by("-sequence").values("at")[:1]))
    )
    weeks = defaultdict(list)
    for week, at, arrived_at in decisions.values_list(selection.week_of("at"), "at", "arrived_at"):
        weeks[week].append((at - arrived_at) / _HOUR)
    waits = [wait for week in weeks.values() for wait in week]
    return Chart(
        title="Time to decision",
        explanation="Hours from becoming a candidate to being approved or rejected, by the week of the decision.",
        when_empty="No candidate was approved or rejected on these days. Those that wait are in the queue.",
        headline=Headline(f"A median of {Unit.HOURS.show(median(waits))}") if waits else None,
        columns=[_WEEK, Column("decisions", "Decisions"), *_WAITS],
        rows=[{"week": week, "decisions": len(weeks[week]), **_waits(weeks[week])} for week in sorted(weeks)],
        plot=Plot(Shape.BARS, ("median", "longest")),
        source=selection.in_log("version."),
    )


def _waits(hours: Sequence[float]) -> dict[str, float]:
    return {"median": median(hours), "longest": max(hours)}
