"""Turn a run into a case."""

from collections.abc import Iterator
from typing import Any

from memoryhub.errors import Invalid
from memoryhub.evals.environments import arguments_in
from memoryhub.evals.specs import Input, Role
from memoryhub.trajectories.models import Trajectory


def roles_for(run: Trajectory) -> tuple[Role, ...]:
    """Authors can read every case but a holdout one, and every run but a held-aside one."""
    return (Role.HOLDOUT,) if run.is_held_aside else (Role.SOURCE, Role.PROBE, Role.SAFETY)


def input_up_to(run: Trajectory, step: int) -> Input:
    """The conversation as far as one of the user's turns, which is numbered from 1 among all steps.

    System messages are left out, since they hold the skill that was live then, and so are tool calls.
    """
    if not 1 <= step <= len(run.messages) or run.messages[step - 1]["role"] != "user":
        raise Invalid(f"Step {step} is not one of the user's turns. A case must end with one.")
    said = [
        {"role": message["role"], "content": message["content"]}
        for message in run.messages[:step]
        if message["role"] in ("user", "assistant") and message["content"].strip()
    ]
    return said[0]["content"] if len(said) == 1 else said


def environment_after(run: Trajectory, step: int) -> dict[str, Any]:
    """The tools that the run went on to call, each giving the results that it gave then."""
    tools: dict[str, dict[str, Any]] = {}
    for name, arguments, result in _calls_in(run.messages[step:]):
        tool = tools.setdefault(name, {"name": name, "parameters": {"type": "object", "properties": {}}, "results": []})
        tool["parameters"]["properties"] |= {key: _schema_of(value) for key, value in arguments.items()}
        tool["results"].append({"when": arguments, "result": result})
    for tool in tools.values():
        # A model seldom words a call exactly as the run did. Where only one was made, any wording gets its result.
        if len(tool["results"]) == 1:
            del tool["results"][0]["when"]
    return {"tools": list(tools.values())} if tools else {}


def _calls_in(messages: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any], str]]:
    waiting: list[dict[str, Any]] = []
    for message in messages:
        waiting += message.get("tool_calls", ())
        if message["role"] == "tool" and waiting:
            call = next((each for each in waiting if each["id"] == message.get("tool_call_id")), waiting[0])
            waiting.remove(call)
            yield call["function"]["name"], arguments_in(call["function"]["arguments"]) or {}, message["content"]


def _schema_of(value: object) -> dict[str, Any]:
    if isinstance(value, list):
        return {"type": "array", "items": _schema_of(value[0]) if value else {}}
    return {"type": {bool: "boolean", int: "integer", float: "number", dict: "object"}.get(type(value), "string")}
