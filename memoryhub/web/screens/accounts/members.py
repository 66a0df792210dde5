"""Settings: members and tokens."""

from functools import partial
from typing import Any
from uuid import UUID

import django_filters
from django import forms
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from memoryhub.accounts import members, tokens
from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Role, Scope, User
from memoryhub.web.forms import set_choices
from memoryhub.web.pages import ProjectRequest, bind, confirm_page, form_page, go, link, list_page, project_page


class MemberFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", field_name="user__username", lookup_expr="icontains")
    role = django_filters.ChoiceFilter(label="Role", choices=Role.choices, empty_label="Any")


class TokenFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", field_name="name", lookup_expr="icontains")
    scope = django_filters.ChoiceFilter(
        label="Scope", choices=[(scope, scope.capitalize()) for scope in Scope.values], empty_label="Any"
    )


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=Role.choices)


class NewMemberForm(RoleForm):
    username = forms.CharField(max_length=150, help_text="An account on this server, or a name for a new one.")
    password = forms.CharField(
        label="First password",
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Only for a new person, who can then change it. Machine accounts use tokens.",
    )
    field_order = ["username"]


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Where it will be used, so that you know when to revoke it.")
    owner = forms.ModelChoiceField(User.objects.none(), label="Acts as", empty_label=None)
    scope = forms.ChoiceField(choices=Scope.choices, initial=Scope.WRITE)
    environment = forms.ChoiceField(help_text="Whose versions it is served. Only production’s runs count.")
    days = forms.IntegerField(
        label="Days until it expires",
        required=False,
        min_value=1,
        max_value=tokens.MOST_DAYS,
        help_text="Empty for never.",
    )

    def __init__(self, *args: Any, actor: Actor, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial = {"owner": actor.user}
        owners = Q(id=actor.id) | Q(is_machine=True) if actor.can(Right.GOVERN) else Q(id=actor.id)
        set_choices(self.fields["owner"], User.objects.filter(owners, memberships__project=actor.project))
        if names := actor.project.environments.values_list("name", flat=True):
            set_choices(self.fields["environment"], [(name, name) for name in (tokens.PRODUCTION, *names)])
        else:
            del self.fields["environment"]


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    filters = MemberFilter(request.GET, members.members(request.actor))
    return list_page(request, "settings/members.html", filters)


@project_page
def add(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.GOVERN)

    def perform(**fields: Any) -> HttpResponse:
        return go(request, "members", say=f"Added {members.add_member(**fields, actor=request.actor)}.")

    form, back = bind(NewMemberForm, request), link(request.actor.project, "members")
    return form_page(
        request, form, perform, template="settings/role_form.html", title="Add a member", button="Add", back=back
    )


@project_page
def change_role(request: ProjectRequest, username: str) -> HttpResponse:
    request.actor.require(Right.GOVERN)
    member = members.find_member(username, actor=request.actor)

    def perform(role: Role) -> HttpResponse:
        members.change_role(member, role, actor=request.actor)
        return go(request, "members", say=f"{member} has the {role} role.")

    return form_page(
        request,
        bind(RoleForm, request, initial={"role": member.role}),
        perform,
        template="settings/role_form.html",
        title=f"Change the role of {member}",
        button="Change role",
        back=link(request.actor.project, "members"),
    )


@project_page
def remove(request: ProjectRequest, username: str) -> HttpResponse:
    request.actor.require(Right.GOVERN)
    member = members.find_member(username, actor=request.actor)

    def perform() -> HttpResponse:
        members.remove_member(member, actor=request.actor)
        return redirect("home") if member.user == request.user else go(request, "members", say=f"Removed {member}.")

    return form_page(
        request,
        bind(forms.Form, request),
        perform,
        title=f"Remove {member}",
        intro="Their tokens for this project are revoked. What they did stays in the audit log under their name.",
        button="Remove",
        danger=True,
        back=link(request.actor.project, "members"),
    )


@project_page
def token_index(request: ProjectRequest) -> HttpResponse:
    filters = TokenFilter(request.GET, tokens.visible_tokens(request.actor))
    return list_page(request, "settings/tokens.html", filters)


@project_page
def issue_token(request: ProjectRequest) -> HttpResponse:
    def perform(**fields: Any) -> HttpResponse:
        token, secret = tokens.issue_token(**fields, actor=request.actor)
        # Rendered at once: a redirect would have to keep the secret somewhere.
        return render(request, "settings/token_issued.html", {"token": token, "secret": secret})

    form, back = bind(TokenForm, request, actor=request.actor), link(request.actor.project, "tokens")
    return form_page(request, form, perform, title="New token", button="Create token", back=back)


@project_page
def revoke_token(request: ProjectRequest, token_id: UUID) -> HttpResponse:
    token = get_object_or_404(tokens.visible_tokens(request.actor), id=token_id)
    return confirm_page(
        request,
        partial(tokens.revoke_token, token),
        title=f"Revoke “{token.name}”",
        intro="Whatever uses it is refused from its next request. This cannot be undone.",
        button="Revoke",
        say=f"Revoked “{token.name}”.",
        back="tokens",
    )
