"""Links through which standard clients install skills."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path

from memoryhub.accounts import tokens
from memoryhub.accounts.access import Actor
from memoryhub.web.forms import set_choices
from memoryhub.web.pages import ProjectRequest, bind, confirm_page, form_page, link, list_page, project_page
from memoryhub.web.screens.accounts.members import TokenFilter, TokenForm
from skills.serving import install_links


class LinkFilter(TokenFilter):
    scope = None


class LinkForm(TokenForm):
    scope = None  # type: ignore[assignment]
    skills = forms.MultipleChoiceField(label="Skills that it opens", widget=forms.CheckboxSelectMultiple)
    field_order = ["name", "skills"]

    def __init__(self, *args: Any, actor: Actor, **kwargs: Any) -> None:
        super().__init__(*args, actor=actor, **kwargs)
        self.fields.pop("environment", None)  # A link opens what is published.
        set_choices(self.fields["skills"], list(install_links.linkable(actor).values_list("name", "name")))


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = LinkFilter(request.GET, tokens.visible_tokens(request.actor, is_link=True).prefetch_related("skills"))
    return list_page(request, "settings/links.html", filters)


@project_page
def issue(request: ProjectRequest) -> HttpResponse:
    def perform(**fields: Any) -> HttpResponse:
        issued = install_links.issue_link(**fields, site=request.build_absolute_uri("/"), actor=request.actor)
        # Rendered at once: a redirect would have to keep the secret somewhere.
        return render(request, "settings/link_issued.html", {"issued": issued})

    return form_page(
        request,
        bind(LinkForm, request, actor=request.actor),
        perform,
        title="New install link",
        intro="Anyone who has the link can read the skills that you choose here, with no account. The skills tool "
        "saves it in skills-lock.json, so that means everyone who can read your repository, and with its telemetry on, "
        "the tool's makers. The link ends when its owner leaves the project.",
        button="Create link",
        back=link(request.actor.project, "install-links"),
    )


@project_page
def revoke(request: ProjectRequest, token_id: UUID) -> HttpResponse:
    token = get_object_or_404(tokens.visible_tokens(request.actor, is_link=True), id=token_id)
    return confirm_page(
        request,
        partial(tokens.revoke_token, token),
        title=f"Revoke “{token.name}”",
        intro="Skills installed through it stay, but get no more updates or rollbacks. This cannot be undone.",
        button="Revoke",
        say=f"Revoked “{token.name}”.",
        back="install-links",
    )


urlpatterns = [
    path("settings/install-links/", index, name="install-links"),
    path("settings/install-links/new/", issue, name="new-install-link"),
    path("settings/install-links/<uuid:token_id>/revoke/", revoke, name="revoke-install-link"),
]
