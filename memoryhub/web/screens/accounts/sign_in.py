"""Arrive: make the first admin, sign in, and find a project."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import auth
from django.contrib.auth import views as auth_views
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render

from memoryhub.accounts import invitations, members, projects, rate_limits
from memoryhub.accounts.models import Project, User
from memoryhub.http.middleware import client_address, refusal_response
from memoryhub.lib.errors import Refusal
from memoryhub.web.pages import bind, form_page

FORMS_A_MINUTE = 60


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}), help_text="At least 8 characters."
    )
    again = forms.CharField(
        label="Password again", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.cleaned_data.get("password"):
            raise forms.ValidationError("The two passwords differ.")


class NewAccountForm(NewPasswordForm):
    username = forms.CharField(max_length=150, widget=forms.TextInput({"autocomplete": "username", "autofocus": True}))
    field_order = ["username"]


class NewcomerForm(NewAccountForm):
    email = forms.EmailField(required=False, help_text="Optional. Used only to reset a forgotten password.")


def account_page(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    """Decorate a view outside any project: show its refusals, and limit how often one address can post to it."""

    @wraps(view)
    def page(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        try:
            if request.method == "POST":
                limit_address(request)
            return view(request, **arguments)
        except Refusal as refusal:
            return refusal_response(request, refusal)

    return page


def limit_address(request: HttpRequest) -> None:
    """Count one request against the client IP address's limit on forms, or raise `TooMany`."""
    if settings.REQUESTS_A_MINUTE:
        rate_limits.limit(f"forms-{client_address(request)}", FORMS_A_MINUTE)


def log_in(request: HttpRequest, user: User) -> None:
    auth.login(request, user, backend="django.contrib.auth.backends.ModelBackend")


def sign_in_options() -> dict[str, Any]:
    return {
        "has_passwords": settings.PASSWORDS,
        "provider": settings.OIDC_NAME if settings.OIDC_ISSUER else "",
        "has_mail": bool(settings.EMAIL_HOST),
    }


def home(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect("sign-in")
    if project := Project.objects.filter(memberships__user=request.user).first():
        return redirect("overview", project.slug)
    return render(request, "accounts/no_project.html")


@account_page
def set_up(request: HttpRequest) -> HttpResponse:
    """Make the first admin, for whoever has the link that the console prints."""
    if not projects.needs_first_admin():
        return redirect("sign-in")
    if not projects.is_set_up_token(token := request.GET.get("token", "")):
        return render(request, "accounts/set_up.html", status=403)
    if settings.OIDC_ISSUER:
        return render(request, "accounts/set_up.html", {"token": token, **sign_in_options()})

    def perform(username: str, password: str, again: None) -> HttpResponse:
        log_in(request, projects.create_first_admin(username, password, token=token))
        return redirect("home")

    return form_page(request, bind(NewAccountForm, request), perform, template="accounts/set_up.html")


class SignIn(auth_views.LoginView):
    template_name = "accounts/sign_in.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # With no admin, people who were added at the console or by a group must still be able to sign in.
        has_a_way_in = settings.OIDC_ISSUER or User.objects.filter(is_machine=False).exists()
        if projects.needs_first_admin() and not has_a_way_in:
            return redirect("set-up")
        return super().get(request, *args, **kwargs)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        members.require_passwords()
        return super().post(request, *args, **kwargs)

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(needs_first_admin=projects.needs_first_admin(), **sign_in_options(), **context)


def locked_out(request: HttpRequest, response: HttpResponse | None, credentials: Any) -> HttpResponse:
    page = render(request, "accounts/locked_out.html", status=429)
    page["Retry-After"] = round(settings.AXES_COOLOFF_TIME * 3600)
    return page


@account_page
def invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Accept an invitation, as the person who is signed in or with a new account."""
    found, user = invitations.find(secret), request.user

    def join() -> HttpResponse:
        assert isinstance(user, User)
        return redirect("overview", invitations.accept(secret, user).project.slug)

    def sign_up(again: None, **fields: str) -> HttpResponse:
        member = invitations.accept_as_new(secret, **fields)
        log_in(request, member.user)
        return redirect("overview", member.project.slug)

    page = {"template": "accounts/invitation.html", "invitation": found, "secret": secret, **sign_in_options()}
    if user.is_authenticated:
        return form_page(request, bind(forms.Form, request), join, **page)
    return form_page(request, bind(NewcomerForm, request), sign_up, **page)


def api_docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api_docs.html")
