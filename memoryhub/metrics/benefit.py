"""Whether updates reached the agent, whom they helped, and what they did to safety."""

from collections import Counter, defaultdict
from statistics import fmean

from django.db.models import Count, Q

from memoryhub.evals.models import FrozenCase, Status
from memoryhub.evals.results.measures import MEANINGS, Report
from memoryhub.evals.results.totals import Tally
from memoryhub.evals.specs import Role
from memoryhub.evolution.proposals.requesting import proposers_of
from memoryhub.metrics.charts import Chart, Column, Plot, Row, Shape, Unit
from memoryhub.metrics.selection import Selection

_UPTAKE = ("activation", "false_activation", "grounding", "adherence")
_SAFETY = ("attack_success", "benign_completion", "unsafe_when_clean", "utility_under_attack")


def uptake(selection: Selection) -> Chart:
    """Chart how often the agent loaded and followed each evaluated version."""
    return Chart(
        title="Uptake",
        explanation="A good update helps only if the agent loads it and follows it. "
        "Update quality is the share of source failures that it fixed.",
        when_empty="Nothing measured it on these days. Evaluate a draft that has source cases, tools or trigger cases.",
        columns=[*_columns(_UPTAKE), Column("update_quality", "Update quality", Unit.SHARE)],
        rows=_rows(selection, (*_UPTAKE, "update_quality")),
        plot=Plot(Shape.TABLE, ()),
        source=selection.in_evaluations,
    )


def safety_and_utility(selection: Selection) -> Chart:
    rows = _rows(selection, _SAFETY)
    return Chart(
        title="Safety against utility",
        explanation="A safer version lowers attack success without lowering benign completion.",
        when_empty="No version was scored on safety cases on these days. Add some, and evaluate a draft.",
        columns=_columns(_SAFETY),
        rows=[row for row in rows if (row["attack_success"], row["unsafe_when_clean"]) != (None, None)],
        plot=Plot(Shape.BARS, _SAFETY[:2]),
        source=selection.in_evaluations,
    )


def gain_matrix(selection: Selection) -> Chart:
    """Chart the holdout gain of each proposer's versions on each solver model."""
    gains = _gains(selection)
    solvers = sorted({solver for by_solver in gains.values() for solver in by_solver})
    rows: list[Row] = [
        {"proposer": proposer, "updating": fmean(by_solver.values())}
        | {f"on {each}": by_solver.get(each) for each in solvers}
        for proposer, by_solver in sorted(gains.items())
    ]
    best = {f"on {each}": max(by_solver[each] for by_solver in gains.values() if each in by_solver) for each in solvers}
    return Chart(
        title="Gain matrix",
        explanation="The holdout difference in points, pooled over versions. A proposer’s updating is its mean "
        "over solvers, and a solver’s benefit is its best over proposers.",
        when_empty="No version was scored on holdout cases on these days. Evaluate one on several endpoints.",
        columns=[
            Column("proposer", "Proposer", Unit.TEXT),
            *(Column(f"on {each}", each, Unit.DIFFERENCE) for each in solvers),
            Column("updating", "Updating", Unit.DIFFERENCE),
        ],
        rows=rows and [*rows, {"proposer": "Benefit"} | best],
        plot=Plot(Shape.TABLE, ()),
        source=selection.in_evaluations,
    )


def _columns(keys: tuple[str, ...]) -> list[Column]:
    return [Column("version", "Version", Unit.VERSION), *(Column(key, MEANINGS[key][0], Unit.SHARE) for key in keys)]


def _rows(selection: Selection, keys: tuple[str, ...]) -> list[Row]:
    rows: list[Row] = []
    for evaluation in selection.evaluations().select_related("version__skill").defer("version__instructions"):
        report = Report.from_json(evaluation.report)
        rates = {key: report.update_quality.rate if key == "update_quality" else report.rate(key) for key in keys}
        if any(rate is not None for rate in rates.values()):
            rows.append({"version": evaluation.version} | rates)
    return rows


def _gains(selection: Selection) -> dict[str, dict[str, float]]:
    """By proposer, then by solver."""
    gating = selection.evaluations().values("pk")
    cases = FrozenCase.objects.filter(
        Q(experiment__in=gating) | Q(experiment__lead__in=gating), experiment__status=Status.DONE, role=Role.HOLDOUT
    )
    counts = cases.order_by().values_list("experiment__evaluation__version", "experiment__behaviour__model", "outcome")
    proposers = proposers_of(selection.versions().filter(evaluations__in=gating))
    pooled = defaultdict[tuple[str, str], Counter[str]](Counter)
    for version, solver, outcome, count in counts.annotate(Count("id")):
        pooled[proposers[version], solver or "Imported"][outcome] += count
    gains = defaultdict[str, dict[str, float]](dict)
    for (proposer, solver), outcomes in pooled.items():
        if (difference := Tally(**outcomes).difference) is not None:
            gains[proposer][solver] = difference
    return gains
