"""How a run ended, as its steps show. Its outcome plays no part, so each ending has a failure rate worth comparing."""

import re
from typing import NamedTuple

from memoryhub.evolution.models import TOOL_CHARACTERS, Ending
from memoryhub.runs.models import Rules, Run
from memoryhub.runs.rules import calls_a_handoff_tool, tools_called

_ERROR = re.compile(r'(?i)\A\s*(?:error|exception|traceback|timeout|错误|\{\s*"error"\s*:\s*+(?!null|false|""))')
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKS = {
    *("calculate", "calculator", "check", "count", "describe", "fetch", "find", "get", "glob", "grep", "list", "load"),
    *("look", "lookup", "ls", "query", "read", "recall", "retrieve", "search", "show", "think", "view"),
}
_ACTS = {"add", "cancel", "create", "delete", "edit", "remove", "save", "send", "set", "update", "write"}
_HANDS_OVER = {"escalate", "handoff", "handover", "human"}


class FailedCall(NamedTuple):
    tool: str
    step: int
    reply: str


def ending_of(run: Run, rules: Rules) -> tuple[str, str]:
    """The first of the endings that fits a run, and the tool that it is about. Both are empty if it called no tool."""
    if failed := failed_call(run):
        return Ending.ERROR, failed.tool[:TOOL_CHARACTERS]
    called = tools_called(run)
    if calls_a_handoff_tool(run, rules) or any(_HANDS_OVER.intersection(_words(tool)) for tool in called):
        return Ending.HANDOFF, ""
    if actions := [tool for tool in called if not _only_looks(tool)]:
        return Ending.ACTION, actions[-1][:TOOL_CHARACTERS]
    return Ending.NO_ACTION if called else "", ""


def failed_call(run: Run) -> FailedCall | None:
    """The last call that gave an error. One counts only if that tool did not answer well later."""
    names = {call["id"]: call["function"]["name"] for step in run.messages for call in step.get("tool_calls", ())}
    last = {
        step.get("name") or names.get(step.get("tool_call_id"), ""): (number, step["content"][:300])
        for number, step in enumerate(run.messages, start=1)
        if step["role"] == "tool"
    }
    failed = (FailedCall(tool, number, reply) for tool, (number, reply) in last.items() if _ERROR.search(reply))
    return max(failed, key=lambda call: call.step, default=None)


def _only_looks(tool: str) -> bool:
    """By the first verb in its name that is known, so that `WebSearch` looks and `add_to_list` acts."""
    return next((word in _LOOKS for word in _words(tool) if word in _LOOKS or word in _ACTS), False)


def _words(tool: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(tool)]
