"""What each release did to its skill's success, and the one sentence that Metrics opens with.

A release is compared only with the version that it replaced, so a changing mix of skills cannot pass for a change.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain
from typing import Any

from django.db import connection
from django.db.models import F, OuterRef, Q, Subquery, Value, Window
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce, Lag, Lead, NullIf
from django.template.defaultfilters import pluralize

from memoryhub.metrics.changes import LEAST_SUBJECTS, Change, Finding, Side, Subjects, observe, points
from memoryhub.metrics.charts import Chart, Column, Headline, Plot, Row, Shape, Unit, interval_columns
from memoryhub.metrics.selection import Selection
from memoryhub.runs.models import Run
from skills.models import State, Verdict, Version
from skills.releases.canary_report import read_canary

# These bound the work, however many runs a project has.
MOST_RELEASES, MOST_OUTCOMES = 10, 2000
# How far back from a release its "before" may reach.
BEFORE = timedelta(days=30)
# An outcome that names no subject counts with its session, or else stands alone. A subquery reads the run only then.
_OF_THE_RUN = Run.objects.filter(id=OuterRef("run")).order_by()
_SUBJECT = Coalesce(
    NullIf("subject_hash", Value("")),
    Subquery(_OF_THE_RUN.values(hash=Coalesce(NullIf("subject_hash", Value("")), NullIf("session_hash", Value(""))))),
    "key",
)
# Subjects with the same record are counted in the database, since there are thousands of them and few records.
# A limit that the planner cannot see makes it walk the index backwards, where it might sort all of a version's uses.
_COUNT_SUBJECTS = """
    SELECT release, successes_before, before, successes_after, after, count(*) FROM (
        SELECT
            release,
            count(*) FILTER (WHERE NOT is_after AND success) AS successes_before,
            count(*) FILTER (WHERE NOT is_after) AS before,
            count(*) FILTER (WHERE is_after AND success) AS successes_after,
            count(*) FILTER (WHERE is_after) AS after
        FROM
            (VALUES {sides}) side (release, is_after, version, since, until),
            LATERAL ({outcomes} LIMIT (SELECT {most})) outcomes (subject, success)
        GROUP BY release, subject
    ) records GROUP BY 1, 2, 3, 4, 5
"""
_OF_OTHERS = {
    Finding.WORSE: "down",
    Finding.BETTER: "up",
    Finding.UNCLEAR: "with no clear change",
    Finding.TOO_FEW: "with too few outcomes",
}


@dataclass(frozen=True)
class Release:
    """A version going live in another's place. A rollback is one too."""

    version: Version
    replaced: Version
    at: datetime
    is_rollback: bool
    # When the next one took its place, if that was by the last of the selected days.
    ended_at: datetime | None

    @property
    def name(self) -> str:
        return f"the rollback to {self.version.label}" if self.is_rollback else self.version.label

    @property
    def by_canary(self) -> bool:
        """Whether it was published after a canary, against the version that it replaced, had reached a verdict."""
        if self.is_rollback or (canary := self.version.canary) is None:
            return False
        return canary.control_id == self.replaced.id and canary.verdict == Verdict.SAFE


def headline(selection: Selection) -> Headline:
    """Whether success rose or fell with the latest releases, in a sentence. It takes three queries."""
    return _headline(measure(selection), selection)


def before_and_after(selection: Selection) -> Chart:
    """Chart each release's success rate against that of the version that it replaced."""
    changes = measure(selection)
    widest = max([0.1, *(abs(bound) for change in changes.values() for bound in change.interval or ())])
    return Chart(
        title="Releases",
        explanation="An observation compares the time before a release with the time after, so anything else that "
        "changed then is in it too. A canary compares the two versions at the same time.",
        when_empty="No version had taken another’s place on these days.",
        headline=_headline(changes, selection),
        columns=[
            Column("version", "Version", Unit.VERSION),
            Column("replaced", "Replaced", Unit.TEXT),
            Column("at", "Released", Unit.MOMENT),
            Column("basis", "Basis", Unit.TEXT),
            Column("finding", "Finding", Unit.TEXT),
            Column("before", "Success before", Unit.SHARE),
            Column("after", "Success after", Unit.SHARE),
            Column("difference", "Difference", Unit.DIFFERENCE),
            *interval_columns(Unit.DIFFERENCE),
            Column("outcomes_before", "Outcomes before"),
            Column("outcomes_after", "Outcomes after"),
            Column("subjects_before", "Subjects before"),
            Column("subjects_after", "Subjects after"),
        ],
        rows=[_row(release, change, selection, widest) for release, change in changes.items()],
        plot=Plot(Shape.TABLE, ()),
    )


def measure(selection: Selection) -> dict[Release, Change]:
    """The change that came with each of the latest releases that were live on these days, newest first."""
    releases = _releases(selection)
    observed = [release for release in releases if not release.by_canary]
    changes = dict(zip(observed, observe(_subjects(observed, selection)), strict=True))
    return {release: changes.get(release) or _canary_change(release) for release in releases}


