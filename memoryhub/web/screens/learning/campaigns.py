"""Plan a campaign, follow it, and send its winner to review."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from memoryhub.accounts.access import Right
from memoryhub.campaigns import browsing, reports, states, tasks
from memoryhub.campaigns.methods import RECIPES
from memoryhub.campaigns.models import Campaign, Method, Status
from memoryhub.campaigns.search import traces
from memoryhub.campaigns.stages import handover, planning
from memoryhub.harness.kinds import Kind
from memoryhub.lib.errors import Invalid
from memoryhub.llm.endpoints import default_endpoint, project_endpoints
from memoryhub.metrics.frontiers import frontier_charts
from memoryhub.web.forms import set_choices
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, list_page, paginate, project_page, show_list
from memoryhub.web.screens.metrics import Panel
from reviews.blinding import Reader
from skills.models import Skill
from skills.serving.harness import live_versions


class ChoiceForm(forms.Form):
    skill = forms.ModelChoiceField(
        Skill.objects.none(), to_field_name="name", empty_label="Choose a skill", help_text="Its train cases are run."
    )
    method = forms.ChoiceField(choices=Method)


class PlanForm(forms.Form):
    solver_name = forms.CharField(label="Solver", widget=forms.Select, help_text="It runs the cases.")
    proposer_name = forms.CharField(
        label="Proposer", required=False, widget=forms.Select, help_text="It is sent train cases and their trials."
    )
    learning_skill_name = forms.CharField(label="Learning skill", required=False, widget=forms.Select)

    def offer(self, skill: Skill, method: Method) -> None:
        """Fill in the choices, and keep only the fields that this method reads."""
        recipe, project = RECIPES[method], skill.project
        without = "An outside agent" if method == Method.META_HARNESS else "None: design by rule"
        learning = live_versions(project).filter(skill__kind=Kind.LEARNING_SKILL)
        self._choose("solver_name", project_endpoints(project, runners=True))
        self.fields["solver_name"].initial = default_endpoint(project).name
        self._choose("proposer_name", project_endpoints(project), "" if recipe.needs_proposer else without)
        self._choose("learning_skill_name", [each.skill for each in learning], "The built-in one")
        if recipe.needs_proposer is False:
            del self.fields["proposer_name"]
        if method != Method.MCE:
            del self.fields["learning_skill_name"]
        names = [name for name in planning.OPTIONS if name in (*planning.GENERAL_OPTIONS, *recipe.options)]
        self.fields |= forms.models.fields_for_model(Campaign, names)
        self.fields["token_budget"].required = False

    def _choose(self, field: str, named: Any, none: str = "") -> None:
        self.fields[field].widget.choices = [*([("", none)] if none else []), *((each.name,) * 2 for each in named)]


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = browsing.CampaignFilter(request.GET, browsing.visible_campaigns(request.actor))
    page = paginate(request, filters.qs)
    is_changing = any(campaign.status == Status.RUNNING for campaign in page)
    context = {"filters": filters.form, "page": page, "is_changing": is_changing}
    return show_list(request, "campaigns/index.html", context)


@project_page
def new(request: ProjectRequest) -> HttpResponse:
    """Plan a campaign: first choose the skill and the method, and then that method's settings."""
    request.actor.require(Right.AUTHOR)
    choice = ChoiceForm(request.GET if "method" in request.GET else None, initial=request.GET.dict())
    set_choices(choice.fields["skill"], request.actor.project.skills.all())
    if not choice.is_valid():
        return render(request, "campaigns/choose.html", {"form": choice, "recipes": RECIPES})
    skill, method = choice.cleaned_data["skill"], Method(choice.cleaned_data["method"])
    form = bind(PlanForm, request)
    form.offer(skill, method)

    def perform(**values: Any) -> HttpResponse:
        options = {name: values.pop(name) for name in planning.OPTIONS if name in values}
        return go(request, "campaign", planning.plan(skill, method, actor=request.actor, options=options, **values).id)

    context = {"skill": skill, "method": method, "recipe": RECIPES[method]}
    return form_page(request, form, perform, template="campaigns/plan.html", **context)


@project_page
def detail(request: ProjectRequest, campaign: UUID) -> HttpResponse:
    """Show a campaign. htmx polls for the progress, and reloads the page once there is more to show."""
    found, reader = browsing.find_campaign(campaign, actor=request.actor), Reader(request.actor)
    stamp = f"{found.status}-{found.attempts.count()}-{found.batches.filter(results__isnull=False).count()}"
    context: dict[str, Any] = {"campaign": found, "recipe": RECIPES[Method(found.method)], "stamp": stamp}
    if request.htmx and request.GET.get("seen") != stamp:
        return HttpResponseClientRefresh()
    if version := browsing.hidden_for(found, reader):
        return render(request, "campaigns/hidden.html", {"campaign": found, "version": version})
    context["progress"] = reports.progress(found)
    if request.htmx:
        return render(request, "campaigns/detail.html#progress", context)
    if not browsing.uses_hidden_selection_set(found, request.actor):
        report = context["report"] = reports.Report(found, reader)
        context["panels"] = [Panel(name, chart) for name, chart in frontier_charts(report).items()]
    return render(request, "campaigns/detail.html", context)


@project_page
@require_POST
def control(request: ProjectRequest, campaign: UUID) -> HttpResponse:
    """Start, pause, resume, conclude or cancel a campaign."""
    found = browsing.find_campaign(campaign, actor=request.actor)
    if (action := states.CONTROLS.get(request.POST.get("action", ""))) is None:
        raise Invalid(f"The action must be one of {', '.join(states.CONTROLS)}.")
    tasks.enqueue(action(found, actor=request.actor).id)
    return go(request, "campaign", campaign)


@project_page
@require_POST
def send(request: ProjectRequest, campaign: UUID) -> HttpResponse:
    sent = handover.send_to_review(browsing.find_campaign(campaign, actor=request.actor), actor=request.actor)
    if sent.version:
        return go(request, "version", sent.version, say="It is a draft now, and is being evaluated.")
    return go(request, "suggestion", sent.suggestion_id)


@project_page
def attempt(request: ProjectRequest, campaign: UUID, attempt: int) -> HttpResponse:
    found, reader = browsing.find_campaign(campaign, actor=request.actor), Reader(request.actor)
    shown = browsing.find_attempt(found, attempt, reader)
    context = {
        "campaign": found,
        "attempt": shown,
        "changes": browsing.changes_in(shown) if shown.changes else None,
        "batches": browsing.batches_of(found, reader).filter(attempt=shown),
        "exchanges": found.memos.filter(round=shown.round, request__isnull=False) if shown.parent else (),
    }
    return render(request, "campaigns/attempt.html", context)


@project_page
def batch(request: ProjectRequest, campaign: UUID, batch: UUID) -> HttpResponse:
    found = browsing.find_campaign(campaign, actor=request.actor)
    shown = browsing.find_batch(found, batch, Reader(request.actor))
    filters = browsing.TraceFilter(request.GET, traces.trials_of(shown))
    return list_page(request, "campaigns/batch.html", filters, campaign=found, batch=shown)
