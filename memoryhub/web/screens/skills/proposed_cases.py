"""Have a skill's cases written, and accept or drop the proposed ones."""

from functools import partial
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from memoryhub.accounts.access import Right
from memoryhub.evals.cases import suites
from memoryhub.evolution.case_writing import requesting
from memoryhub.evolution.case_writing.screening import WHY
from memoryhub.evolution.case_writing.sources import known_purpose
from memoryhub.llm.endpoints import project_endpoints
from memoryhub.web.forms import TextArea, set_choices
from memoryhub.web.pages import ProjectRequest, action_page, bind, go, link, project_page
from skills.evaluations.accepting import decide_on_cases
from skills.models import Skill

MOST_SHOWN = 200


class BudgetForm(forms.Form):
    token_budget = forms.IntegerField(
        initial=requesting.TOKEN_BUDGET,
        min_value=requesting.LEAST_TOKENS,
        max_value=requesting.MOST_TOKENS,
        help_text="For writing the cases and trying them, together.",
    )


class WritingForm(BudgetForm):
    endpoint = forms.ChoiceField(
        label="Written by", required=False, help_text="Choose your strongest model. A small one writes few good cases."
    )
    purpose = TextArea(
        rows=3,
        required=False,
        max_length=requesting.PURPOSE_CHARACTERS,
        label="What the skill is for",
        help_text="Holdout cases are written from this and from held-aside runs. Do not copy it from a draft.",
    )
    field_order = ["purpose", "endpoint"]


@project_page
def write(request: ProjectRequest, skill: Skill) -> HttpResponse:
    request.actor.require(Right.REVIEW)
    endpoints = project_endpoints(request.actor.project).order_by("is_builtin", "-is_chosen", "created_at")
    usual = next((each.name for each in endpoints if not each.is_builtin), "")
    form = bind(WritingForm, request, initial={"endpoint": usual, "purpose": known_purpose(skill)})
    models = [(each.name, f"{each} ({each.model})") for each in endpoints]
    set_choices(form.fields["endpoint"], [*models, ("", "No model: only from runs, and the starter attacks")])
    return action_page(
        request,
        form,
        partial(requesting.start, skill),
        back=link(request.actor.project, "proposed-cases", skill),
        title=f"Write the cases of {skill}",
        intro="It proposes tasks with checks, requests that should and should not load the skill, and attacks. Real "
        "runs come first. No case counts until a reviewer accepts it.",
        button="Write the cases",
    )


@project_page
def resume(request: ProjectRequest, skill: Skill) -> HttpResponse:
    writing = requesting.writing_of(skill, request.actor)
    form = bind(BudgetForm, request, initial={"token_budget": writing.token_budget} if writing else {})
    back, title = link(request.actor.project, "proposed-cases", skill), f"Go on writing the cases of {skill}"
    intro = writing and f"It has used {requesting.tokens_used(writing):,} tokens."
    act = partial(requesting.resume, skill)
    return action_page(request, form, act, back=back, title=title, intro=intro, button="Resume")


@require_POST
@project_page
def stop(request: ProjectRequest, skill: Skill) -> HttpResponse:
    requesting.stop(skill, actor=request.actor)
    return go(request, "proposed-cases", skill)


@project_page
def progress(request: ProjectRequest, skill: Skill) -> HttpResponse:
    context = _progress(request, skill)
    if context["writing"] and context["writing"].is_active:
        return render(request, "cases/proposed.html#progress", context)
    return HttpResponseClientRefresh()


@project_page
def index(request: ProjectRequest, skill: Skill) -> HttpResponse:
    proposed = suites.proposed_cases(skill.suite, request.actor)
    if request.method != "POST":
        context = {"cases": proposed[:MOST_SHOWN], "count": proposed.count(), **_progress(request, skill)}
        return render(request, "cases/proposed.html", context)
    marks = {each: request.POST.get(str(each)) for each in proposed.values_list("id", flat=True)}
    accept, drop = ([each for each, mark in marks.items() if mark == wanted] for wanted in ("accept", "drop"))
    edited = next((each for each in marks if str(each) == request.POST.get("edit")), None)
    accept, drop = ([each for each in some if each != edited] for some in (accept, drop))
    decide_on_cases(skill, accept=accept, drop=drop, actor=request.actor)
    said = f"Cases accepted: {len(accept):,}. Dropped: {len(drop):,}." if accept or drop else ""
    return go(request, "case", skill, edited, say=said) if edited else go(request, "proposed-cases", skill, say=said)


def _progress(request: ProjectRequest, skill: Skill) -> dict[str, Any]:
    if (writing := requesting.writing_of(skill, request.actor)) is None:
        return {"skill": skill, "writing": None}
    return {
        "skill": skill,
        "writing": writing,
        "trials": requesting.trials_of(writing),
        "tokens": requesting.tokens_used(writing),
        "left_out": [(why, writing.left_out[fault]) for fault, why in WHY.items() if fault in writing.left_out],
    }
