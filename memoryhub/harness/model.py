"""The model that an agent calls, and how it samples."""

from collections.abc import Iterable
from typing import Any

from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind
from memoryhub.harness.reading import Node

_NUMBERS = {"temperature": (0, 2), "top_p": (0, 1), "frequency_penalty": (-2, 2), "presence_penalty": (-2, 2)}
LENGTHS = ("max_tokens", "max_completion_tokens")
_WHOLE_NUMBERS = {**dict.fromkeys(LENGTHS, (1, 1_000_000)), "seed": (0, 2**31 - 1)}
SETTINGS = (*_NUMBERS, *_WHOLE_NUMBERS, "stop", "reasoning_effort")


def read_model(config: Node) -> None:
    """Check a `model` component's config, whose settings are fields of a chat request as they stand."""
    config.allow_only("model", *SETTINGS)
    if len(config["model"].text()) > 200:
        config["model"].refuse("it can have 200 characters at most.")
    for name, (least, most) in (_NUMBERS | _WHOLE_NUMBERS).items():
        if config[name] and not least <= config[name].number() <= most:
            config[name].refuse(f"it must be from {least:,} to {most:,}.")
        if config[name] and name in _WHOLE_NUMBERS and not isinstance(config[name].value, int):
            config[name].refuse("it must be a whole number.")
    config["stop"].texts()
    config["reasoning_effort"].text("")


def model_in(harness: Iterable[Component]) -> dict[str, Any]:
    """The harness's model and its settings, to pass on to a chat request. Empty if it names none."""
    return next((dict(each.config) for each in harness if each.kind == Kind.MODEL), {})
