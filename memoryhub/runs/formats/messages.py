"""Bring the messages of OpenAI, Anthropic and OpenTelemetry into one shape: OpenAI's, with text for content."""

from collections.abc import Iterable, Iterator
from typing import Any

from memoryhub.lib.budgets import check_time
from memoryhub.lib.errors import Invalid, Refusal, located
from memoryhub.lib.files.structured import as_text
from memoryhub.runs.formats.fields import cleaned, count, first, folded, label, listed, mapping, mappings, present

Message = dict[str, Any]

# Names of messages.
SUBAGENT = "subagent"
# Why a run is no fair answer: it broke off, or it finished under a handicap.
FAULT, HANDICAP = "fault", "handicap"

CUT_SHORT = "The log ends before the run does."

# What a reply's `ignored` says of a part, a message or a payload that is kept as JSON text.
UNKNOWN_SHAPE = "messages (unknown shape)"

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "agent", "ai", "model", "chatbot", "tool-call"], "assistant"),
    **dict.fromkeys(["tool", "function", "ipython", "tool-response"], "tool"),
}
# Most messages have none of these.
_SELDOM = {"name", "reasoning", "reasoning_content", "state", "memories", "skills", "feedback"}
MESSAGE_FIELDS = _SELDOM | {
    *("role", "content", "parts", "refusal", "id", "type", "tool_calls", "function_call", "tool_call_id", "is_error"),
}
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call", "function_call")
_RESULTS = (
    *("tool_result", "mcp_tool_result", "web_search_tool_result", "tool_call_response", "tool-result"),
    "function_call_output",
)
# Gemini's and Bedrock's parts have no type, but a key that tells it.
_TYPES_BY_KEY = {
    **dict.fromkeys(["function_call", "functionCall", "toolUse"], "tool_call"),
    **dict.fromkeys(["function_response", "functionResponse", "toolResult"], "tool_result"),
}
_CALL_ID = ("tool_use_id", "tool_call_id", "call_id", "toolCallId", "toolUseId", "id")
_THOUGHTS = ("thinking", "reasoning")
_GROUPS = {kind: place for place, kinds in enumerate((_RESULTS, _CALLS, _THOUGHTS)) for kind in kinds}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_MEDIA = {
    kind: f"[{medium}]"
    for medium in ("image", "audio", "video", "file", "document", "blob", "uri", "redacted_thinking")
    for kind in (medium, f"{medium}_url", f"input_{medium}")
}
_KNOWN_PARTS = {*_TEXTS, *_MEDIA, *_CALLS, *_RESULTS, *_THOUGHTS}
_RATINGS = {
    **dict.fromkeys(["true", "1", "+1", "1.0", "up", "thumbs_up", "👍"], "thumbs_up"),
    **dict.fromkeys(["false", "-1", "-1.0", "down", "thumbs_down", "👎"], "thumbs_down"),
}
_SKIN_TONES_AND_SELECTOR = dict.fromkeys([*range(0x1F3FB, 0x1F400), 0xFE0F])


def read_messages(raw: object) -> list[Message]:
    """Read a list of any provider's messages into the one shape. A refusal names the message's number."""
    messages: list[Message] = []
    for number, message in enumerate(mappings(raw, "messages"), 1):
        check_time()
        try:
            messages += read_message(message)
        except Refusal:
            with located(f"Message {number}"):
                raise
    return messages


def read_message(raw: dict[str, Any]) -> Iterator[Message]:
    """Yield a provider's message in the one shape, after a message for each tool result that it carries."""
    raw = folded(raw)
    if not raw.get("role") and _type(raw) in _CALLS + _RESULTS:
        # An item of OpenAI's Responses API.
        raw = {"role": "assistant", "content": [raw]}
    if (role := _role(raw)) is None:
        raise Invalid("`role` must be system, user, assistant or tool.")
    results, uses, thoughts, said = _sorted_parts(_parts(raw, role))
    for result in results:
        content = content_text(first(result, "content", "response", "result", "output"))
        call_id = as_text(first(result, *_CALL_ID))
        yield {"role": "tool", "content": content, **present(tool_call_id=call_id), **_failure(result)}
    message: Message = {"role": role, "content": content_text(said)}
    if role == "tool":
        message |= _failure(raw)
    if (listed_calls := mappings(first(raw, "tool_calls", "function_call"), "tool_calls")) or uses:
        message["tool_calls"] = _calls(listed_calls, uses)
    elif results and not message["content"]:
        return
    if role == "tool":
        message |= present(tool_call_id=as_text(first(raw, "tool_call_id", "id")))
    if thoughts or not _SELDOM.isdisjoint(raw):
        thinking = [first(part, "thinking", "content", "text") for part in thoughts]
        message |= present(
            name=as_text(raw.get("name")),
            reasoning=content_text(first(raw, "reasoning", "reasoning_content") or thinking),
            state=raw.get("state"),
            memories=[as_text(memory) for memory in listed(raw.get("memories"))],
            skills=[_skill(skill) for skill in listed(raw.get("skills"))],
            feedback=feedback_text(raw.get("feedback")),
        )
    yield message


def unread_fields(messages: list[dict[str, Any]]) -> set[str]:
    """Name the fields of these messages that `read_message` drops."""
    unusual = (folded(message) for message in messages if not MESSAGE_FIELDS.issuperset(message))
    given = {name for message in unusual if "role" in message for name in present(**message)}
    return given - MESSAGE_FIELDS