def _releases(selection: Selection) -> list[Release]:
    in_turn: dict[str, Any] = {"partition_by": F("skill"), "order_by": "sequence"}
    steps = (
        selection.steps()
        .filter(to_state=State.PUBLISHED, at__lt=selection.end)
        .exclude(action="version.unretire")
        .annotate(skill=Subquery(Version.objects.filter(id=OuterRef("object_id")).values("skill")))
        .annotate(replaced=Window(Lag("object_id"), **in_turn), ended_at=Window(Lead("at"), **in_turn))
        .filter(Q(ended_at=None) | Q(ended_at__gt=selection.start), replaced__isnull=False)
        # As when a version is reinstated after nothing was served.
        .exclude(replaced=F("object_id"))
        # Those that are still live come first, so that one skill's many releases hide no other's.
        .order_by(F("ended_at").desc(nulls_first=True), "-sequence")
    )
    chosen = steps.values_list("object_id", "replaced", "at", "action", "ended_at")[:MOST_RELEASES]
    rows = sorted(chosen, key=lambda row: row[2], reverse=True)
    related = selection.versions().select_related("skill", "canary__version", "canary__control")
    versions = related.in_bulk({version for row in rows for version in row[:2]})
    return [
        Release(versions[new], versions[old], at, action == "version.restore", ended_at)
        for new, old, at, action, ended_at in rows
    ]


def _subjects(releases: Sequence[Release], selection: Selection) -> Sequence[Subjects]:
    """Those of the latest outcomes before each release, and of the latest after it on these days, in one query."""
    if not releases:
        return []
    sides: list[tuple[Any, ...]] = [
        side
        for number, each in enumerate(releases)
        for side in (
            (number, False, each.replaced.id, each.at - BEFORE, each.at),
            (number, True, each.version.id, max(each.at, selection.start), each.ended_at or selection.end),
        )
    ]
    uses = selection.outcomes().filter(
        version=RawSQL("side.version", ()), at__gte=RawSQL("side.since", ()), at__lt=RawSQL("side.until", ())
    )
    outcomes, parameters = uses.order_by("-at", "-id").values_list(_SUBJECT, "success").query.sql_with_params()
    rows = ", ".join(["(%s, %s, %s::uuid, %s, %s)"] * len(sides))
    found = [Counter[tuple[int, int, int, int]]() for _ in releases]
    with connection.cursor() as cursor:
        statement = _COUNT_SUBJECTS.format(sides=rows, outcomes=outcomes, most=MOST_OUTCOMES)
        cursor.execute(statement, [*chain.from_iterable(sides), *parameters])
        for row in sorted(cursor):
            found[row[0]][row[1:5]] = row[5]
    return found


def _canary_change(release: Release) -> Change:
    """The monitor's own finding, so that this page and the canary's never disagree. Only a gain has an interval."""
    assert release.version.canary is not None
    reading = read_canary(release.version.canary)
    old, new = (Side(arm.subjects - arm.failures, arm.subjects, arm.subjects) for arm in (reading.control, reading.new))
    if gain := reading.gain:
        return Change(old, new, gain.estimate, (gain.low, gain.high))
    return Change(old, new, (new.rate or 0) - (old.rate or 0))


def _row(release: Release, change: Change, selection: Selection, widest: float) -> Row:
    low, high = change.interval or (None, None)
    estimate = {"difference": change.difference, "low": low, "high": high}
    return {
        "version": release.version,
        "replaced": release.replaced.label,
        "at": release.at.astimezone(selection.zone),
        "is_rollback": release.is_rollback,
        "basis": "Canary" if release.by_canary else "Observation",
        "finding": change.finding,
        "before": change.before.rate,
        "after": change.after.rate,
        **estimate,
        # From -1 to 1, on the one scale that all rows share.
        "drawn": {name: value / widest for name, value in estimate.items() if value is not None},
        "outcomes_before": change.before.outcomes,
        "outcomes_after": change.after.outcomes,
        "subjects_before": change.before.subjects,
        "subjects_after": change.after.subjects,
    }


def _headline(changes: dict[Release, Change], selection: Selection) -> Headline:
    """Of the releases still live on the last day, a fall comes before a rise, and then the newest."""
    live = [
        release
        for release in changes
        if not release.ended_at
        and (release.version.state == State.PUBLISHED or release.version.state_since >= selection.end)
    ]
    if not live:
        detail = "Publish a new version of a live skill, and have your agents report outcomes before and after."
        return Headline("No release to compare yet", detail=detail)
    release = min(live, key=lambda each: [*Finding].index(changes[each].finding))
    change, others = changes[release], Counter(changes[each].finding for each in live if each != release)
    detail = _evidence(release, change)
    if others:
        tally = ", ".join(f"{others[finding]} {_OF_OTHERS[finding]}" for finding in Finding if others[finding])
        detail += f" Other skills: {tally}."
    where = "" if selection.skill else f" in {release.version.skill}"
    return Headline(_sentence(change, where, release.name), change.finding.tone, detail)


def _sentence(change: Change, where: str, name: str) -> str:
    if change.difference is None:
        return "Too few outcomes to tell"
    if change.interval is None:
        return f"No clear change{where} since {name}"
    if change.finding == Finding.UNCLEAR:
        low, high = (f"{points(bound)}".replace("-", "−") for bound in change.interval)
        return f"No clear change{where} since {name} (95% interval {low} to {high} points)"
    size, way = abs(points(change.difference)), "up" if change.finding == Finding.BETTER else "down"
    least, most = sorted(abs(points(bound)) for bound in change.interval)
    return f"Success{where} is {way} {size} point{pluralize(size)} since {name} (95% interval {least} to {most})"


def _evidence(release: Release, change: Change) -> str:
    old, new, before, after = release.replaced.label, release.version.label, change.before, change.after
    if change.difference is None:
        return (
            f"It takes outcomes from {LEAST_SUBJECTS} subjects on each side of a release. "
            f"{release.version.skill} has {before.subjects:,} on {old} and {after.subjects:,} on {new}."
        )
    rates = f"{after.rate:.0%} of {after.outcomes:,} outcomes on {new} succeeded, against {before.rate:.0%} of "
    basis = "A canary measured it." if release.by_canary else "This is an observation: no canary measured it."
    return f"{rates}{before.outcomes:,} on {old}. {basis}"
