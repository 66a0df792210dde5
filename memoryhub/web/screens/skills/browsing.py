"""Skills: the list, one skill's page and its versions, and rolling back."""

from typing import Any

import django_filters
from django import forms
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from memoryhub.accounts.access import Right
from memoryhub.evals.cases.suites import count_by_role
from memoryhub.web.forms import ReasonForm, set_choices
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, link, list_page, paginate, project_page, show_list
from reviews import adoption, audit_log
from reviews.blinding import Reader
from reviews.queue import queue
from skills.gating.arms import Production
from skills.gating.staleness import why_stale
from skills.models import KIND_CHOICES, ON_ITS_WAY, Skill, State, Version
from skills.production import uses
from skills.releases import publishing
from skills.versions import browsing
from skills.versions.lifecycle import in_effect

RECENT_EVENTS = 16


class SkillFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", field_name="name", lookup_expr="icontains")
    kind = django_filters.ChoiceFilter(label="Kind", choices=KIND_CHOICES, empty_label="Any")
    serving = django_filters.ChoiceFilter(
        label="Serving",
        choices=[("live", "A live version"), ("nothing", "Nothing"), ("retired", "Retired")],
        empty_label="Any",
        method="serves",
    )

    def serves(self, skills: QuerySet[Skill], _name: str, choice: str) -> QuerySet[Skill]:
        is_live = Exists(Version.objects.filter(skill=OuterRef("id"), state=State.PUBLISHED))
        return skills.filter({"live": is_live, "nothing": ~is_live, "retired": Q(is_retired=True)}[choice])


class VersionFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Submitted by", field_name="submitted_by__username", lookup_expr="icontains")
    state = django_filters.ChoiceFilter(label="State", choices=State.choices, empty_label="Any")


class RollbackForm(ReasonForm):
    to = forms.TypedChoiceField(label="Go back to", coerce=int)
    expected_live = forms.IntegerField(widget=forms.HiddenInput)
    field_order = ["to"]

    def __init__(self, *args: Any, skill: Skill, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial = {"expected_live": live.number if (live := in_effect(skill)) else None}
        set_choices(self.fields["to"], [(version.number, version.label) for version in publishing.fallbacks(skill)])


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    skills = browsing.project_skills(request.actor).annotate(
        version_count=Count("versions"),
        open_count=Count("versions", filter=Q(versions__state__in=ON_ITS_WAY, is_retired=False)),
    )
    filters = SkillFilter(request.GET, skills.order_by("name"))
    return list_page(request, "skills/index.html", filters, any_adoptable=adoption.adoptable(request.actor).exists())


@project_page
def detail(request: ProjectRequest, skill: Skill) -> HttpResponse:
    """What is live, what it says, how it fares, and what is on its way."""
    actor, live = request.actor, skill.live
    context = {
        "skill": skill,
        "newest": skill.versions.filter(is_purged=False, is_removal=False).defer("instructions").first(),
        "paths": live and live.files.values_list("path", flat=True),
        "fallback": publishing.fallbacks(skill).first(),
        "health": live and uses.health_of(live),
        "in_flight": queue(actor, Q(skill=skill)),
        "case_counts": count_by_role(skill.suite),
        "events": map(audit_log.event, audit_log.timeline(Reader(actor), skill)[:RECENT_EVENTS]),
        "resolve_url": request.build_absolute_uri(link(actor.project, "api-skills-resolve", skill)),
    }
    return render(request, "skills/detail.html", context)


@project_page
def versions(request: ProjectRequest, skill: Skill) -> HttpResponse:
    filters = VersionFilter(request.GET, browsing.skill_versions(skill))
    page, production = paginate(request, filters.qs), Production(request.actor.project)
    rows = [(version, why_stale(version, production)) for version in page]
    return show_list(
        request, "skills/versions.html", {"skill": skill, "filters": filters.form, "page": page, "rows": rows}
    )


@project_page
def timeline(request: ProjectRequest, skill: Skill) -> HttpResponse:
    filters = audit_log.EntryFilter(request.GET, audit_log.timeline(Reader(request.actor), skill))
    page = paginate(request, filters.qs)
    context = {"skill": skill, "filters": filters.form, "page": page, "events": map(audit_log.event, page)}
    return show_list(request, "skills/timeline.html", context)


@project_page
def roll_back(request: ProjectRequest, skill: Skill) -> HttpResponse:
    """Confirm a rollback, which quarantines the live version and serves an earlier one."""
    request.actor.require(Right.REVIEW)

    def perform(**fields: Any) -> HttpResponse:
        live = publishing.roll_back(skill, actor=request.actor, **fields)
        return go(
            request, "skill", skill, say=f"Rolled back. Agents now receive {'none' if live.is_removal else live.label}."
        )

    release = skill.live and skill.live.release
    quarantined = f"The live version, with the rest of {release}," if release else "The live version"
    return form_page(
        request,
        bind(RollbackForm, request, skill=skill),
        perform,
        title=f"Roll back {skill.live or skill}",
        intro=f"{quarantined} is quarantined. Agents receive the earlier one from their next call.",
        button="Roll back",
        danger=True,
        back=link(request.actor.project, "skill", skill),
    )
