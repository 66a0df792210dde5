"""The harness: what is live and what it costs, importing a repository, and suggestions."""

from uuid import UUID

import django_filters
from django.db.models import Case, When
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from memoryhub.accounts.access import Right
from memoryhub.bundles.repositories import read_repository
from memoryhub.bundles.starters import PURPOSES
from memoryhub.harness.kinds import ENFORCED, Kind
from memoryhub.web.forms import OptionalReasonForm
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, link, paginate, project_page, show_list
from memoryhub.web.screens.skills.importing import RepositoryForm, import_page
from reviews import releasing, version_files
from skills.models import KIND_CHOICES, TRIGGER_CHOICES, Fate, State, Version
from skills.serving import harness
from skills.versions import suggestions


class ComponentFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", field_name="skill__name", lookup_expr="icontains")
    kind = django_filters.ChoiceFilter(label="Kind", field_name="skill__kind", choices=KIND_CHOICES, empty_label="Any")
    trigger = django_filters.ChoiceFilter(label="Trigger", choices=TRIGGER_CHOICES, empty_label="Any")


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    actor = request.actor
    summary = harness.summarise(actor)
    # Plain skills come last, since there may be thousands.
    is_skill = Case(When(skill__kind=Kind.SKILL, then=1), default=0)
    live = harness.live_versions(actor.project).order_by(is_skill, "skill__kind", "skill__name")
    filters = ComponentFilter(request.GET, live)
    page = paginate(request, filters.qs)
    in_canary = Version.objects.filter(skill__project=actor.project, state=State.CANARY).select_related("skill")
    canaries = {version.skill_id: version for version in in_canary}
    context = {
        "summary": summary,
        "filters": filters.form,
        "page": page,
        "rows": [(version, harness.cost_of(version), canaries.get(version.skill_id)) for version in page],
        "enforced": ENFORCED,
        "missing": [(kind, label, PURPOSES[Kind(kind)]) for kind, label in KIND_CHOICES if kind in summary.missing],
        "suggestions": suggestions.project_suggestions(actor).filter(status=Fate.OPEN),
    }
    return show_list(request, "harness/index.html", context)


@project_page
def import_repository(request: ProjectRequest) -> HttpResponse:
    return import_page(
        request,
        RepositoryForm,
        lambda files: read_repository(*files[0]),
        title="Import a repository",
        intro="Its AGENTS.md and CLAUDE.md files, rules, subagents and skill folders become drafts. "
        "Nothing else of it is kept. Import it again to pick up changes.",
        button="Import",
        back=link(request.actor.project, "harness"),
    )


@project_page
def suggestion(request: ProjectRequest, suggestion_id: UUID) -> HttpResponse:
    found = suggestions.find_suggestion(suggestion_id, actor=request.actor)
    context = {
        "suggestion": found,
        "companions": suggestions.companions_of(found),
        "runs": suggestions.supporting_runs(found, actor=request.actor),
        "changes": version_files.suggested_changes(found, actor=request.actor) if found.status == Fate.OPEN else None,
    }
    return render(request, "harness/suggestion.html", context)


@require_POST
@project_page
def adopt(request: ProjectRequest, suggestion_id: UUID) -> HttpResponse:
    version = releasing.adopt_suggestion(
        suggestions.find_suggestion(suggestion_id, actor=request.actor), actor=request.actor
    )
    return go(request, "version", version, say=f"{version.whole} is your draft now.")


@project_page
def dismiss(request: ProjectRequest, suggestion_id: UUID) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    found = suggestions.find_suggestion(suggestion_id, actor=request.actor)

    def perform(reason: str) -> HttpResponse:
        suggestions.dismiss(found, actor=request.actor, reason=reason)
        return go(request, "harness", say="Suggestion dismissed.")

    return form_page(
        request,
        bind(OptionalReasonForm, request),
        perform,
        title=f"Dismiss the {found}",
        intro="Its text is deleted, and the same text cannot be suggested again.",
        button="Dismiss",
        danger=True,
        back=link(request.actor.project, "suggestion", found.id),
    )


urlpatterns = [
    path("harness/", index, name="harness"),
    path("harness/import/", import_repository, name="import-repository"),
    path("harness/suggestions/<uuid:suggestion_id>/", suggestion, name="suggestion"),
    path("harness/suggestions/<uuid:suggestion_id>/adopt/", adopt, name="adopt-suggestion"),
    path("harness/suggestions/<uuid:suggestion_id>/dismiss/", dismiss, name="dismiss-suggestion"),
]
