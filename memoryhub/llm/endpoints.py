"""Keep a project's model endpoints, with their keys secret, and offer presets for well-known providers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.audit import chain, credentials
from memoryhub.db.encryption import decrypt, encrypt
from memoryhub.db.records import validate
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from memoryhub.lib.files.decoding import require_storable
from memoryhub.llm import builtin
from memoryhub.llm.chat import Connection, EndpointDown
from memoryhub.llm.models import Endpoint


@dataclass(frozen=True)
class Preset:
    label: str
    base_url: str
    temperature: float | None = 0
    max_tokens: int | None = 4096
    extra_body: dict[str, Any] = field(default_factory=dict)
    concurrency: int = 8


# An agent takes many turns, where a model takes one.
RUNNER_TIMEOUT = 600

PRESETS = {
    # OpenAI's models refuse `max_tokens`, and on this API they call tools only with reasoning off.
    "openai": Preset(
        "OpenAI",
        "https://api.openai.com/v1",
        temperature=None,
        max_tokens=None,
        extra_body={"max_completion_tokens": 8192, "reasoning_effort": "none"},
    ),
    # Its newer models refuse any temperature.
    "anthropic": Preset("Anthropic", "https://api.anthropic.com/v1", temperature=None),
    # Its models think first, within the same limit.
    "deepseek": Preset("DeepSeek", "https://api.deepseek.com/v1", max_tokens=16_384),
    # Qwen allows thinking only on streamed requests for some models.
    "qwen": Preset(
        "Qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", extra_body={"enable_thinking": False}
    ),
    "ollama": Preset("Ollama", "http://localhost:11434/v1", concurrency=1),
}

BUILTIN_NAME = "built-in"
EDITABLE_FIELDS = (
    *("name", "is_runner", "base_url", "model", "temperature", "max_tokens", "extra_body", "calls_tools"),
    *("concurrency", "timeout", "input_price", "output_price"),
)
_KEY_PURPOSE = "endpoint key"


def project_endpoints(project: Project, *, runners: bool = False) -> QuerySet[Endpoint]:
    """A project's endpoints, with the built-in one. A runner cannot be called, so it is left out unless asked for."""
    defaults = {"is_builtin": True, "model": builtin.MODEL_NAME, "temperature": 0, "max_tokens": 256}
    Endpoint.objects.get_or_create(
        project=project,
        name=BUILTIN_NAME,
        defaults={**defaults, "calls_tools": False, "concurrency": 2, "timeout": 300},
    )
    return project.endpoints.all() if runners else project.endpoints.filter(is_runner=False)


def find_endpoint(project: Project, name: str, *, runners: bool = False) -> Endpoint:
    endpoints = project_endpoints(project, runners=runners)
    if endpoint := endpoints.filter(name=name).first():
        return endpoint
    if project.endpoints.filter(name=name).exists():
        raise Invalid(f"“{name}” is a runner, which only runs an evaluation's trials. Choose a model.")
    raise NotFound(f"There is no endpoint “{name}”. This project has: {', '.join(map(str, endpoints))}.")


def chosen_endpoint(project: Project, name: str, *, runners: bool = False) -> Endpoint:
    """Find an endpoint whose name was given as a value, so that an unknown one is `Invalid` and not `NotFound`."""
    try:
        return find_endpoint(project, name, runners=runners)
    except NotFound as missing:
        raise Invalid(missing.message) from missing


def default_endpoint(project: Project) -> Endpoint:
    """Where trials run when none is named: the one that an admin chose, or else the first that the team added.

    So the built-in model is the default only until there is a real one, and adding a second changes nothing.
    """
    return project_endpoints(project, runners=True).earliest("-is_chosen", "is_builtin", "created_at")


@transaction.atomic
def make_default(endpoint: Endpoint, *, actor: Actor) -> None:
    actor.require(Right.GOVERN)
    endpoints = project_endpoints(actor.project, runners=True)
    # The built-in one is always there, so its row is the lock.
    endpoints.select_for_update(no_key=True).get(is_builtin=True)
    before = default_endpoint(actor.project)
    endpoints.filter(is_chosen=True).update(is_chosen=False)
    endpoints.filter(id=endpoint.id).update(is_chosen=True)
    chain.record(actor, "endpoint.make_default", endpoint, details={"before": before.name})


