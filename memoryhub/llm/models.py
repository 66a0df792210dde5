import shlex
from datetime import timedelta
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone

from memoryhub.accounts.models import Project
from memoryhub.db.records import Record, between

RESERVED_BODY_FIELDS = ("messages", "model", "n", "stream")
# After its last 429, for an endpoint that got too few calls to be raised by them.
LOWERED_FOR = timedelta(minutes=10)


def validate_base_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise ValidationError("Give an http or https address, such as https://api.openai.com/v1.")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise ValidationError("The address is shown to members. Put credentials in the API key field instead.")


def validate_extra_body(body: Any) -> None:
    if not isinstance(body, dict):
        raise ValidationError('Give a JSON object, such as {"top_p": 0.9}.')
    if reserved := [name for name in RESERVED_BODY_FIELDS if name in body]:
        raise ValidationError(f"MemoryHub sets {', '.join(reserved)} itself. Remove it.")


def _price(name: str) -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        name,
        max_digits=10,
        decimal_places=4,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="For a million tokens, in your own currency.",
    )


class Endpoint(Record):
    """An OpenAI-compatible chat API and how to call it, or a team's own agent, whose runner calls MemoryHub."""

    project = models.ForeignKey(Project, on_delete=models.CASCADE, related_name="endpoints")
    name = models.CharField(
        max_length=64,
        validators=[RegexValidator(r"\A\w[\w .:@+-]*\Z", "Use letters, digits, spaces and . : @ + - only.")],
    )
    is_builtin = models.BooleanField(default=False, editable=False)
    # An admin made it the default. `endpoints.default_endpoint` says which is the default when none was.
    is_chosen = models.BooleanField(default=False, editable=False)
    is_runner = models.BooleanField(default=False, help_text="Your own agent, run by `mhub runner`. It has no address.")
    base_url = models.CharField(
        "base URL", max_length=500, blank=True, validators=[validate_base_url], help_text="Without /chat/completions."
    )
    model = models.CharField(max_length=200)
    encrypted_key = models.TextField(blank=True, editable=False)
    temperature = models.FloatField(
        null=True, blank=True, validators=between(0, 2), help_text="Leave empty for the provider's default."
    )
    max_tokens = models.PositiveIntegerField(
        "token limit",
        null=True,
        blank=True,
        validators=between(1, 1_000_000),
        help_text="The longest reply. One that is cut off is left unscored.",
    )
    extra_body = models.JSONField(
        "extra body fields",
        default=dict,
        blank=True,
        validators=[validate_extra_body],
        help_text="A JSON object that is merged into every request.",
    )
    calls_tools = models.BooleanField(
        "can call tools", default=True, help_text="Without this, a skill's other files are not offered to the model."
    )
    concurrency = models.PositiveSmallIntegerField(
        default=4, validators=between(1, 128), help_text="Requests at once, across all evaluations."
    )
    # Kept by `throttling`: the concurrency that 429s have left, the time of the last, and the end of its Retry-After.
    lowered_to = models.PositiveSmallIntegerField(null=True, editable=False, blank=True)
    limited_at = models.DateTimeField(null=True, editable=False, blank=True)
    paused_until = models.DateTimeField(null=True, editable=False, blank=True)
    timeout = models.FloatField(default=120, validators=between(0.1, 3600), help_text="Seconds for one reply.")
    input_price = _price("input price")
    output_price = _price("output price")

    class Meta:
        ordering = ["-is_builtin", "name"]
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="llm_one_endpoint_a_name"),
            models.UniqueConstraint(fields=["project"], condition=models.Q(is_chosen=True), name="llm_one_default"),
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if not self.is_runner and not self.base_url:
            raise ValidationError({"base_url": "Give the server's address."})
        if self.is_runner and (self.base_url or self.extra_body or (self.temperature, self.max_tokens) != (None, None)):
            raise ValidationError("A runner has no address or request settings. Set those in its command.")

    @property
    def current_concurrency(self) -> int:
        """Requests at once right now, which is less than `concurrency` while it is being limited with 429."""
        if self.lowered_to and self.limited_at and timezone.now() - self.limited_at < LOWERED_FOR:
            return min(self.lowered_to, self.concurrency)
        return self.concurrency

    @property
    def has_key(self) -> bool:
        return bool(self.encrypted_key)

    @property
    def key_label(self) -> str:
        return f"The API key of the endpoint “{self}” in {self.project}"

    @property
    def runner_command(self) -> str:
        options = shlex.join(["--project", self.project.slug, "--endpoint", self.name])
        return f"mhub runner {options} --command 'YOUR AGENT'"

    @property
    def behaviour(self) -> dict[str, Any]:
        """The settings that shape a reply. An evaluation freezes them."""
        if self.is_runner:
            return {"runner": self.name, "model": self.model}
        return {
            "base_url": self.base_url,
            "model": self.model,
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
            "extra_body": self.extra_body,
        }
