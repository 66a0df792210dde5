"""A skill's Settings: rename it, retire it or bring it back, and delete it."""

from functools import partial
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from memoryhub.accounts.access import Right
from memoryhub.privacy import deleting
from memoryhub.web.forms import OptionalReasonForm, ReasonForm, set_choices
from memoryhub.web.pages import ProjectRequest, action_page, bind, deletion_page, form_page, go, link, project_page
from skills.models import Skill
from skills.releases import publishing
from skills.versions import renaming


class RenameForm(OptionalReasonForm):
    name = forms.CharField(label="New name", max_length=64, help_text="Lower-case letters, digits and hyphens.")
    field_order = ["name"]


class FreeNameForm(OptionalReasonForm):
    name = forms.ChoiceField(label="Former name")
    field_order = ["name"]


@project_page
def index(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    was_published = skill.versions.filter(first_published_at__isnull=False).exists()
    return render(request, "skills/settings.html", {"skill": skill, "was_published": was_published})


@project_page
def rename(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.REVIEW)

    def perform(**fields: Any) -> HttpResponse:
        renamed = renaming.rename(skill, actor=request.actor, **fields)
        return go(request, "skill", renamed, say=f"{skill} is now {renamed}. Agents can ask for either name.")

    return form_page(
        request,
        bind(RenameForm, request),
        perform,
        title=f"Rename {skill}",
        intro="Its versions, cases and metrics follow. Agents that ask for the old name still receive it.",
        button="Rename",
        back=link(request.actor.project, "skill-settings", skill),
    )


@project_page
def free_name(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.GOVERN)
    form = bind(FreeNameForm, request)
    set_choices(form.fields["name"], [(name, name) for name in skill.former_names])
    return action_page(
        request,
        form,
        partial(renaming.free_name, skill),
        title=f"Free a former name of {skill}",
        intro="Agents that still ask for that name will receive nothing, and another skill can have it.",
        button="Free the name",
        danger=True,
        say="The name is free.",
        back=link(request.actor.project, "skill-settings", skill),
    )


@project_page
def retire(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    return action_page(
        request,
        bind(ReasonForm, request),
        partial(publishing.retire, skill),
        title=f"Retire {skill}",
        intro="Agents receive no version of it from their next call. Its canary stops, and its waiting versions "
        "leave the queue. Its history stays, and you can bring it back.",
        button="Retire",
        danger=True,
        say=f"{skill} is retired.",
        back=link(request.actor.project, "skill", skill),
    )


@project_page
def bring_back(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    return action_page(
        request,
        bind(OptionalReasonForm, request),
        partial(publishing.bring_back, skill),
        title=f"Bring back {skill}",
        intro="The version that was live is served again, and its waiting versions return to the queue.",
        button="Bring it back",
        say=f"{skill} is back.",
        back=link(request.actor.project, "skill", skill),
    )


@project_page
def delete(request: ProjectRequest, skill: Skill) -> HttpResponse:
    return deletion_page(
        request,
        bind(OptionalReasonForm, request),
        partial(deleting.delete_skill, skill),
        what=skill,
        preview=deleting.preview_skill(skill, actor=request.actor),
        back=link(request.actor.project, "skill-settings", skill),
        then=link(request.actor.project, "skills"),
    )


skill_patterns = [
    path("settings/", index, name="skill-settings"),
    path("rename/", rename, name="rename"),
    path("free-name/", free_name, name="free-name"),
    path("retire/", retire, name="retire"),
    path("unretire/", bring_back, name="unretire"),
    path("delete/", delete, name="delete-skill"),
]
