"""How agents fared in production, and on a canary's two arms."""

from collections import Counter, defaultdict
from datetime import date
from uuid import UUID
from zoneinfo import ZoneInfo

from django.db.models import Count, Expression, F, FloatField, Max, Min, Q, Sum
from django.db.models.functions import Cast, Extract, Floor
from django.template.defaultfilters import pluralize

from memoryhub.metrics.charts import Chart, Column, Headline, Plot, Row, Shape, Unit, interval_columns, rate_cells
from memoryhub.metrics.selection import Selection
from memoryhub.runs.costs import known_cost
from skills.models import Canary, State

MOST_SKILLS = 5
_DAY = Column("day", "Day", Unit.DAY)


def success(selection: Selection) -> Chart:
    """Chart each day's success rate in production, with releases marked."""
    days = selection.totals().values_list(selection.day_of("quarter"))
    counts = {day: each for day, *each in days.annotate(Sum("runs"), Sum("successes"), Sum("failures"))}
    releases, rows = _releases_by_day(selection), list[Row]()
    for day in sorted({*counts, *releases}):
        runs, successes, failures = counts.get(day, (0, 0, 0))
        outcomes = {"successes": successes, "failures": failures, "unknown": runs - successes - failures}
        rates = rate_cells(successes, successes + failures)
        rows.append({"day": day, **outcomes, **rates, "releases": "; ".join(releases[day])})
    successes, failures, unknown = (sum(row[name] for row in rows) for name in ("successes", "failures", "unknown"))
    known = successes + failures
    rate = f"{successes / known:.1%} of {known:,} known {pluralize(known, 'outcome,outcomes')}" if known else ""
    return Chart(
        title="Live success",
        explanation="Successes among each day’s known outcomes, with a 95% interval. ◆ marks a publish, ◇ a rollback.",
        when_empty="No outcome was reported on these days. Agents send them with their runs, or with an exposure.",
        headline=Headline(f"{rate}; {unknown:,} unknown" if known else "No outcome is known"),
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


def needs_work(selection: Selection) -> Chart:
    """List the live versions that failed most often on these days."""
    failures, outcomes = Counter[UUID](), Counter[UUID]()
    counts = selection.totals().values_list("versions").annotate(Sum("successes"), Sum("failures"))
    for used, succeeded, failed in counts:
        failures.update(dict.fromkeys(used, failed))
        outcomes.update(dict.fromkeys(used, succeeded + failed))
    live = selection.versions().filter(state=State.PUBLISHED, id__in=+failures)
    worst = sorted(
        live.select_related("skill").only("number", "skill__name"),
        key=lambda version: (-failures[version.id], outcomes[version.id], version.id),
    )
    return Chart(
        title="Skills that most need work",
        explanation="The live versions with the most failures on these days.",
        when_empty="No live version has a failure on these days. To see failures here, have agents report outcomes.",
        columns=[
            Column("version", "Live version", Unit.VERSION),
            Column("failures", "Failures"),
            Column("outcomes", "Outcomes"),
            Column("rate", "Failure rate", Unit.SHARE),
        ],
        rows=[
            {
                "version": version,
                "failures": failures[version.id],
                "outcomes": outcomes[version.id],
                "rate": failures[version.id] / outcomes[version.id],
            }
            for version in worst[:MOST_SKILLS]
        ],
        plot=Plot(Shape.TABLE, ()),
        source=selection.in_runs,
    )


def tokens(selection: Selection) -> Chart:
    total = F("input_tokens") + F("output_tokens")
    return _expense(selection, "Tokens", total, Unit.COUNT, "input_tokens and output_tokens")


def cost(selection: Selection) -> Chart:
    return _expense(selection, "Cost", known_cost(selection.reader.actor.project), Unit.MONEY, "cost")


def latency(selection: Selection) -> Chart:
    return _expense(selection, "Latency", F("latency_ms"), Unit.MILLISECONDS, "latency_ms")


def _releases_by_day(selection: Selection) -> defaultdict[date, list[str]]:
    withdrawn = Q(from_state=State.PUBLISHED, to_state=State.QUARANTINED)
    releases = defaultdict(list)
    steps = selection.steps().filter(
        selection.during("at"), (Q(to_state=State.PUBLISHED) & ~Q(from_state=State.DEPRECATED)) | withdrawn
    )
    for at, state, version in steps.order_by("sequence").values_list("at", "to_state", "object_name"):
        releases[at.astimezone(selection.zone).date()].append(
            f"{'Published' if state == State.PUBLISHED else 'Rolled back'} {version}"
        )
    return releases


def _expense(selection: Selection, title: str, amount: Expression | F, unit: Unit, fields: str) -> Chart:
    days = _amounts_by_day(selection, amount)
    now, before = _mean(days), _mean(_amounts_by_day(selection.before, amount))
    # Neither is called better: the mix of tasks moves a mean as much as a release does.
    period = f"{selection.days:,} {pluralize(selection.days, 'day,days')}"
    earlier = "" if before is None else f", against {unit.show(before)} in the {period} before"
    return Chart(
        title=title,
        explanation="The mean of each day’s runs that report it.",
        when_empty=f"No run on these days reported its {title.lower()}. Have your agent send {fields} with each run.",
        headline=None if now is None else Headline(f"{unit.show(now)} a run{earlier}"),
        columns=[_DAY, Column("mean", f"{title} a run", unit), Column("runs", "Runs")],
        rows=[{"day": day, "mean": spent / runs, "runs": runs} for day, spent, runs in days],
        plot=Plot(Shape.LINES, ("mean",)),
        source=selection.in_runs,
    )


def _amounts_by_day(selection: Selection, amount: Expression | F) -> list[tuple[date, float, int]]:
    """Each day, the sum of an amount, and the number of runs that report it."""
    reported = selection.totals().alias(amount=amount).filter(amount__isnull=False)
    days = reported.annotate(day=selection.day_of("quarter")).values_list("day").order_by("day")
    return list(days.annotate(spent=Sum(Cast(amount, FloatField())), reporting=Sum("runs")))


def _mean(days: list[tuple[date, float, int]]) -> float | None:
    return sum(spent for _, spent, _ in days) / sum(runs for _, _, runs in days) if days else None


# However long it ran and however many subjects it had, its time is cut into this many slices.
SLICES = 30


def failure_rates(canary: Canary) -> Chart:
    zone = canary.version.skill.project.zone
    return Chart(
        title="Failure rate over time",
        explanation="Failures among all of each arm’s subjects up to that moment, with a 95% interval.",
        when_empty="It ended with no outcome. Before the next canary, have your agents report outcomes."
        if canary.ended_at
        else "Both arms are drawn here once agents report outcomes.",
        columns=[
            Column("at", f"Up to ({zone})", Unit.MOMENT),
            Column("arm", "Arm", Unit.TEXT),
            Column("rate", "Failure rate", Unit.SHARE),
            *interval_columns(Unit.SHARE),
            Column("subjects", "Subjects"),
            Column("failures", "Failures"),
        ],
        rows=_running_totals(canary, zone),
        plot=Plot(Shape.LINES, ("rate",), split_by="arm"),
    )


def _running_totals(canary: Canary, zone: ZoneInfo) -> list[Row]:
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
        rows.append({"at": each["last"].astimezone(zone), "arm": arm, **totals})
    return rows
