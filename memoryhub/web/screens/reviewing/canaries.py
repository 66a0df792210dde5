"""Canary: start it, change its share, and see what it has shown."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render

from memoryhub.http.downloads import download
from memoryhub.metrics.traffic import failure_rates
from memoryhub.web.forms import OptionalReasonForm
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, link, project_page
from memoryhub.web.screens.metrics import Panel
from skills import canary_monitor
from skills.models import State, Version
from skills.releases import canaries, canary_report
from skills.versions import lifecycle
from skills.versions.lifecycle import Action


class ShareForm(OptionalReasonForm):
    percent = forms.IntegerField(label="Share of subjects (%)", min_value=1, max_value=canaries.MOST_PERCENT)
    days = forms.IntegerField(
        label="Days until it stops by itself",
        required=False,
        min_value=1,
        max_value=canaries.MOST_DAYS,
        help_text=f"Left empty, a new canary gets {canaries.DEFAULT_DAYS}, and a running one keeps its end.",
    )
    field_order = ["percent", "days"]


@project_page
def detail(request: ProjectRequest, version: Version) -> HttpResponseBase:
    reading = canary_report.read_canary(canary_report.last_canary(version))
    chart = failure_rates(reading.canary)
    if request.GET.get("format") == "csv":
        return download(f"{version.skill}-{version.label}-canary.csv", chart.csv())
    context = {
        "version": version,
        "reading": reading,
        "canary": reading.canary,
        "threshold": canary_monitor.THRESHOLD,
        "panel": Panel("arms", chart, "?format=csv"),
    }
    return render(request, "canaries/detail.html", context)


@project_page
def set_share(request: ProjectRequest, version: Version) -> HttpResponse:
    lifecycle.check(version, Action.CANARY, request.actor)
    running = version.canary if version.state == State.CANARY else None

    def perform(**fields: Any) -> HttpResponse:
        canaries.start(version, actor=request.actor, **fields)
        return go(
            request, "canary", version, say=f"{fields['percent']}% of subjects now receive {version.whole.label}."
        )

    return form_page(
        request,
        bind(ShareForm, request, initial={"percent": running.percent if running else 10}),
        perform,
        title=f"Change the share of {version.whole}" if running else f"Start a canary of {version.whole}",
        intro="Agents must name a subject when they resolve, and report outcomes. Harm quarantines it at once.",
        button="Change the share" if running else "Start the canary",
        back=link(request.actor.project, "version", version),
    )
