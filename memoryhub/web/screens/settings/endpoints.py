"""Settings: model endpoints."""

from dataclasses import asdict
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from memoryhub.accounts.access import Right
from memoryhub.lib.errors import Invalid
from memoryhub.llm import endpoints, health
from memoryhub.llm.endpoints import PRESETS, RUNNER_TIMEOUT
from memoryhub.llm.models import Endpoint
from memoryhub.web.pages import ProjectRequest, bind, confirm_page, form_page, go, link, project_page
from skills.models import policy_of


class EndpointForm(forms.ModelForm):
    api_key = forms.CharField(
        label="API key",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "off"}, render_value=True),
        help_text="Stored encrypted, and never shown again.",
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)
    field_order = ["name", "base_url", "model", "api_key", "remove_key"]

    class Meta:
        model = Endpoint
        fields = [name for name in endpoints.EDITABLE_FIELDS if name != "is_runner"]
        widgets = {"extra_body": forms.Textarea({"rows": 2, "class": "code"})}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].disabled = bool(self.instance.name)
        self.fields["base_url"].required = True
        self.fields["model"].required = False
        self.fields["model"].help_text = "Leave it empty and save, to choose among those that the server lists."
        if self.instance.has_key:
            self.fields["api_key"].help_text = "A key is stored. Leave this empty to keep it."
        else:
            del self.fields["remove_key"]


class RunnerForm(forms.ModelForm):
    class Meta:
        model = Endpoint
        fields = ["name", "model", "concurrency", "timeout", "input_price", "output_price"]
        help_texts = {
            "model": "A label for the agent and its model. Change it when they change, or old outputs are reused.",
            "concurrency": "Trials at once, across all its runners.",
            "timeout": "Seconds for one trial.",
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["name"].disabled = bool(self.instance.name)


@project_page
def index(request: ProjectRequest) -> HttpResponse:
    """List the endpoints. A POST makes one of them the default."""
    project = request.actor.project
    if request.method == "POST":
        request.actor.require(Right.CONFIGURE)
        chosen = endpoints.chosen_endpoint(project, request.POST.get("default", ""), runners=True)
        endpoints.make_default(chosen, actor=request.actor)
        return go(request, "endpoints", say=f"“{chosen}” is the default endpoint.")
    context = {
        "endpoints": endpoints.project_endpoints(project, runners=True),
        "default": endpoints.default_endpoint(project),
        "gating": policy_of(project).endpoint,
        "presets": PRESETS,
    }
    return render(request, "settings/endpoints.html", context)


@project_page
def edit(request: ProjectRequest, name: str | None = None) -> HttpResponse:
    request.actor.require(Right.CONFIGURE)
    endpoint = endpoints.find_endpoint(request.actor.project, name, runners=True) if name else None
    if endpoint and endpoint.is_runner:
        return _runner_page(request, endpoint)
    preset_name = request.GET.get("preset", "")
    initial = {"name": preset_name, **asdict(PRESETS[preset_name])} if preset_name in PRESETS else {}

    form = bind(EndpointForm, request, instance=endpoint, initial=initial)

    def perform(api_key: str, remove_key: bool = False, **values: Any) -> HttpResponse:
        if not values["model"]:
            if models := health.models_at(values["base_url"], api_key, actor=request.actor):
                form.fields["model"].widget = forms.Select(choices=[(model, model) for model in models])
                form.fields["model"].help_text = ""
                raise Invalid("Choose a model, and save again.")
            raise Invalid("The server lists no models. Check its address and key, or type the model's name.")
        if api_key or remove_key:
            values["api_key"] = api_key
        saved = endpoints.save_endpoint(values, actor=request.actor, endpoint=endpoint)
        return go(request, "endpoints", say=f"Saved “{saved}”. Test its connection below.")

    return form_page(
        request,
        form,
        perform,
        title=f"Edit “{name}”" if name else "Add an endpoint",
        intro="Any server with an OpenAI-compatible chat API. Evaluations send it your cases, the holdout included.",
        button="Save",
        back=link(request.actor.project, "endpoints"),
    )


@project_page
def add_runner(request: ProjectRequest) -> HttpResponse:
    request.actor.require(Right.CONFIGURE)
    return _runner_page(request, None)


def _runner_page(request: ProjectRequest, endpoint: Endpoint | None) -> HttpResponse:
    def perform(**values: Any) -> HttpResponse:
        saved = endpoints.save_endpoint(values | {"is_runner": True}, actor=request.actor, endpoint=endpoint)
        return go(request, "endpoints", say=f"Saved “{saved}”. Start it with the token of a runner account.")

    return form_page(
        request,
        bind(RunnerForm, request, instance=endpoint or Endpoint(is_runner=True, timeout=RUNNER_TIMEOUT)),
        perform,
        title=f"Edit “{endpoint}”" if endpoint else "Add your own agent",
        intro="A runner on your own machine claims trials and gives each to your agent's command, in a sandbox. It "
        "is sent the cases' inputs, the holdout included, but never their checks or reference answers.",
        button="Save",
        back=link(request.actor.project, "endpoints"),
    )


@require_POST
@project_page
def test(request: ProjectRequest, name: str) -> HttpResponse:
    endpoint = endpoints.find_endpoint(request.actor.project, name, runners=True)
    result = health.try_endpoint(endpoint, actor=request.actor)
    if request.htmx:
        return render(request, "settings/_test_result.html", {"result": result})
    messages.add_message(request, messages.SUCCESS if result.ok else messages.ERROR, result.message)
    return go(request, "endpoints")


@project_page
def remove(request: ProjectRequest, name: str) -> HttpResponse:
    request.actor.require(Right.CONFIGURE)
    endpoint = endpoints.find_endpoint(request.actor.project, name, runners=True)
    return confirm_page(
        request,
        partial(endpoints.remove_endpoint, endpoint),
        title=f"Remove “{name}”",
        intro="Its key is deleted. Finished evaluations keep their results; unfinished ones cannot be resumed.",
        button="Remove",
        say=f"Removed “{name}”.",
        back="endpoints",
    )
