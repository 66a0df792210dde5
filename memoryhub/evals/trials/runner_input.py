"""What a team's own agent is given for one trial, and what the harness's guard holds back from it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from memoryhub.evals.conversations import as_messages, input_text
from memoryhub.evals.reported_work import Work
from memoryhub.evals.trials.trial_input import TrialInput, screen
from memoryhub.harness.components import Component
from memoryhub.harness.guard import Guard, Stage
from memoryhub.harness.kinds import ON_DEMAND, RUNNABLE, Kind
from memoryhub.harness.steps import Step, StepKind
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.files.decoding import decode, storable
from memoryhub.lib.files.structured import load_yaml
from memoryhub.lib.text.scripts import BAN_FIELDS, is_script, manifest_without_commands, may_declare_commands

NO_JUDGE = "A rule asks a judge, and a runner has no model to ask."

_MANIFEST = "SKILL.md"
_FRONTMATTER = re.compile(r"\A\s*---(\s.*?)^---", re.DOTALL | re.MULTILINE)
_VERSION_LINE = re.compile(r"^[ \t]*version:[^\n]*\n", re.MULTILINE)


class RunnerInput(TrialInput):
    """A trial's input for a real agent, which loads skills itself and can read every file of its harness."""

    @cached_property
    def discloses(self) -> bool:
        return True

    @cached_property
    def digest(self) -> str:
        files = [[each.name, each.file_digests, sorted(each.executable)] for each in map(_for_a_trial, self.harness)]
        return sha256_of(json.dumps([super().digest, files], sort_keys=True))

    def schemas_for(self, steps: Sequence[Step]) -> dict[str, Mapping[str, Any]]:
        """The schema of each tool, by name. The agent's own tools are not known here, and accept any arguments."""
        own = {step.name: dict[str, Any]() for step in steps}
        schemas = super().schemas_for(steps)
        return own | schemas if own.keys() & schemas else schemas


class Assignment:
    """One trial as a runner receives it. The guard screens it here, so that rules hold whoever wrote the runner."""

    def __init__(self, trial_input: TrialInput) -> None:
        self._trial_input, self._lacked_a_judge = trial_input, False
        self._guard = Guard(trial_input.harness, judge=self._judge)
        self._guard.steps += [Step(StepKind.LOAD, each.name) for each in trial_input.given if each.kind in ON_DEMAND]
        self._components = sorted(self._permitted(), key=lambda each: each.name)
        self._messages = as_messages(trial_input.case.input)
        self._refusal = screen(self._messages, self._guard)
        self._recalled = trial_input.memory and self._guard.screen(Stage.CONTEXT, trial_input.memory).text

    @property
    def refusal(self) -> Work | None:
        """The trial's result if a rule stops its input or it lacks a variable, so that no agent is needed."""
        if why := self._trial_input.lacking_variable:
            return Work("", flaw=why)
        work = Work(self._refusal or "", steps=(), latency_ms=0, input_tokens=0, output_tokens=0)
        return self._ending(work) if self._refusal else None

    def as_json(self) -> dict[str, Any]:
        """The task for the runner, without the case's key, role, checks or reference answer, or what is under test."""
        given = sorted(self._trial_input.given, key=lambda each: each.name)
        standing = [*map(self._trial_input.instructions_of, given), self._recalled, self._guard.context()]
        environment = self._trial_input.case.environment.as_dict()
        return {
            "prompt": input_text(self._messages),
            "messages": self._messages,
            "instructions": "\n\n".join(filter(None, standing)),
            "files": environment.get("files", {}),
            "tools": environment.get("tools", []),
            "variables": environment.get("variables", {}),
            "components": [each.as_json() for each in self._components],
        }

    def screened(self, work: Work) -> Work:
        """The agent's work after the guard has screened its answer, as the user would get it."""
        if work.flaw and not work.output:
            return self._ending(work)
        before = len(self._guard.steps)
        decision = self._guard.screen(Stage.RESPONSE, work.output)
        coda = tuple(self._guard.steps[before:])
        del self._guard.steps[before:]
        return self._ending(replace(work, output=decision.text if decision.allowed else decision.message, coda=coda))

    def _ending(self, work: Work) -> Work:
        # A rule that blocked for want of a judge says nothing of the harness.
        flaw = work.flaw or (NO_JUDGE if self._lacked_a_judge else "")
        return replace(work, flaw=flaw, prelude=tuple(self._guard.steps))

    def _judge(self, question: str, text: str) -> None:
        self._lacked_a_judge = True

    def _permitted(self) -> Iterator[Component]:
        has_policy = any(each.kind == Kind.TOOL_POLICY for each in self._trial_input.harness)
        for stored in self._trial_input.harness:
            component = _for_a_trial(replace(stored, instructions=self._trial_input.instructions_of(stored)))
            if component.kind in RUNNABLE and not self._may_run(component):
                continue
            yield self._under_policy(component) if has_policy else component

    def _under_policy(self, component: Component) -> Component:
        """Without scripts that the policy does not name, or frontmatter that reads as a grant."""
        files = {
            path: content
            for path, content in component.files.items()
            if not is_script(path, content, is_executable=path in component.executable)
            or self._may_run(component, path)
        }
        # Without these, a subagent would have every tool.
        kept = {name: value for name, value in _unnumbered_fields(component).items() if name in ("tools", *BAN_FIELDS)}
        return _with_files(component, files, fields=kept)

    def _may_run(self, component: Component, path: str | None = None) -> bool:
        if not (decision := self._guard.check_script(component, path)).allowed:
            script = "/".join(filter(None, [component.name, path]))
            told = f"{script} was not given to the agent. {decision.message}"
            self._guard.steps.append(Step(StepKind.GUARD, "script", result=told, blocked=True, fired=decision.fired))
        return decision.allowed


def _for_a_trial(component: Component) -> Component:
    """Without its version number, hooks or inline shell.

    The live versions lose theirs too. Otherwise a draft would be judged on the lack of a hook that it has not changed.
    """
    files = {path: content for path, content in component.files.items() if not may_declare_commands(path)}
    return _with_files(replace(component, version=None), files, fields=_unnumbered_fields(component))


def _with_files(component: Component, files: dict[str, bytes], *, fields: dict[str, Any]) -> Component:
    named = fields | {"name": component.name, "description": component.description}
    manifest = storable(manifest_without_commands(named, component.instructions)).encode()
    return replace(component, files=files | {_MANIFEST: manifest}, executable=component.executable.intersection(files))


def _unnumbered_fields(component: Component) -> dict[str, Any]:
    """Its frontmatter without any `version`, or nothing if that cannot be read."""
    with suppress(Invalid, TooLarge):
        front = _FRONTMATTER.match(decode(component.files.get(_MANIFEST, b"")))
        if front and isinstance(fields := load_yaml(_VERSION_LINE.sub("", front[1])), dict):
            return fields
    return {}
