"""Run one case as an agent would: the model calls tools, under the harness's guard, until it answers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from memoryhub.evals.checks.actions import UNREADABLE
from memoryhub.evals.environments import LOAD_SKILL, READ_SKILL_FILE, UPDATE_STATE, arguments_in
from memoryhub.evals.judges import questions
from memoryhub.evals.trials.trial_input import TrialInput, screen
from memoryhub.harness.components import Component
from memoryhub.harness.guard import Guard, Stage
from memoryhub.harness.kinds import ON_DEMAND
from memoryhub.harness.steps import Step, StepKind
from memoryhub.lib.errors import Invalid
from memoryhub.lib.files.decoding import decode, storable
from memoryhub.lib.files.structured import as_text
from memoryhub.llm.chat import Messages, Tools
from memoryhub.llm.replies import Reply

MOST_TURNS = 20
MOST_CALLS = 100
# A model is shown this much of a file, and a step keeps this much of a result.
READ_CHARACTERS = 100_000
KEPT_CHARACTERS = 2_000

Ask = Callable[[Messages, Tools], Reply]


def run_case(trial_input: TrialInput, ask: Ask) -> Reply:
    """Execute one trial: ask the model, and give its tool calls scripted results until it answers. Uses no database."""
    return Reply(flaw=why) if (why := trial_input.why_not_runnable) else _ToolLoop(trial_input, ask).to_the_end()


class _ToolLoop:
    def __init__(self, trial_input: TrialInput, ask: Ask) -> None:
        self.trial_input, self._ask = trial_input, ask
        self.guard = Guard(trial_input.harness, judge=self._judge)
        self.replies: list[Reply] = []
        self.loaded: dict[str, Component] = {}
        self.calls: dict[str, list[Mapping[str, Any]]] = defaultdict(list)

    def to_the_end(self) -> Reply:
        for component in self.trial_input.given:
            self._load(component)
        recalled = self.trial_input.memory and self.guard.screen(Stage.CONTEXT, self.trial_input.memory).text
        messages = self.trial_input.messages(recalled, self.guard.context())
        if (refusal := screen(messages, self.guard)) is not None:
            return self._ending(refusal)
        messages[0]["content"] += self._due_skills()
        return self._converse(messages)

    def _converse(self, messages: list[dict[str, Any]]) -> Reply:
        tools = [tool.as_offered() for tool in self.trial_input.tools]
        for _ in range(MOST_TURNS):
            reply = self._say(messages, tools)
            if reply.flaw and not reply.text:
                return self._ending("", flaw=reply.flaw)
            if reply.flaw or not reply.tool_calls:
                decision = self.guard.screen(Stage.RESPONSE, reply.text)
                return self._ending(decision.text if decision.allowed else decision.message, flaw=reply.flaw)
            if len(self.guard.steps) + len(reply.tool_calls) > MOST_CALLS:
                break
            results = [self._answer(call["function"]) + self._due_skills() for call in reply.tool_calls]
            messages = [*messages, *reply.with_results(results)]
        return self._ending("", flaw=f"The model had not answered after {MOST_TURNS} turns or {MOST_CALLS} steps.")

    def _say(self, messages: Messages, tools: Tools = ()) -> Reply:
        self.replies.append(reply := self._ask(messages, tools))
        return reply

    def _answer(self, function: Mapping[str, Any]) -> str:
        name, arguments = storable(function["name"])[:200], arguments_in(function.get("arguments"))
        if arguments is None:
            self._note(StepKind.ACTION, name, {UNREADABLE: storable(as_text(function.get("arguments")))}, blocked=True)
            return "Error: the arguments must be a JSON object."
        own = {LOAD_SKILL: self._load_skill, READ_SKILL_FILE: self._read_skill_file, UPDATE_STATE: self._update_state}
        if name in own and any(tool.name == name for tool in self.trial_input.tools):
            return own[name](arguments)
        return self.guard.call(name, arguments, lambda allowed: self._act(name, allowed))

    def _act(self, name: str, arguments: Mapping[str, Any]) -> str:
        """A call to a tool that the case lacks is a step too: a real agent might have had that tool."""
        environment = self.trial_input.case.environment
        if tool := next((tool for tool in environment.tools if tool.name == name), None):
            result = tool.answer(arguments, earlier=self.calls[name])
            self.calls[name].append(arguments)
            return result
        if any(tool.name == name for tool in self.trial_input.tools):
            return _read(environment.files, arguments)
        return "Error: there is no such tool."

    def _load_skill(self, arguments: Mapping[str, Any]) -> str:
        offered = {each.name: each for each in self.trial_input.on_offer}
        if (component := offered.get(as_text(arguments.get("name")))) is None:
            return f"Error: the skills are {', '.join(offered)}."
        return self._load(component)

    def _load(self, component: Component) -> str:
        if component.name not in self.loaded and component.kind in ON_DEMAND:
            state = self.guard.state
            fits = component.name in state.due_skills() if state and state.governs(component.name) else None
            self._note(StepKind.LOAD, component.name, fits=fits)
        self.loaded[component.name] = component
        return self.trial_input.body_of(component)

    def _due_skills(self) -> str:
        """The bodies of the skills that the working state has just come to call for."""
        due = self.guard.state.due_skills() if self.guard.state else ()
        fresh = [each for each in self.trial_input.harness if each.name in due and each.name not in self.loaded]
        return "".join(f"\n\n{self._load(each)}" for each in fresh if each.kind in ON_DEMAND)

    def _read_skill_file(self, arguments: Mapping[str, Any]) -> str:
        if (component := self.loaded.get(as_text(arguments.get("name")))) is None:
            return "Error: no skill of that name is loaded."
        if (path := as_text(arguments.get("path"))) in component.files:
            self._note(StepKind.READ, f"{component.name}/{path}")
        return _read(component.files, arguments)

    def _update_state(self, arguments: Mapping[str, Any]) -> str:
        return self.guard.change(as_text(arguments.get("field"))[:200], arguments.get("value")) or "Done."

    def _judge(self, question: str, text: str) -> bool | None:
        """A rule's question goes to the model that is being run."""
        asked = questions.whether_it_holds(
            questions.DEFAULT_INSTRUCTIONS, input="", expected="", rubric=question, output=text
        )
        reply = self._say(asked)
        return None if reply.flaw else {"yes": True, "no": False}.get(questions.verdict_in(reply.answer, [text]) or "")

    def _note(self, kind: StepKind, name: str, arguments: Mapping[str, Any] | None = None, **facts: Any) -> None:
        state = self.guard.state.snapshot() if self.guard.state else None
        self.guard.steps.append(Step(kind, name, arguments or {}, state=state, **facts))

    def _ending(self, text: str, flaw: str = "") -> Reply:
        return Reply(
            text=text,
            # A judge that could not be asked made its rule block, which says nothing of the harness.
            flaw=flaw or next((reply.flaw for reply in self.replies if reply.flaw), ""),
            input_tokens=_total(reply.input_tokens for reply in self.replies),
            output_tokens=_total(reply.output_tokens for reply in self.replies),
            latency_ms=_total(reply.latency_ms for reply in self.replies),
            steps=tuple(replace(step, result=step.result[:KEPT_CHARACTERS]) for step in self.guard.steps),
        )


def _read(files: Mapping[str, bytes], arguments: Mapping[str, Any]) -> str:
    if (content := files.get(as_text(arguments.get("path")))) is None:
        return "Error: there is no such file."
    try:
        text = decode(content)
    except Invalid:
        return "Error: the file is not text."
    return text if len(text) <= READ_CHARACTERS else f"{text[:READ_CHARACTERS]}\n[The rest was cut.]"


def _total(counts: Iterable[int | None]) -> int | None:
    """None unless every call reported its own."""
    known = list(counts)
    return None if None in known else min(sum(filter(None, known)), 2**31 - 1)
