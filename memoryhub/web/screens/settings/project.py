"""Settings: solo mode, the time zone, the gate policy, and starting or deleting a project."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from memoryhub.accounts import projects
from memoryhub.accounts.access import Right
from memoryhub.accounts.models import Project
from memoryhub.privacy import deleting
from memoryhub.web.forms import OptionalReasonForm, solver_choices
from memoryhub.web.pages import ProjectRequest, action_page, bind, deletion_page, form_page, go, link, project_page
from skills.gating import policy as policies
from skills.models import Policy, policy_of


class ModeForm(OptionalReasonForm):
    enabled = forms.BooleanField(required=False, widget=forms.HiddenInput)


class PolicyForm(forms.ModelForm):
    reason = OptionalReasonForm.base_fields["reason"]

    class Meta:
        model = Policy
        fields = policies.SETTINGS
        widgets = {"endpoint": forms.Select}


class ProjectForm(forms.ModelForm):
    class Meta:
        model = Project
        fields = ["name", "slug"]


class TimeZoneForm(forms.Form):
    time_zone = forms.ChoiceField(choices=lambda: [(name, name) for name in projects.time_zones()])


class DeleteForm(OptionalReasonForm):
    confirm = forms.CharField()
    field_order = ["confirm"]


@project_page
def general(request: ProjectRequest) -> HttpResponse:
    """Turn solo mode on or off."""

    def perform(enabled: bool, reason: str) -> HttpResponse:
        projects.set_solo_mode(enabled, actor=request.actor, reason=reason)
        return go(request, "settings", say=f"Solo mode is {'on' if enabled else 'off'}.")

    form = bind(ModeForm, request, initial={"enabled": not request.actor.project.solo_mode})
    return form_page(request, form, perform, template="settings/general.html")


@project_page
def time_zone(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.GOVERN)
    project = request.actor.project
    return action_page(
        request,
        bind(TimeZoneForm, request, initial={"time_zone": project.time_zone}),
        projects.set_time_zone,
        title="Time zone",
        intro="Days in charts and filters begin in this zone. Everyone sees times of day in their browser’s own.",
        button="Save",
        say="Time zone saved.",
        back=link(project, "settings"),
    )


@project_page
def policy(request: ProjectRequest) -> HttpResponse:
    project = request.actor.project
    form = bind(PolicyForm, request, instance=policy_of(project))
    form.fields["endpoint"].widget.choices = [("", "Any"), *solver_choices(project)]

    def perform(reason: str, **values: Any) -> HttpResponse:
        policies.change_policy(values, actor=request.actor, reason=reason)
        return go(request, "policy", say="Policy saved.")

    return form_page(request, form, perform, template="settings/policy.html")


@project_page
def create(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.GOVERN)

    def perform(slug: str, name: str) -> HttpResponse:
        return redirect("overview", projects.create_project(slug, name, actor=request.actor).slug)

    return form_page(
        request,
        bind(ProjectForm, request),
        perform,
        title="New project",
        intro="A project has its own skills, members, endpoints and policy. You will be its admin.",
        button="Create project",
        back=link(request.actor.project, "overview"),
    )


@project_page
def delete(request: ProjectRequest) -> HttpResponse:
    project = request.actor.project
    form = bind(DeleteForm, request)
    form.fields["confirm"].label = f"Type “{project.slug}” to confirm"
    return deletion_page(
        request,
        form,
        deleting.delete_project,
        what=f"the project {project}",
        preview=deleting.preview_project(actor=request.actor),
        back=link(project, "settings"),
        then="home",
    )
