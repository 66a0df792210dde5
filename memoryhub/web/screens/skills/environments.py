"""Environments: what each serves, side by side, and trying a candidate in one."""

from functools import partial
from typing import Any

from django import forms
from django.http import HttpResponse
from django.urls import path

from memoryhub.accounts.access import Actor, Right
from memoryhub.web.forms import OptionalReasonForm, SearchForm, VersionsField, set_choices
from memoryhub.web.pages import ProjectRequest, action_page, bind, confirm_page, link, paginate, project_page, show_list
from skills.models import PASSED, Skill
from skills.releases import environments
from skills.versions import browsing


class NameForm(forms.Form):
    name = forms.CharField(max_length=64, initial="staging")


class ServeForm(OptionalReasonForm):
    versions = VersionsField(help_text="Those that have failed no gate. The rest of a release comes with its part.")
    field_order = ["versions"]

    def __init__(self, *args: Any, actor: Actor, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        passed = browsing.project_versions(actor).filter(state__in=PASSED, skill__is_retired=False)
        set_choices(self.fields["versions"], passed.order_by("skill__name", "-number"))


class ResetForm(OptionalReasonForm):
    skills = forms.ModelMultipleChoiceField(Skill.objects.none(), widget=forms.CheckboxSelectMultiple)
    field_order = ["skills"]


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    _production, *others = environments.project_environments(request.actor)
    text = request.GET.get("q", "").strip().lower()
    rows = [row for row in environments.side_by_side(others, actor=request.actor) if text in row.skill.name]
    context = {"others": others, "filters": SearchForm(request.GET), "page": paginate(request, rows)}
    return show_list(request, "harness/environments.html", context | {"differing": sum(row.differs for row in rows)})


@project_page
def add(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.GOVERN)
    return action_page(
        request,
        bind(NameForm, request),
        environments.add_environment,
        title="Add an environment",
        intro="It serves what production does until you choose otherwise. Its agents need tokens that belong to it.",
        button="Add",
        back=link(request.actor.project, "environments"),
    )


@project_page
def serve(request: ProjectRequest, environment: str) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    return action_page(
        request,
        bind(ServeForm, request, actor=request.actor),
        partial(environments.serve, environments.find_environment(environment, actor=request.actor)),
        title=f"Serve in {environment}",
        intro="Its agents receive these from their next call. Nothing that they report counts in production.",
        button="Serve",
        back=link(request.actor.project, "environments"),
    )


@project_page
def reset(request: ProjectRequest, environment: str) -> HttpResponse:
    request.actor.require(Right.AUTHOR)
    found = environments.find_environment(environment, actor=request.actor)
    skills = request.actor.project.skills.filter(versions__in=environments.staged_in(found))
    form = bind(ResetForm, request, initial={"skills": skills})
    set_choices(form.fields["skills"], skills)
    return action_page(
        request,
        form,
        partial(environments.reset, found),
        title=f"Reset {environment}",
        intro="It serves production’s version of these again.",
        button="Reset",
        back=link(request.actor.project, "environments"),
    )


@project_page
def remove(request: ProjectRequest, environment: str) -> HttpResponse:
    request.actor.require(Right.GOVERN)
    return confirm_page(
        request,
        partial(environments.remove_environment, environments.find_environment(environment, actor=request.actor)),
        title=f"Remove {environment}",
        intro="Its tokens must have been revoked. Its runs stay until they expire.",
        button="Remove",
        back="environments",
    )


urlpatterns = [
    path("harness/environments/", index, name="environments"),
    path("harness/new-environment/", add, name="add-environment"),
    path("harness/environments/<str:environment>/serve/", serve, name="serve"),
    path("harness/environments/<str:environment>/reset/", reset, name="reset-environment"),
    path("harness/environments/<str:environment>/remove/", remove, name="remove-environment"),
]
