"""Read Claude Code's logs, in which each line adds to a conversation."""

from dataclasses import dataclass, field, replace
from typing import Any

from memoryhub.trajectories.formats.fields import first, label, total_usage, unpacked
from memoryhub.trajectories.formats.messages import Message, read_message
from memoryhub.trajectories.formats.openai import content_id
from memoryhub.trajectories.runs import Run, parse_run


@dataclass
class Conversation:
    started_at: object
    model: str = ""
    messages: list[Message] = field(default_factory=list)
    usage: dict[str, object] = field(default_factory=dict)


def add_record(conversations: dict[str, Conversation], record: dict[str, Any]) -> None:
    """Add a `user` or `assistant` record to the conversation that it belongs to."""
    # A subagent's own log carries the `sessionId` of its parent.
    key = ":".join(filter(None, (label(record.get(name), name) for name in ("sessionId", "agentId"))))
    conversation = conversations.setdefault(key, Conversation(record.get("timestamp")))
    raw = record["message"]
    if record.get("isSidechain"):
        raw["name"] = "subagent"
    conversation.messages += [message | {"skills": _skills(message)} for message in read_message(raw)]
    if raw.get("model") != "<synthetic>":
        conversation.model = conversation.model or label(raw.get("model"), "model")
    # A reply is logged a block at a time, each with the usage so far.
    reply = label(raw.get("id"), "message.id") or str(len(conversation.messages))
    conversation.usage[reply] = raw.get("usage") or conversation.usage.get(reply)


def read_conversation(key: str, conversation: Conversation) -> Run:
    run = {
        "id": key or content_id([conversation.started_at, conversation.messages]),
        "messages": conversation.messages,
        "started_at": conversation.started_at,
        "model": conversation.model,
        "usage": total_usage(conversation.usage.values()),
    }
    return replace(parse_run(run), format="claude-code")


def _skills(message: Message) -> list[object]:
    functions = [call["function"] for call in message.get("tool_calls", [])]
    inputs = [unpacked(function["arguments"]) for function in functions if function["name"] == "Skill"]
    return list(filter(None, (first(given, "skill", "command", "name") for given in inputs if isinstance(given, dict))))
