"""Arrive: make the first admin, sign in, and find a project."""

from typing import Any, cast

from django import forms
from django.contrib import auth, messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from memoryhub.accounts import projects
from memoryhub.accounts.models import Project, User
from memoryhub.web.pages import bind, form_page


class FirstAdminForm(forms.Form):
    username = forms.CharField(max_length=150, widget=forms.TextInput({"autocomplete": "username", "autofocus": True}))
    password = forms.CharField(
        strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"}), help_text="At least 8 characters."
    )
    again = forms.CharField(
        label="Password again", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.cleaned_data.get("password"):
            raise forms.ValidationError("The two passwords differ.")


def home(request: HttpRequest) -> HttpResponse:
    if not request.user.is_authenticated:
        return redirect("sign-in")
    if project := Project.objects.filter(memberships__user=request.user).first():
        return redirect("queue", project.slug)
    return render(request, "accounts/no_project.html")


def set_up(request: HttpRequest) -> HttpResponse:
    if not projects.needs_first_admin():
        return redirect("sign-in")

    def perform(username: str, password: str, again: None) -> HttpResponse:
        admin = projects.create_first_admin(username, password)
        auth.login(request, admin, backend="django.contrib.auth.backends.ModelBackend")
        return redirect("home")

    return form_page(request, bind(FirstAdminForm, request), perform, template="accounts/set_up.html")


class SignIn(auth_views.LoginView):
    template_name = "accounts/sign_in.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # With people added at the console but no admin, they must still be able to sign in.
        if not User.objects.filter(is_machine=False).exists():
            return redirect("set-up")
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(needs_first_admin=projects.needs_first_admin(), **context)


@login_required
def change_password(request: HttpRequest) -> HttpResponse:
    form = PasswordChangeForm(cast(User, request.user), request.POST or None)
    form.fields["new_password1"].help_text = "At least 8 characters."

    def perform(**_: str) -> HttpResponse:
        auth.update_session_auth_hash(request, form.save())
        messages.success(request, "Your password is changed, and your other browsers are signed out.")
        return redirect("home")

    return form_page(request, form, perform, title="Change your password", button="Change password", back="/")


def api_docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api_docs.html")
