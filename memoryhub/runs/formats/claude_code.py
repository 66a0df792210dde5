"""Read Claude Code's logs, in which each line adds to a conversation: those that it saves, and those that it prints."""

from dataclasses import dataclass, field, replace
from typing import Any

from memoryhub.lib.budgets import keep
from memoryhub.runs.formats.fields import first, label, mapping, mappings, total_usage, unpacked
from memoryhub.runs.formats.messages import CUT_SHORT, SUBAGENT, Message, closing_notes, read_message, unread_parts
from memoryhub.runs.formats.openai import content_id
from memoryhub.runs.formats.reported import ReportedRun, parse_run

_OUTPUT_TAGS = ("<local-command-stdout>", "<local-command-stderr>", "<bash-stdout>", "<bash-stderr>")
_NO_MODEL = "<synthetic>"
_TOKENS = {
    "inputTokens": "input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "outputTokens": "output_tokens",
}


@dataclass
class Conversation:
    """The records of one session or subagent, gathered until the file ends."""

    started_at: object
    # By `--output-format stream-json`.
    is_printed: bool
    model: str = ""
    messages: list[Message] = field(default_factory=list)
    usage: dict[str, object] = field(default_factory=dict)
    last_reply: str = ""
    # Further blocks of text, by the place of their message. Joining each as it came would take quadratic time.
    sequels: dict[int, list[str]] = field(default_factory=dict)
    uuids: set[str] = field(default_factory=set)
    has_result: bool = False
    fault: str = ""
    denials: list[str] = field(default_factory=list)
    ignored: set[str] = field(default_factory=set)


def add_record(conversations: dict[str, Conversation], record: dict[str, Any]) -> None:
    """Add a `user` or `assistant` record to the conversation that it belongs to."""
    is_printed = "session_id" in record and "sessionId" not in record
    if (conversation := conversations.get(key := _key(record))) is None:
        conversation = conversations[key] = Conversation(keep(record.get("timestamp")), is_printed)
    # A session that is resumed, or moved to another folder, may write its earlier records again.
    if uuid := label(record.get("uuid"), "uuid"):
        if uuid in conversation.uuids:
            return
        conversation.uuids.add(keep(uuid))
    raw = record["message"]
    messages = keep(list(read_message(raw | {"role": "system"} if _is_note(record) else raw)))
    conversation.ignored |= unread_parts(raw)
    if record.get("isSidechain") or record.get("parent_tool_use_id"):
        messages = [message | {"name": SUBAGENT} for message in messages]
    if raw.get("model") != _NO_MODEL:
        conversation.model = conversation.model or label(raw.get("model"), "model")
    # A reply is logged a block at a time, each with the usage so far.
    reply = label(raw.get("id"), "message.id") or str(len(conversation.messages))
    if reply == conversation.last_reply and all(map(_is_only_text, [*conversation.messages[-1:], *messages])):
        sequel = conversation.sequels.setdefault(len(conversation.messages) - 1, [])
        sequel += [message["content"] for message in messages]
    else:
        conversation.messages += messages
    conversation.last_reply = reply
    conversation.usage[reply] = keep(raw.get("usage")) or conversation.usage.get(reply)


def add_result(conversations: dict[str, Conversation], record: dict[str, Any]) -> None:
    """Take the token totals, failure and denied tools of a `result` record into its conversation.

    A printed log ends with one, and with one more for each turn that a subagent's report began.
    """
    if (conversation := conversations.get(_key(record))) is None:
        return
    conversation.has_result = True
    # Printed replies have the usage of their first moment. These totals are whole, with the subagents' share.
    if totals := mapping(record.get("modelUsage"), "modelUsage"):
        conversation.usage = {
            model: {ours: keep(mapping(counts, "modelUsage").get(theirs)) for theirs, ours in _TOKENS.items()}
            for model, counts in totals.items()
        }
    if record.get("is_error"):
        conversation.fault = "Claude Code ended with an error."
    for denial in mappings(record.get("permission_denials"), "permission_denials"):
        tool = label(denial.get("tool_name"), "tool_name")
        conversation.denials.append(keep(f"Claude Code was denied a use of {tool}. Allow it with --allowedTools."))


def read_conversation(key: str, conversation: Conversation) -> ReportedRun:
    """Make a run of a whole conversation. `key` is its session's id, then the subagent's if it is one."""
    for place, texts in conversation.sequels.items():
        conversation.messages[place]["content"] += "".join(texts)
    failed = {message.get("tool_call_id") for message in conversation.messages if message.get("is_error")}
    messages = [message | {"skills": _skills(message, failed)} for message in conversation.messages]
    fault = CUT_SHORT if conversation.is_printed and not conversation.has_result else conversation.fault
    # A session that is resumed prints only what is new, which under the same id would contradict the first part.
    has_id = key and not conversation.is_printed
    run = {
        "id": key if has_id else content_id([conversation.started_at, messages]),
        "messages": [*messages, *closing_notes(handicaps=conversation.denials, fault=fault)],
        "session_id": key.partition(":")[0],
        "started_at": conversation.started_at,
        "model": conversation.model,
        "usage": total_usage(conversation.usage.values()),
    }
    return replace(parse_run(run), format="claude-code", ignored=frozenset(conversation.ignored))


def _key(record: dict[str, Any]) -> str:
    # A subagent's own log carries the `sessionId` of its parent.
    session = label(first(record, "sessionId", "session_id"), "sessionId")
    return ":".join(filter(None, [session, label(record.get("agentId"), "agentId")]))


def _is_note(record: dict[str, Any]) -> bool:
    """Whether Claude Code wrote it itself: a skill's text, a nudge, a summary, an error, or a command's output."""
    content = record["message"].get("content")
    is_output = record["type"] == "user" and isinstance(content, str) and content.startswith(_OUTPUT_TAGS)
    is_marked = any(map(record.get, ("isSynthetic", "isMeta", "isCompactSummary")))
    return is_output or is_marked or record["message"].get("model") == _NO_MODEL


def _is_only_text(message: Message) -> bool:
    return message["role"] == "assistant" and message.keys() <= {"role", "content", "name"}


def _skills(message: Message, failed: set[object]) -> list[object]:
    functions = [call["function"] for call in message.get("tool_calls", []) if call["id"] not in failed]
    inputs = [unpacked(function["arguments"]) for function in functions if function["name"] == "Skill"]
    return list(filter(None, (first(given, "skill", "command", "name") for given in inputs if isinstance(given, dict))))
