"""Playground: edit a draft beside the live version, and see both answer."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_POST

from memoryhub.accounts.access import Right
from memoryhub.bundles.bundle import SKILL_MD, text_of_file
from memoryhub.evals.cases.suites import visible_cases
from memoryhub.evals.specs import Role
from memoryhub.evolution import playground
from memoryhub.lib.errors import Conflict
from memoryhub.web.forms import TextArea, set_choices, solver_choices
from memoryhub.web.pages import ProjectRequest, bind, form_page, go, project_page
from reviews import version_files
from skills.evaluations.starting import usual_endpoint
from skills.models import Exchange, Skill, Version
from skills.versions import browsing, submissions

CASES_OFFERED = 50


class PlaygroundForm(forms.Form):
    text = TextArea(rows=16, code=True, strip=False, label="Your edit")
    message = TextArea(rows=1, required=False, label="Message")
    cases = forms.MultipleChoiceField(label="Train cases", required=False, widget=forms.CheckboxSelectMultiple)
    endpoint_name = forms.ChoiceField(label="Endpoint")


@project_page
def index(request: ProjectRequest, skill: Skill, exchange_id: UUID | None = None) -> HttpResponse:
    """The editor, and beneath it the answers of an exchange, for which htmx asks until they are all there."""
    actor = request.actor
    actor.require(Right.AUTHOR)
    exchange = playground.find_exchange(exchange_id, skill, actor=actor) if exchange_id else None
    context = {"skill": skill, "exchange": exchange, "answers": exchange and playground.answers(exchange)}
    if request.htmx:
        return render(request, "skills/playground.html#answers", context)
    base = exchange.base if exchange else _base(skill, request.GET.get("from", ""))
    form = bind(PlaygroundForm, request, initial=_asked(exchange) if exchange else _first_values(base, request))
    train = visible_cases(skill.suite, actor).filter(role=Role.TRAIN).order_by("key")[:CASES_OFFERED]
    set_choices(form.fields["cases"], [(case.key, case.text[:120]) for case in train])
    set_choices(form.fields["endpoint_name"], solver_choices(actor.project))

    def perform(**fields: Any) -> HttpResponse:
        if "submit" in request.POST:
            draft = submissions.submit(
                submissions.edited(base, SKILL_MD, fields["text"]), actor=actor, name=skill.name, based_on=base
            )
            return go(request, "version", draft, say=f"Saved {draft} as a draft.")
        return go(request, "exchange", skill, playground.ask(base, actor=actor, **fields).id)

    return form_page(
        request,
        form,
        perform,
        template="skills/playground.html",
        base=base,
        changes=exchange and playground.changes(exchange),
        **context,
    )


@require_POST
@project_page
def keep(request: ProjectRequest, skill: Skill, exchange_id: UUID) -> HttpResponse:
    exchange = playground.find_exchange(exchange_id, skill, actor=request.actor)
    case = playground.keep_as_case(exchange, actor=request.actor)
    return go(
        request, "exchange", skill, exchange.id, say=f"Kept as the train case {case.key}. Add checks under Cases."
    )


def _base(skill: Skill, asked: str) -> Version:
    if asked.isdecimal():
        return browsing.find_version(skill, int(asked[:9]))
    if base := skill.live or skill.versions.filter(is_purged=False, is_removal=False).first():
        return base
    raise Conflict(f"Every version of {skill} was purged. Write or upload another.")


def _first_values(base: Version, request: ProjectRequest) -> dict[str, Any]:
    text = text_of_file(version_files.open_file(base, SKILL_MD, actor=request.actor))
    return {"text": text, "endpoint_name": usual_endpoint(request.actor.project)}


def _asked(exchange: Exchange) -> dict[str, Any]:
    inputs = dict(exchange.experiment.cases.values_list("key", "input"))
    message = inputs.pop(playground.TYPED, "")
    endpoint = exchange.experiment.endpoint_name
    return {"text": exchange.text, "message": message, "cases": list(inputs), "endpoint_name": endpoint}


skill_patterns = [
    path("playground/", index, name="playground"),
    path("playground/<uuid:exchange_id>/", index, name="exchange"),
    path("playground/<uuid:exchange_id>/keep/", keep, name="keep-exchange"),
]
