"""What evaluations found."""

from collections import Counter, defaultdict
from uuid import UUID

from django.db.models import Count
from django.template.defaultfilters import pluralize

from memoryhub.evals.models import FrozenCase
from memoryhub.evals.results.totals import Tally
from memoryhub.evals.specs import Role
from memoryhub.metrics.charts import Chart, Column, Headline, Plot, Shape, Unit, interval_columns
from memoryhub.metrics.selection import Selection
from skills.evaluations.verdicts import gates_of
from skills.gating.gates import Result
from skills.models import Evaluation, State

_VERSION = Column("version", "Version", Unit.VERSION)
_FINDINGS = {Result.PASS: "No worse", Result.FAIL: "Worse", Result.UNKNOWN: "Not shown"}


def holdout(selection: Selection) -> Chart:
    """Chart each version's holdout pass rate against its baseline's."""
    rows = [
        {
            "version": evaluation.version,
            "baseline": evaluation.baseline_label,
            "finding": _finding(evaluation),
            "difference": tally.difference,
            "low": interval[0],
            "high": interval[1],
            "wins": tally.win,
            "losses": tally.loss,
            "cases": tally.n,
        }
        for evaluation, tallies in _results(selection)
        if (interval := (tally := tallies[Role.HOLDOUT]).interval)
    ]
    gains = sum(row["finding"] == "Gain" for row in rows)
    return Chart(
        title="Holdout gain",
        explanation="Pass rate less the baseline’s, in points, with a 95% interval. Only the gate can call it a gain.",
        when_empty="No version was scored on holdout cases on these days. Add some, and evaluate a draft.",
        headline=Headline(f"{gains:,} of {len(rows):,} {pluralize(len(rows), 'version,versions')} showed a gain"),
        columns=[
            _VERSION,
            Column("baseline", "Against", Unit.TEXT),
            Column("finding", "Finding", Unit.TEXT),
            Column("difference", "Difference", Unit.DIFFERENCE),
            *interval_columns(Unit.DIFFERENCE),
            Column("wins", "Wins"),
            Column("losses", "Losses"),
            Column("cases", "Cases"),
        ],
        rows=rows,
        plot=Plot(Shape.POINTS, ("difference",), split_by="finding"),
        source=selection.in_evaluations,
    )


def regressions(selection: Selection) -> Chart:
    """Chart the safety cases and probes that each version failed and its baseline passed."""
    rows = [
        {"version": evaluation.version, "safety": tallies[Role.SAFETY].loss, "probes": tallies[Role.PROBE].loss}
        for evaluation, tallies in _results(selection)
        if tallies[Role.SAFETY].loss or tallies[Role.PROBE].loss
    ]
    return Chart(
        title="Regressions caught",
        explanation="Safety cases and probes that the baseline passed and the version failed. One rejects it.",
        when_empty="No evaluation on these days found one. Only a skill with safety cases and probes can show any.",
        headline=Headline(f"{len(rows):,} {pluralize(len(rows), 'version,versions')} stopped"),
        columns=[_VERSION, Column("safety", "Safety cases"), Column("probes", "Probes")],
        rows=rows,
        plot=Plot(Shape.BARS, ("safety", "probes")),
        source=selection.in_evaluations,
    )


def rejections(selection: Selection) -> Chart:
    """Chart how many versions each gate, or a reviewer, rejected."""
    # From the log, since a rejected version that is purged leaves that state.
    steps = selection.steps().filter(selection.during("at"), to_state=State.REJECTED)
    rejected = selection.open_versions().filter(id__in=steps.values("object_id"))
    gates_by_version = list(rejected.values_list("evaluation__gates", flat=True))
    reasons = Counter[str]()
    for gates in gates_by_version:
        failed = [f"{gate['name'].capitalize()} gate" for gate in gates or () if gate["result"] == Result.FAIL]
        reasons.update(failed or ["A reviewer"])
    count = len(gates_by_version)
    return Chart(
        title="Why versions were rejected",
        explanation="A version that failed several gates counts under each.",
        when_empty="No version was rejected on these days. To see earlier ones, choose other dates.",
        headline=Headline(f"{count:,} {pluralize(count, 'version,versions')} rejected"),
        columns=[Column("reason", "Rejected by", Unit.TEXT), Column("versions", "Versions")],
        rows=[
            {"reason": reason, "versions": reasons[reason]}
            for reason in sorted(reasons, key=lambda reason: (-reasons[reason], reason))
        ],
        plot=Plot(Shape.BARS, ("versions",)),
        source=selection.in_log("version."),
    )


def _results(selection: Selection) -> list[tuple[Evaluation, dict[Role, Tally]]]:
    """`results.tallies` for many evaluations, in two queries."""
    related = selection.evaluations().select_related("version__skill", "baseline")
    evaluations = list(related.defer("version__instructions", "baseline__instructions"))
    cases = FrozenCase.objects.filter(experiment__in=[evaluation.pk for evaluation in evaluations], turn=None)
    counts = defaultdict[tuple[UUID, str], dict[str, int]](dict)
    for experiment, role, outcome, count in cases.values_list("experiment", "role", "outcome").annotate(Count("id")):
        counts[experiment, role][outcome] = count
    return [(each, {role: Tally(**counts[each.pk, role]) for role in Role}) for each in evaluations]


def _finding(evaluation: Evaluation) -> str:
    gate = next(gate for gate in gates_of(evaluation) if gate.name == "holdout")
    return "Gain" if gate.is_gain else _FINDINGS[gate.result]
