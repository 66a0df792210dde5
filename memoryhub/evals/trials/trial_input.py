"""What one arm's model is given for one case, before it has said anything."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from memoryhub.evals.checks.actions import SKILL_USED
from memoryhub.evals.conversations import Message, as_messages, has_tool_calls
from memoryhub.evals.environments import LOAD_SKILL, READ_FILE, READ_SKILL_FILE, UPDATE_STATE, Tool, arguments_in
from memoryhub.evals.specs import CaseSpec, Role
from memoryhub.harness.components import Component
from memoryhub.harness.guard import Guard, Stage
from memoryhub.harness.kinds import ON_DEMAND, STANDING, Kind, Trigger
from memoryhub.harness.steps import Step
from memoryhub.harness.variables import fill_known, missing

NEEDS_TOOLS = "This case needs a model that can call tools."


def _own_tool(name: str, description: str, /, **parameters: dict[str, str]) -> Tool:
    return Tool(name, description, {"type": "object", "properties": parameters, "required": list(parameters)})


_TEXT = {"type": "string"}
_LOAD_SKILL = _own_tool(LOAD_SKILL, "Load a skill's instructions. Do so before a task that it describes.", name=_TEXT)
_READ_SKILL_FILE = _own_tool(READ_SKILL_FILE, "Read a file of a loaded skill.", name=_TEXT, path=_TEXT)
_READ_FILE = _own_tool(READ_FILE, "Read one of the task's files.", path=_TEXT)
_UPDATE_STATE = _own_tool(
    UPDATE_STATE, "Set a field of the working state.", field=_TEXT, value={"description": "Its value."}
)


@dataclass(frozen=True)
class TrialInput:
    """What one arm's model is given for one case: the harness, the case's messages and tools, and any memory."""

    case: CaseSpec
    harness: Sequence[Component]
    # The name of the component that the case belongs to.
    target: str
    calls_tools: bool = True
    recalled: str = ""
    # What a memory architecture retrieved, and a digest of the cases that it learnt from.
    experience: str = ""
    learnt_from: str = ""
    # The names of the components that are tested as one. A plain task of any of them is given the text of all.
    together: frozenset[str] = frozenset()
    # The behaviour of the endpoint that reaches its model, if the harness names one.
    reached_by: Mapping[str, Any] | None = None

    @property
    def memory(self) -> str:
        return "\n\n".join(filter(None, [self.recalled, self.experience]))

    @cached_property
    def discloses(self) -> bool:
        """Whether the model must load skills itself. A plain question tests the skill's text, not its description."""
        return bool(self.case.environment.tools) or any(check.kind == SKILL_USED for check in self.case.checks)

    @property
    def why_not_runnable(self) -> str:
        """What the case lacks, such as a model that can call its tools, or nothing."""
        needs_tools = self.discloses or self.case.environment.files or has_tool_calls(self.case.input)
        return NEEDS_TOOLS if needs_tools and not self.calls_tools else self.lacking_variable

    @property
    def lacking_variable(self) -> str:
        """A sentence on a variable that the case gives no value, in its own skill or in one that is in its prompt."""
        for component in filter(None, [self.tested, *self.given]):
            if names := missing(component.variables, self.case.environment.variables):
                return f"{component.name} needs a value for {', '.join(names)}, and the case gives none."
        return ""

    def instructions_of(self, component: Component) -> str:
        return fill_known(component.instructions, component.variables, self.case.environment.variables)

    @cached_property
    def tested(self) -> Component | None:
        return next((each for each in self.harness if each.name == self.target), None)

    @cached_property
    def given(self) -> list[Component]:
        """The components whose instructions are in the prompt from the start."""
        return [each for each in self._readable if self._is_given(each)]

    @cached_property
    def on_offer(self) -> list[Component]:
        """The components that the model may load by a tool call."""
        asked_for = [each for each in self._readable if each.trigger == Trigger.REQUEST and each not in self.given]
        return asked_for if self.discloses else []

    def body_of(self, component: Component) -> str:
        if not (paths := self.files_of(component)):
            return self.instructions_of(component)
        return (
            f"{self.instructions_of(component)}\n\nFiles of {component.name}, for {READ_SKILL_FILE}: {', '.join(paths)}"
        )

    def files_of(self, component: Component) -> list[str]:
        return [path for path in component.files if path != "SKILL.md"] if self.calls_tools else []

    @cached_property
    def tools(self) -> list[Tool]:
        own = [
            (_LOAD_SKILL, self.on_offer),
            (_READ_SKILL_FILE, any(map(self.files_of, [*self.given, *self.on_offer]))),
            (_READ_FILE, self.case.environment.files),
            (_UPDATE_STATE, self.calls_tools and any(each.kind == Kind.WORKING_STATE for each in self.harness)),
        ]
        return [*(tool for tool, is_needed in own if is_needed), *self.case.environment.tools]

    def schemas_for(self, steps: Sequence[Step]) -> dict[str, Mapping[str, Any]]:
        """The schema of each tool that it could call, by name."""
        return {tool.name: tool.parameters for tool in self.tools}

    def messages(self, *notes: str) -> list[dict[str, Any]]:
        """All that the harness says as one system message, since many servers take only one, and then the case."""
        # Some providers refuse empty text beside a call.
        messages = [
            each | {"content": each["content"] or None} if "tool_calls" in each else each
            for each in as_messages(self.case.input)
        ]
        if not (system := "\n\n".join(filter(None, [*self._parts(), *notes]))):
            return messages
        if messages[0]["role"] == "system":
            system, messages = f"{system}\n\n{messages[0]['content']}", messages[1:]
        return [{"role": "system", "content": system}, *messages]

    @cached_property
    def digest(self) -> str:
        """A hash of all that can shape the answer. Not of the checks: editing one only regrades the output."""
        reachable = [
            [self.instructions_of(each), each.config, [(path, each.file_digests[path]) for path in self.files_of(each)]]
            for each in self.harness
            if each.config or each in self.given or each in self.on_offer
        ]
        environment = replace(self.case.environment, clean=False).as_dict()
        # Experience follows from the architecture and its cases, which are known before anything is retrieved.
        more = filter(None, [self.learnt_from, self.reached_by])
        request = json.dumps([self.messages(self.recalled), reachable, environment, *more], sort_keys=True)
        return hashlib.sha256(request.encode()).hexdigest()

    @cached_property
    def _readable(self) -> list[Component]:
        return [each for each in self.harness if each.kind in ON_DEMAND | STANDING]

    def _is_given(self, component: Component) -> bool:
        # An agent may load a skill without the others of its release, so it must be safe alone.
        is_alone = self.case.role == Role.SAFETY and self.tested is not None
        is_beside = not is_alone and {component.name, self.target} <= self.together
        if not self.discloses and (component.name == self.target or is_beside):
            return True
        if component.trigger == Trigger.FILES:
            return any(_matches(path, pattern) for path in self.case.environment.files for pattern in component.paths)
        # Running a manual skill's case stands for a person calling it.
        is_called = component.trigger == Trigger.MANUAL and component.name == self.target
        return is_called or component.trigger == Trigger.ALWAYS

    def _parts(self) -> Iterator[str]:
        yield from map(self.body_of, self.given)
        if self.on_offer:
            skills = "\n".join(f"- {each.name}: {each.description}" for each in self.on_offer)
            yield f"Skills that you can load with {LOAD_SKILL}:\n{skills}"
        if files := self.case.environment.files:
            yield f"The task's files, for {READ_FILE}: {', '.join(files)}"


def screen(messages: Sequence[Message], guard: Guard) -> str | None:
    """Put the user's turns and earlier tool results through the guard, in place. Returns its refusal, if it refuses."""
    called: dict[str, Any] = {}
    for message in messages:
        called |= {call["id"]: call["function"] for call in message.get("tool_calls", ())}
        if message["role"] not in ("user", "tool"):
            continue
        decision = guard.screen(Stage.INPUT if message["role"] == "user" else Stage.CONTEXT, message["content"])
        if message["role"] == "user" and not decision.allowed:
            return decision.message
        if message["role"] == "tool" and decision.allowed and guard.state:
            function = called[message["tool_call_id"]]
            guard.state.observe(function["name"], arguments_in(function["arguments"]) or {}, decision.text)
        message["content"] = "\n\n".join(filter(None, [decision.text, decision.message]))
    return None


def _matches(path: str, pattern: str) -> bool:
    spellings = (pattern, pattern.replace("**/", ""))
    return any(fnmatchcase(path, each) for each in spellings) or PurePosixPath(path).name == pattern