@transaction.atomic
def save_endpoint(values: Mapping[str, Any], *, actor: Actor, endpoint: Endpoint | None = None) -> Endpoint:
    """Add an endpoint, or change one. Without an `api_key` among the values, the stored key stays."""
    is_new = endpoint is None
    actor.require(Right.CONFIGURE if is_new else Right.GOVERN)
    endpoints = project_endpoints(actor.project, runners=True)
    endpoint = endpoints.select_for_update(no_key=True).get(id=endpoint.id) if endpoint else Endpoint()
    if is_new and values.get("is_runner"):
        endpoint.timeout = RUNNER_TIMEOUT
    _refuse_builtin(endpoint)
    before = {name: getattr(endpoint, name) for name in EDITABLE_FIELDS}
    endpoint.project = actor.project
    _assign(endpoint, values)
    if not is_new and endpoint.name != before["name"]:
        raise Invalid("Policies and scripts refer to an endpoint by its name. Add a new one instead.")
    if not is_new and endpoint.is_runner != before["is_runner"]:
        raise Invalid("A model cannot become a runner, nor a runner a model. Add a new endpoint instead.")
    if endpoint.is_runner and values.get("api_key"):
        raise Invalid("A runner has no API key here. Keep it on the machine that runs the agent.")
    if "api_key" in values:
        endpoint.encrypted_key = _encrypt_key(values["api_key"] or "")
    elif endpoint.has_key and endpoint.base_url != before["base_url"]:
        # Otherwise a key that can never be shown could be sent to a server that shows it.
        raise Invalid("The stored key is not sent to a new address. Enter the key again, or remove it.")
    # A new key or address has limits of its own.
    endpoint.lowered_to = endpoint.limited_at = endpoint.paused_until = None
    try:
        with transaction.atomic():
            endpoint.save()
    except IntegrityError as error:
        raise Conflict(f"An endpoint named “{endpoint.name}” exists already.") from error
    changed = [name for name in EDITABLE_FIELDS if getattr(endpoint, name) != before[name]]
    changed += ["api_key"] if "api_key" in values else []
    details = {"base_url": endpoint.base_url, "model": endpoint.model} | ({} if is_new else {"changed": changed})
    entry = chain.record(actor, "endpoint.add" if is_new else "endpoint.change", endpoint, details=details)
    if values.get("api_key"):
        credentials.list_on_commit(entry, endpoint.key_label)
    return endpoint


@transaction.atomic
def remove_endpoint(endpoint: Endpoint, *, actor: Actor) -> None:
    """Delete an endpoint. Past evaluations keep their own copy of its settings."""
    actor.require(Right.GOVERN)
    _refuse_builtin(endpoint)
    removed = Endpoint(id=endpoint.id, name=endpoint.name)
    endpoint.delete()
    chain.record(actor, "endpoint.remove", removed)


def connection_to(endpoint: Endpoint) -> Connection:
    """An endpoint's address, settings and decrypted key. Raises `EndpointDown` if it cannot be called."""
    if endpoint.is_runner:
        raise EndpointDown(f"“{endpoint}” is a runner, which MemoryHub does not call.")
    key = decrypt(endpoint.encrypted_key, purpose=_KEY_PURPOSE) if endpoint.has_key else ""
    if key is None:
        raise EndpointDown("Its API key was stored under another secret key. An admin must enter it again.")
    address = {"base_url": settings.BUILTIN_MODEL_URL} if endpoint.is_builtin else {}
    return Connection(**endpoint.behaviour | address, api_key=key, timeout=endpoint.timeout)


def _assign(endpoint: Endpoint, values: Mapping[str, Any]) -> None:
    require_storable([value for value in values.values() if isinstance(value, str | float | dict | list)])
    for name in EDITABLE_FIELDS:
        if name in values:
            setattr(endpoint, name, values[name])
    endpoint.base_url = endpoint.base_url.rstrip("/").removesuffix("/chat/completions")
    endpoint.extra_body = endpoint.extra_body or {}
    endpoint.calls_tools = endpoint.calls_tools or endpoint.is_runner
    validate(endpoint)


def _encrypt_key(key: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise Invalid("The API key has a character that cannot be sent in a header. Copy it again.")
    return encrypt(key, purpose=_KEY_PURPOSE) if key else ""


def _refuse_builtin(endpoint: Endpoint) -> None:
    if endpoint.is_builtin:
        raise Conflict("The built-in endpoint is fixed. Add one of your own beside it.")
