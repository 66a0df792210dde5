"""How agents fared in production, and on a canary's two arms."""

from collections import Counter, defaultdict
from datetime import date

from django.db.models import Avg, BigIntegerField, Count, Exists, Expression, F, FloatField, Max, Min, OuterRef, Q
from django.db.models.functions import Cast, Extract, Floor, TruncDate
from django.template.defaultfilters import pluralize

from memoryhub.metrics.charts import Chart, Column, Headline, Plot, Row, Shape, Unit, interval_columns, rate_cells
from memoryhub.metrics.selection import Selection
from memoryhub.runs.costs import known_cost
from skills.models import Canary, State

_DAY = Column("day", "Day", Unit.DAY)


def success(selection: Selection) -> Chart:
    """Chart each day's success rate in production, with releases marked."""
    outcomes, releases = _outcomes_by_day(selection), _releases_by_day(selection)
    total = sum(outcomes.values(), Counter())
    known = total[True] + total[False]
    rows = []
    for day in sorted({*outcomes, *releases}):
        successes, failures, unknown = (outcomes[day][outcome] for outcome in (True, False, None))
        counts = {"successes": successes, "failures": failures, "unknown": unknown}
        rows.append(
            {"day": day, **counts, **rate_cells(successes, successes + failures), "releases": "; ".join(releases[day])}
        )
    rate = f"{total[True] / known:.1%} of {known:,} known {pluralize(known, 'outcome,outcomes')}" if known else ""
    return Chart(
        title="Live success",
        explanation="Successes among each day’s known outcomes, with a 95% interval. ▲ marks a publish, ▼ a rollback.",
        when_empty="No outcome was reported on these days. Agents send them with their runs, or with an exposure.",
        headline=Headline(f"{rate}; {total[None]:,} unknown" if known else "No outcome is known"),
        columns=[
            _DAY,
            Column("rate", "Success rate", Unit.SHARE),
            *interval_columns(Unit.SHARE),
            Column("successes", "Successes"),
            Column("failures", "Failures"),
            Column("unknown", "Unknown"),
            Column("releases", "Releases", Unit.TEXT),
        ],
        rows=rows,
        plot=Plot(Shape.LINES, ("rate",), marks="releases"),
        source=selection.in_runs,
    )


def tokens(selection: Selection) -> Chart:
    # Two counts that each fit their column may not fit it together.
    return _expense(selection, "Tokens", Cast("input_tokens", BigIntegerField()) + F("output_tokens"), Unit.COUNT)


def cost(selection: Selection) -> Chart:
    return _expense(selection, "Cost", known_cost(selection.reader.actor.project), Unit.MONEY)


def latency(selection: Selection) -> Chart:
    return _expense(selection, "Latency", F("latency_ms"), Unit.MILLISECONDS)


def _outcomes_by_day(selection: Selection) -> defaultdict[date, Counter[bool | None]]:
    counts = list(selection.runs().values_list(TruncDate("started_at"), "success").annotate(Count("id")))
    # Then the uses that have no run, or have outlived theirs. The uses of one run share a key.
    uses = selection.uses().exclude(Exists(selection.reader.actor.project.runs.filter(id_hash=OuterRef("key"))))
    counts += uses.values_list(TruncDate("at"), "success").annotate(Count("key", distinct=True))
    outcomes = defaultdict[date, Counter[bool | None]](Counter)
    for day, outcome, count in counts:
        outcomes[day][outcome] += count
    return outcomes


def _releases_by_day(selection: Selection) -> defaultdict[date, list[str]]:
    withdrawn = Q(from_state=State.PUBLISHED, to_state=State.QUARANTINED)
    releases = defaultdict(list)
    steps = selection.steps().filter(selection.during("at"), Q(action="version.publish") | withdrawn)
    for at, state, version in steps.order_by("sequence").values_list("at", "to_state", "object_name"):
        releases[at.date()].append(f"{'Published' if state == State.PUBLISHED else 'Rolled back'} {version}")
    return releases


def _expense(selection: Selection, title: str, amount: Expression | F, unit: Unit) -> Chart:
    runs = selection.runs().alias(amount=amount).filter(amount__isnull=False)
    days = runs.values(day=TruncDate("started_at")).annotate(mean=Avg(amount), runs=Count("id")).order_by("day")
    now, before = (each.runs().aggregate(mean=Avg(amount))["mean"] for each in (selection, selection.before))
    headline = Headline(f"{unit.show(now)} a run")
    if now is not None and before and (change := round((now - before) / before, 2)):
        direction, judgement = ("lower", "Better") if change < 0 else ("higher", "Worse")
        period = f"{selection.days:,} {pluralize(selection.days, 'day,days')}"
        headline = Headline(f"{headline.text}, {abs(change):.0%} {direction} than the {period} before", judgement)
    return Chart(
        title=title,
        explanation="The mean of each day’s runs that report it. Lower is better.",
        when_empty=f"No run on these days reported its {title.lower()}.",
        headline=headline,
        columns=[_DAY, Column("mean", f"{title} a run", unit), Column("runs", "Runs")],
        rows=list(days),
        plot=Plot(Shape.LINES, ("mean",)),
        source=selection.in_runs,
    )


# However long it ran and however many subjects it had, its time is cut into this many slices.
SLICES = 30


def failure_rates(canary: Canary) -> Chart:
    return Chart(
        title="Failure rate over time",
        explanation="Failures among all of each arm’s subjects up to that moment, with a 95% interval.",
        when_empty="Both arms are drawn here once agents report outcomes.",
        columns=[
            Column("at", "Up to (UTC)", Unit.MOMENT),
            Column("arm", "Arm", Unit.TEXT),
            Column("rate", "Failure rate", Unit.SHARE),
            *interval_columns(Unit.SHARE),
            Column("subjects", "Subjects"),
            Column("failures", "Failures"),
        ],
        rows=_running_totals(canary),
        plot=Plot(Shape.LINES, ("rate",), split_by="arm"),
    )


def _running_totals(canary: Canary) -> list[Row]:
    span = canary.observations.aggregate(first=Min("at"), last=Max("at"))
    if span["first"] is None:
        return []
    width = (span["last"] - span["first"]).total_seconds() / SLICES or 1
    elapsed = Extract(F("at") - span["first"], "epoch", output_field=FloatField())
    slices = (
        canary.observations.values("on_canary", slice=Floor(elapsed / width))
        .annotate(last=Max("at"), subjects=Count("id"), failures=Count("id", filter=Q(failed=True)))
        .order_by("last", "on_canary")
    )
    subjects, failures, rows = Counter[str](), Counter[str](), list[Row]()
    for each in slices:
        arm = "Canary" if each["on_canary"] else "Control"
        subjects[arm] += each["subjects"]
        failures[arm] += each["failures"]
        totals = {"subjects": subjects[arm], "failures": failures[arm], **rate_cells(failures[arm], subjects[arm])}
        rows.append({"at": each["last"], "arm": arm, **totals})
    return rows
