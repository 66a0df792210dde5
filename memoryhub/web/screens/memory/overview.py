"""A project's memory as a whole: its lists and queues, its health and its rules."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from memoryhub.accounts.access import Actor, Right
from memoryhub.http.filters import MemoryFilter, SubjectFilter
from memoryhub.llm.endpoints import project_endpoints
from memoryhub.memory import browsing, rules
from memoryhub.memory.curation import conflicts
from memoryhub.memory.models import Memory, Rules
from memoryhub.metrics.memory import health
from memoryhub.metrics.selection import Selection
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, paginate, project_page, show_list
from memoryhub.web.screens.metrics import Panel, source_address


class RulesForm(forms.ModelForm):
    class Meta:
        model = Rules
        fields = rules.SETTINGS

    def __init__(self, *args: Any, endpoints: list[str], **options: Any) -> None:
        super().__init__(*args, **options)
        for name, otherwise in (
            ("update_endpoint", "The built-in models"),
            ("extraction_endpoint", "Nothing: only when asked"),
        ):
            self.fields[name].widget = forms.Select(choices=[("", otherwise), *((each, each) for each in endpoints)])


@project_page
def subjects(request: ProjectRequest) -> HttpResponse:
    filters = SubjectFilter(request.GET, browsing.visible_subjects(request.actor), project=request.actor.project)
    page = paginate(request, filters.qs)
    # Counted for this page alone, which a project of any size can afford.
    rows = browsing.with_totals(filters.qs.filter(id__in=[subject.id for subject in page]))
    return show_list(request, "memory/subjects.html", {"filters": filters.form, "page": page, "subjects": rows})


@project_page
def entries(request: ProjectRequest, listing: Callable[[Actor], QuerySet[Memory]], when_empty: str) -> HttpResponse:
    filters = MemoryFilter(request.GET, listing(request.actor), project=request.actor.project)
    page = paginate(request, filters.qs)
    browsing.note_looks(page, actor=request.actor)
    return show_list(request, "memory/entries.html", {"filters": filters.form, "page": page, "when_empty": when_empty})


@project_page
def open_conflicts(request: ProjectRequest) -> HttpResponse:
    page = paginate(request, conflicts.open_conflicts(request.actor))
    browsing.note_looks([conflict.newer for conflict in page], actor=request.actor)
    return render(request, "memory/conflicts.html", {"page": page})


@project_page
def charts(request: ProjectRequest) -> HttpResponse:
    selection = Selection.of(request.actor)
    panels = [
        Panel(name, chart, source_address=source_address(chart, selection)) for name, chart in health(selection).items()
    ]
    return render(request, "memory/health.html", {"panels": panels, "days": selection.days})


@project_page
def settings(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.GOVERN)

    def perform(**values: Any) -> HttpResponse:
        rules.change_rules(values, actor=request.actor)
        return go(request, "memory-rules", say="Rules saved.")

    endpoints = [endpoint.name for endpoint in project_endpoints(request.actor.project)]
    form = bind(RulesForm, request, endpoints=endpoints, instance=rules.rules_of(request.actor.project_id))
    return form_page(request, form, perform, template="settings/memory.html")