def unread_parts(raw: dict[str, Any]) -> set[str]:
    """`{UNKNOWN_SHAPE}` if the message has a part of an unknown type, else an empty set. A tool's may be any JSON."""
    parts = [] if (role := _role(raw)) in ("tool", None) else _parts(raw, role)
    return {UNKNOWN_SHAPE for part in parts if isinstance(part, (dict, list)) and _type(part) not in _KNOWN_PARTS}


def is_empty(message: Message) -> bool:
    """Whether a message has no words, calls or reasoning."""
    return not first(message, "content", "tool_calls", "reasoning")


def closing_notes(*, handicaps: Iterable[str], fault: str) -> list[Message]:
    """Make the system messages that end a run which had handicaps or a fault.

    They quote no error, which may hold a key.
    """
    named = [*((HANDICAP, why) for why in dict.fromkeys(handicaps)), (FAULT, fault)]
    return [{"role": "system", "name": name, "content": why} for name, why in named if why]


def content_text(content: object) -> str:
    """Join a message's parts into one text, with markers such as `[image]` for media."""
    return "\n".join(filter(None, map(_part_text, listed(content))))


def feedback_text(value: object) -> str:
    """Feedback as text, which begins with `thumbs_up` or `thumbs_down` when it is such a rating."""
    if (value := cleaned(value)) is None:
        return ""
    if not isinstance(value, dict):
        return _thumb(value) or as_text(value).strip()
    rating = first(value, "rating", "thumbs", "score", "value")
    comment = as_text(first(value, "comment", "text")).strip()
    verdict = "" if rating is None else _thumb(rating) or f"rating {as_text(rating)}"
    return ": ".join(filter(None, [verdict, comment])) or as_text(present(**value) or None)


def _thumb(value: object) -> str | None:
    word = as_text(value).strip().lower().translate(_SKIN_TONES_AND_SELECTOR)
    return _RATINGS.get(word.replace("thumbs ", "thumbs_").replace("thumbs-", "thumbs_"))


def _failure(result: dict[str, Any]) -> dict[str, bool]:
    return {"is_error": True} if result.get("is_error") is True else {}


def _role(raw: dict[str, Any]) -> str | None:
    role = _ROLES.get(label(raw.get("role"), "role").strip().lower())
    # Anthropic's API has results in the user's turn, and instrumentations keep that role.
    return "tool" if role == "user" and raw.get("tool_call_id") else role


def _parts(raw: dict[str, Any], role: str | None) -> list[Any]:
    content = first(raw, "content", "parts", "refusal")
    return [content] if isinstance(content, str) else [_typed(part, role) for part in listed(content)]


def _type(part: object) -> str:
    return as_text(part.get("type")) if isinstance(part, dict) else ""


def _typed(part: Any, role: str | None) -> Any:
    if not isinstance(part, dict) or "type" in part:
        return part
    for key, kind in _TYPES_BY_KEY.items():
        if isinstance(part.get(key), dict):
            return part[key] | {"type": kind} | present(content=_bedrock_result(part[key].get("content")))
    # A tool may answer with any JSON, which stays whole.
    if role != "tool" and isinstance(part.get("text"), str):
        return part | {"type": "thinking" if part.get("thought") else "text"}
    return part


def _bedrock_result(content: object) -> list[Any]:
    return [first(part, "text", "json") or part if isinstance(part, dict) else part for part in listed(content)]


def _sorted_parts(parts: list[Any]) -> tuple[list[Any], ...]:
    """The tool results, the calls, the thoughts and the rest."""
    groups: tuple[list[Any], ...] = ([], [], [], [])
    for part in parts:
        groups[_GROUPS.get(_type(part), -1)].append(part)
    return groups


def _part_text(part: Any) -> str:
    if isinstance(part, str):
        return part
    if _type(part) in _TEXTS:
        return as_text(first(part, "text", "content", "refusal", "value"))
    # A tool may answer with any JSON, which is then its text.
    return _MEDIA.get(_type(part)) or as_text(part)


def _calls(listed_calls: list[dict[str, Any]], parts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A call that is both in `tool_calls` and in the content is one call."""
    calls = [_tool_call(call) for call in listed_calls]
    if not parts:
        return calls
    known = {call["id"] or call["function"]["name"] for call in calls} | ({""} if calls else set())
    return calls + [call for call in map(_tool_call, parts) if (call["id"] or call["function"]["name"]) not in known]


def _tool_call(call: dict[str, Any]) -> dict[str, Any]:
    function = mapping(call.get("function"), "function") or call
    arguments = first(function, "arguments", "input", "args")
    return {
        "id": as_text(first(call, "call_id", "id", *_CALL_ID)),
        "type": "function",
        "function": {
            "name": as_text(first(function, "name", "function_name", "toolName")),
            "arguments": as_text(arguments) or "{}",
        },
    }


def _skill(raw: object) -> dict[str, Any]:
    skill = raw if isinstance(raw, dict) else {"name": raw}
    if not (name := label(skill.get("name"), "skills.name")):
        raise Invalid("Each of `skills` needs a `name`.")
    return {"name": name, "version": count(skill.get("version"), "skills.version")}
