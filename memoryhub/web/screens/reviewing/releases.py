"""Releases: list them, make one, and roll one back. Each is decided on the pages of its versions."""

from functools import partial
from typing import Any

import django_filters
from django import forms
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.http import require_safe

from memoryhub.accounts.access import Actor, Right
from memoryhub.web.forms import ReasonForm, VersionsField, remark, set_choices
from memoryhub.web.pages import ProjectRequest, action_page, bind, form_page, go, link, list_page, project_page
from reviews import releasing
from skills.models import Skill, State
from skills.releases import publishing
from skills.versions import browsing


class ReleaseFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(
        label="Skill", field_name="versions__skill__name", lookup_expr="icontains", distinct=True
    )


class ReleaseForm(forms.Form):
    versions = VersionsField(
        required=False,
        help_text="At most one of each skill. One that is closed is submitted again, and one under review starts anew.",
    )
    remove = forms.ModelMultipleChoiceField(
        Skill.objects.none(),
        label="Also remove",
        required=False,
        help_text="Agents no longer receive these once it is published.",
    )
    note = remark(required=False, help_text="Why these belong together. Reviewers read it after they vote.")

    def __init__(self, *args: Any, actor: Actor, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        set_choices(self.fields["versions"], releasing.releasable(actor))
        set_choices(self.fields["remove"], actor.project.skills.filter(versions__state=State.PUBLISHED))


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    releases = browsing.project_releases(request.actor).prefetch_related("versions__skill")
    return list_page(request, "harness/releases.html", ReleaseFilter(request.GET, releases))


@project_page
def create(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.EVALUATE)

    def perform(**fields: Any) -> HttpResponse:
        release = releasing.make_release(actor=request.actor, **fields)
        return go(request, "version", release.lead, say=f"{release} is a draft.")

    return form_page(
        request,
        bind(ReleaseForm, request, actor=request.actor),
        perform,
        title="New release",
        intro="Its versions get one evaluation, one review and one approval. Agents receive all of them, or none.",
        button="Make the release",
        back=link(request.actor.project, "releases"),
    )


@require_safe
@project_page
def detail(request: ProjectRequest, release: int) -> HttpResponse:
    return go(request, "version", browsing.find_release(release, actor=request.actor).lead)


@project_page
def roll_back(request: ProjectRequest, release: int) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    found = browsing.find_release(release, actor=request.actor)
    return action_page(
        request,
        bind(ReasonForm, request),
        partial(publishing.roll_back_release, found),
        title=f"Roll back {found}",
        intro="Its versions are quarantined. Each skill serves what it did before, unless a later version is live.",
        button="Roll back",
        danger=True,
        say=f"{found} is rolled back.",
        back=link(request.actor.project, "version", found.lead),
    )


urlpatterns = [
    path("harness/releases/", index, name="releases"),
    path("harness/releases/new/", create, name="new-release"),
    path("harness/releases/<int:release>/", detail, name="release"),
    path("harness/releases/<int:release>/rollback/", roll_back, name="rollback-release"),
]
