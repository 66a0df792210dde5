"""Every chart of a project or a skill, by name, in the order of the page."""

from collections.abc import Callable, Mapping

from memoryhub.lib.errors import NotFound
from memoryhub.metrics import benefit, evaluations, releases, review_flow, traffic
from memoryhub.metrics.charts import Chart
from memoryhub.metrics.selection import Selection

CHARTS: Mapping[str, Callable[[Selection], Chart]] = {
    "releases": releases.before_and_after,
    "needs-work": traffic.needs_work,
    "success": traffic.success,
    "holdout": evaluations.holdout,
    "regressions": evaluations.regressions,
    "safety-utility": benefit.safety_and_utility,
    "rejections": evaluations.rejections,
    "uptake": benefit.uptake,
    "gain-matrix": benefit.gain_matrix,
    "funnel": review_flow.funnel,
    "queue-age": review_flow.queue_age,
    "decision-time": review_flow.decision_time,
    "rollbacks": review_flow.rollbacks,
    "tokens": traffic.tokens,
    "cost": traffic.cost,
    "latency": traffic.latency,
}


def every_chart(selection: Selection) -> dict[str, Chart]:
    return {name: measure(selection) for name, measure in CHARTS.items()}


def find_chart(name: str, selection: Selection) -> Chart:
    """Compute the chart of this name for the selection. Raises `NotFound` for an unknown name."""
    if name not in CHARTS:
        raise NotFound(f"There is no chart “{name}”. The charts are: {', '.join(CHARTS)}.")
    return CHARTS[name](selection)
