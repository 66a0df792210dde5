"""What every screen shares: the actor, addresses, fragments for htmx, paging, and forms that keep what was typed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, cast
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Page, Paginator
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django_filters import FilterSet
from django_htmx.middleware import HtmxDetails

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, User
from memoryhub.audit.models import Channel
from memoryhub.http.middleware import refusal_response
from memoryhub.lib.errors import NotFound, Refusal
from memoryhub.memory.curation import pending_review
from memoryhub.notices.inbox import unread_count
from skills.models import Evaluation, Skill, Version
from skills.versions import browsing


def link(project: Project, name: str, *objects: object) -> str:
    """The address of the project's page of this name. A skill, version or evaluation fills in its own parts."""
    return reverse(name, args=[project.slug, *(part for thing in objects for part in _parts(thing))])


def _parts(thing: object) -> list[object]:
    match thing:
        case Skill():
            return [thing.name]
        case Version():
            return [thing.skill.name, thing.number]
        case Evaluation():
            return [thing.pk]
    return [thing]


PAGE_SIZE = 50
FormT = TypeVar("FormT", bound=forms.BaseForm)


class ProjectRequest(HttpRequest):
    actor: Actor
    htmx: HtmxDetails


def project_page(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Decorate a project's view: require a member, look up the skill, version or evaluation, and show refusals."""

    @wraps(view)
    def page(request: HttpRequest, project: str, **arguments: Any) -> HttpResponseBase:
        if not isinstance(request.user, User):
            if request.method == "POST":
                messages.error(request, "You were signed out, so nothing was saved. Sign in, then go back to the form.")
            return redirect_to_login(request.get_full_path())
        back = ""
        try:
            actor = cast(ProjectRequest, request).actor = Actor.of(request.user, project, Channel.WEB)
            arguments = _look_up(arguments, actor)
            back = next(
                (link(actor.project, name, arguments[name]) for name in ("version", "skill") if name in arguments), ""
            )
            with timezone.override(actor.project.zone):
                return view(request, **arguments)
        except Http404:
            return refusal_response(request, NotFound("That is no longer there."), back=back)
        except Refusal as refusal:
            return refusal_response(request, refusal, back=back)

    return page


def project_context(request: HttpRequest) -> dict[str, Any]:
    """What every template of a project can use: the project, the user's rights, and the menu's counts."""
    if (actor := getattr(request, "actor", None)) is None:
        return {}
    return {
        "project": actor.project,
        "role": actor.role,
        "can": {right.name.lower(): actor.can(right) for right in Right},
        "unread": partial(unread_count, actor),
        "memory_waiting": partial(pending_review.counts, actor),
        "my_projects": Project.objects.filter(memberships__user=actor.user),
    }


def show_list(request: ProjectRequest, template: str, context: Mapping[str, Any]) -> HttpResponse:
    """Render a list's page, or only its `results` fragment when htmx asks."""
    return render(request, f"{template}#results" if request.htmx else template, context)


def list_page(request: ProjectRequest, template: str, filters: FilterSet, **context: Any) -> HttpResponse:
    """Show one page of the rows that the filters let through, with the filters' form."""
    return show_list(request, template, {"filters": filters.form, "page": paginate(request, filters.qs), **context})


def preview_again(request: HttpRequest, form: forms.BaseForm) -> HttpResponse | None:
    """A redirect to a new preview, if one was asked for or the posted settings are not those in the query string."""
    chosen = {name: request.POST[name] for name in form.fields if name in request.POST}
    if "update" not in request.POST:
        if all(value == request.GET.get(name, "") for name, value in chosen.items()):
            return None
        messages.warning(request, "The settings changed, so nothing is imported yet. Check this preview first.")
    return HttpResponseRedirect(f"{request.path}?{urlencode(chosen)}")


def paginate(request: HttpRequest, rows: Any) -> Page:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def bind(form_class: type[FormT], request: HttpRequest, **options: Any) -> FormT:
    """Make a form, filled with the request's data if it is a POST."""
    if request.method == "POST":
        return form_class(request.POST, request.FILES, **options)
    return form_class(**options)


@contextmanager
def refusals_on(form: forms.BaseForm, field: str | None = None) -> Iterator[None]:
    """Show a refusal at a field, or else above the form, which keeps what was typed."""
    try:
        yield
    except Refusal as refusal:
        form.add_error(field, refusal.message)


def form_page(
    request: HttpRequest,
    form: forms.BaseForm,
    perform: Callable[..., HttpResponse],
    *,
    template: str = "form.html",
    **context: Any,
) -> HttpResponse:
    """Show a form, or call `perform` with its cleaned fields. `form.html` lists the context that it takes."""
    if form.is_valid():
        with refusals_on(form):
            return perform(**form.cleaned_data)
    return render(request, template, {"form": form, **context}, status=400 if form.is_bound else 200)


def action_page(
    request: ProjectRequest,
    form: forms.BaseForm,
    act: Callable[..., object],
    *,
    back: str,
    say: str = "",
    **context: Any,
) -> HttpResponse:
    """Show a form, or call `act` with its cleaned fields and the actor, and return to the address `back`."""

    def perform(**fields: Any) -> HttpResponse:
        act(**fields, actor=request.actor)
        return leave(request, back, say=say)

    return form_page(request, form, perform, back=back, **context)


def confirm_page(request: ProjectRequest, act: Callable[..., object], *, back: str, **context: Any) -> HttpResponse:
    """Ask before a step that cannot be undone, then call `act` with the actor and return to the page named `back`."""
    address = link(request.actor.project, back)
    return action_page(request, bind(forms.Form, request), act, danger=True, back=address, **context)


def deletion_page(
    request: ProjectRequest,
    form: forms.BaseForm,
    delete: Callable[..., None],
    *,
    what: object,
    then: str,
    **context: Any,
) -> HttpResponse:
    """Show the `preview` of a deletion. Once it is confirmed, call `delete` and go on to the address `then`."""

    def perform(**fields: Any) -> HttpResponse:
        delete(**fields, actor=request.actor)
        return leave(request, then, say=f"Deleted {what}.")

    words = {"title": f"Delete {what}", "button": "Delete for good", "danger": True}
    return form_page(request, form, perform, template="deletion.html", **words, **context)


def go(request: ProjectRequest, name: str, *objects: object, say: str = "") -> HttpResponse:
    """Redirect to a page of this project, with a word on what was just done."""
    return leave(request, link(request.actor.project, name, *objects), say=say)


def leave(request: HttpRequest, to: str, *parts: object, say: str) -> HttpResponse:
    """Redirect to any address or named route, with a word on what was just done."""
    if say:
        messages.success(request, say)
    return redirect(to, *parts)


def _look_up(arguments: dict[str, Any], actor: Actor) -> dict[str, Any]:
    if "skill" in arguments:
        arguments["skill"] = browsing.find_skill(arguments["skill"], actor=actor)
    if "version" in arguments:
        arguments["version"] = browsing.find_version(arguments.pop("skill"), arguments["version"])
    if "evaluation" in arguments:
        arguments["evaluation"] = browsing.find_evaluation(arguments["evaluation"], actor=actor)
    return arguments
