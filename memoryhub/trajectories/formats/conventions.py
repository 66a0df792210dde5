"""Read what a span's attributes say, by OpenTelemetry's `gen_ai` conventions or by OpenInference's."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, Literal

from memoryhub.errors import Invalid
from memoryhub.text.structured import as_text
from memoryhub.trajectories.formats.fields import count, first, listed, present, unpacked
from memoryhub.trajectories.formats.messages import Message, content_text, read_messages

Attributes = dict[str, Any]
Event = tuple[str, Attributes]

MODEL = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")

_NO_STEP = ("invoke_agent", "create_agent", "invoke_workflow", "embeddings")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_INDEXED = re.compile(r"(\d{1,9})\.(.+)")


def kind_of(attributes: Attributes) -> Literal["model", "tool", "other"]:
    operation = as_text(first(attributes, "openinference.span.kind", "gen_ai.operation.name")).lower()
    if operation in ("execute_tool", "tool", "retriever", "retrieval"):
        return "tool"
    if operation in ("chat", "text_completion", "generate_content", "llm"):
        return "model"
    # Operations may have names of a provider's own, and are then told by their attributes.
    if operation in _NO_STEP or "openinference.span.kind" in attributes:
        return "other"
    return "tool" if "gen_ai.tool.name" in attributes else "model" if first(attributes, *MODEL) else "other"


def tool_exchange(attributes: Attributes, *, span_id: str, span_name: str, error: str) -> tuple[Message, Message]:
    """The call that a tool's span stands for, and its result."""
    name = first(attributes, "gen_ai.tool.name", "tool.name") or span_name
    call_id = first(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id") or span_id
    arguments = first(attributes, "gen_ai.tool.call.arguments", "input.value")
    if arguments is not None and not isinstance(unpacked(arguments), dict):
        arguments = {"input": arguments}
    content = as_text(first(attributes, "gen_ai.tool.call.result", "output.value")) or error
    call, result = read_messages(
        [
            {"role": "assistant", "tool_calls": [{"id": call_id, "name": name, "arguments": arguments}]},
            {"role": "tool", "tool_call_id": call_id, "name": name, "content": content or "[content not recorded]"},
        ]
    )
    return call, result


def inputs(attributes: Attributes, events: list[Event]) -> list[Message]:
    instructions = content_text(unpacked(attributes.get("gen_ai.system_instructions")))
    messages = (
        listed(unpacked(attributes.get("gen_ai.input.messages")))
        or _flattened(attributes, "llm.input_messages.")
        or _flattened(attributes, "gen_ai.prompt.")
        or [_from_event(body) | {"role": role[1]} for name, body in events if (role := _MESSAGE_EVENT.fullmatch(name))]
        or listed(first(attributes, "gen_ai.prompt", "input.value"))
    )
    return _read(listed(instructions), "system") + _read(messages, "user")


def outputs(attributes: Attributes, events: list[Event]) -> list[Message]:
    messages = (
        listed(unpacked(attributes.get("gen_ai.output.messages")))
        or _flattened(attributes, "llm.output_messages.")
        or _flattened(attributes, "gen_ai.completion.")
        or [_from_event(body) for name, body in events if name == "gen_ai.choice"]
        or listed(first(attributes, "gen_ai.completion", "output.value"))
    )
    return _read(messages, "assistant")


def token_count(attributes: Attributes, names: tuple[str, ...]) -> int | None:
    """Unknown where it is no count, such as -1."""
    with suppress(Invalid):
        return count(first(attributes, *names), "tokens")
    return None


def _read(messages: list[Any], role: str) -> list[Message]:
    # Exporters cut long attributes short, which leaves text where JSON was meant.
    shaped = [message if isinstance(message, dict) else {"content": message} for message in messages]
    return [read for message in shaped for read in _read_or_quote(message, role)]


def _read_or_quote(message: dict[str, Any], role: str) -> list[Message]:
    """Nobody can correct what an instrumentation writes, and an exporter drops every span of a refused request."""
    try:
        return read_messages([message | {"role": message.get("role") or role}])
    except Invalid:
        return [{"role": role, "content": as_text(present(**message))}]


def _from_event(attributes: Attributes) -> dict[str, Any]:
    body = unpacked(attributes.get("gen_ai.event.content", attributes))
    if not isinstance(body, dict):
        return {"content": body}
    message = unpacked(body.get("message", body))
    if not isinstance(message, dict):
        return {"content": message}
    return message | {"tool_calls": unpacked(message.get("tool_calls"))}


def _flattened(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """Messages that are spelled out as `llm.input_messages.0.message.role` and so on."""
    return [
        message | {"tool_calls": _items(message, "tool_calls."), "parts": _items(message, "contents.")}
        for message in _items(attributes, prefix)
    ]


def _items(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (found := _INDEXED.fullmatch(key, len(prefix))):
            name = re.sub(r"^(?:message|message_content|tool_call)\.(?:function\.)?", "", found[2])
            items[int(found[1])][name] = value
    return [items[index] for index in sorted(items)]
