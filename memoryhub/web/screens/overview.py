"""Overview, a project's home, and the search that every page offers."""

from datetime import timedelta

from django.http import HttpResponse
from django.utils import timezone

from memoryhub.http.search import search
from memoryhub.metrics.overview import overview
from memoryhub.web.forms import SearchForm
from memoryhub.web.pages import ProjectRequest, project_page, show_list

DEMO_LOADS_FOR = timedelta(minutes=30)


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    found = overview(request.actor)
    # The demo's script is still adding to its project.
    project = request.actor.project
    is_loading = project.is_demo and bool(found.first_steps) and timezone.now() < project.created_at + DEMO_LOADS_FOR
    is_changing = is_loading or any(item.progress for item in found.under_way)
    return show_list(request, "overview.html", {"overview": found, "is_changing": is_changing})


@project_page
def find(request: ProjectRequest) -> HttpResponse:
    form = SearchForm(request.GET)
    hits = search(form.cleaned_data["q"], actor=request.actor) if form.is_valid() else []
    return show_list(request, "search.html", {"form": form, "hits": hits})
