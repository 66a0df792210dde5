"""Metrics: whether a project or one skill is getting better, its charts under tabs, and each one's CSV."""

from dataclasses import dataclass, replace
from typing import Any

from django import forms
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import path
from django.utils.http import urlencode

from memoryhub.accounts.access import Right
from memoryhub.http.downloads import download
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.metrics.catalog import find_chart
from memoryhub.metrics.charts import Chart, Row, Source
from memoryhub.metrics.figures import figure
from memoryhub.metrics.selection import Selection
from memoryhub.web.pages import ProjectRequest, link, project_page, refusals_on
from skills.models import Skill
from skills.versions.browsing import find_skill

_DATE = forms.DateInput({"type": "date"})
# The charts of each tab.
TABS = {
    "summary": ("releases", "needs-work", "success"),
    "evaluations": ("holdout", "regressions", "rejections", "safety-utility", "uptake", "gain-matrix"),
    "review": ("funnel", "queue-age", "decision-time", "rollbacks"),
    "cost": ("tokens", "cost", "latency"),
}


class RangeForm(forms.Form):
    since = forms.DateField(label="From", required=False, widget=_DATE)
    until = forms.DateField(label="To", required=False, widget=_DATE)


@dataclass(frozen=True)
class Panel:
    """A chart with its links, as `metrics/_chart.html` shows it."""

    name: str
    chart: Chart
    csv_address: str = ""
    source_address: str = ""

    @property
    def figure(self) -> dict[str, Any]:
        return figure(self.chart)


@project_page
def index(request: ProjectRequest, skill: Skill | None = None) -> HttpResponse:
    request.actor.require(Right.INSPECT)
    if (tab := request.GET.get("tab") or "summary") not in TABS:
        raise NotFound(f"Metrics has no such tab. Its tabs are: {', '.join(TABS)}.")
    template, form = "metrics/skill.html" if skill else "metrics/project.html", RangeForm(request.GET)
    context: dict[str, Any] = {"skill": skill, "tabs": TABS, "current_tab": tab, "form": form}
    if form.is_valid():
        with refusals_on(form):
            selection = Selection.of(request.actor, skill, **form.cleaned_data)
            # One skill is no ranking.
            names = [name for name in TABS[tab] if not (skill and name == "needs-work")]
            context |= {
                "form": RangeForm(initial={"since": selection.since, "until": selection.until}),
                "panels": [_panel(name, selection) for name in names],
                "selection": selection,
                "is_blind": selection.versions().filter(id__in=selection.reader.hidden).exists(),
            }
            return render(request, template, context)
    return render(request, template, context, status=400)


@project_page
def export(request: ProjectRequest, chart: str) -> HttpResponseBase:
    form = RangeForm(request.GET)
    if not form.is_valid():
        raise Invalid("Give dates as YYYY-MM-DD.")
    skill = find_skill(name, actor=request.actor) if (name := request.GET.get("skill")) else None
    lines = find_chart(chart, Selection.of(request.actor, skill, **form.cleaned_data)).csv()
    return download(f"{skill or request.actor.project}-{chart}.csv", lines)


def _panel(name: str, selection: Selection) -> Panel:
    chart = find_chart(name, selection)
    chart = replace(chart, rows=[{**row, "address": _row_address(row, selection)} for row in chart.rows])
    export = Source("export-metric", {"skill": selection.skill, "since": selection.since, "until": selection.until})
    return Panel(name, chart, _address(selection, export, name), source_address(chart, selection))


def _row_address(row: Row, selection: Selection) -> str:
    """The address of a day's runs, or of a version. Empty for any other row, and for runs that are not to be read."""
    if "version" in row:
        return link(selection.reader.actor.project, "version", row["version"])
    if "day" in row and selection.reader.actor.can(Right.READ_CASES):
        return _address(selection, replace(selection, since=row["day"], until=row["day"]).in_runs)
    return ""


def source_address(chart: Chart, selection: Selection) -> str:
    """The address of the list that holds the rows behind a chart. Empty if there is none that the reader may see."""
    if (source := chart.source) is None or (source.page == "runs" and not selection.reader.actor.can(Right.READ_CASES)):
        return ""
    return _address(selection, source, *([selection.skill] if source.page == "timeline" else []))


def _address(selection: Selection, source: Source, *objects: object) -> str:
    query = urlencode({name: str(value) for name, value in source.filters.items() if value})
    return f"{link(selection.reader.actor.project, source.page, *objects)}?{query}".rstrip("?")


urlpatterns = [
    path("metrics/", index, name="metrics"),
    path("metrics/<str:chart>.csv", export, name="export-metric"),
    path("skills/<str:skill>/metrics/", index, name="skill-metrics"),
]
