"""Make cases of promptfoo's tests, whether they came from a config or from a table."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from memoryhub.evals.checks.check_types import RUBRIC
from memoryhub.evals.conversations import Input, as_messages
from memoryhub.evals.formats.columns import INPUT, REFERENCE, find
from memoryhub.evals.formats.drafts import Draft, listed, manual_check
from memoryhub.evals.formats.inputs import conversation_in, input_of, is_surely_input, names_an_answer
from memoryhub.evals.formats.promptfoo_assertions import Group, checks_of, is_about_schemas, require_inline
from memoryhub.evals.formats.tags import tag_columns
from memoryhub.evals.formats.variables import Variables, mentioned_in, variables_in
from memoryhub.lib.errors import Invalid, located
from memoryhub.lib.files.structured import as_text


@dataclass(frozen=True)
class PromptfooTest:
    """One test of a promptfoo file. Without a `prompt`, the input is made of the variables named in `shown`."""

    place: str
    variables: dict[str, Any]
    assertions: Group
    shown: list[str]
    prompt: Input | None = None
    reference: str | None = None
    prefix: str = ""
    suffix: str = ""
    label: str = ""
    expands: bool = False
    role: str | None = None
    tools: list[Any] = field(default_factory=list)
    tags: list[str] | None = None


def drafts_of(test: PromptfooTest, warnings: list[str]) -> Iterator[Draft]:
    """Yield a case for each combination of a test's variables. One that cannot be imported becomes a warning."""
    if test.prompt is None and not test.shown:
        why = "Each of its variables may be its answer." if test.variables else "It has no prompt and no variables."
        warnings.append(f"{test.place} was left out: {why}")
        return
    for values in _combinations(test):
        try:
            for value in values.values():
                require_inline(value)
        except Invalid as refusal:
            warnings.append(f"{test.place} was left out: {refusal.message}")
            return
        with located(test.place):
            variables = Variables(values).resolved()
            fields = {
                "role": test.role,
                "input": _input(test, variables, warnings),
                "expected": variables.values.get(test.reference or ""),
                "checks": [
                    _runnable(test, check, warnings) for check in checks_of(test.assertions, variables, warnings)
                ],
                "tools": test.tools,
                "tags": test.tags,
            }
        yield Draft(test.place, fields, test.label)


def input_variables(variables: Mapping[str, Any], assertions: Sequence[Any], warnings: list[str]) -> list[str]:
    """The variables that make the input when the prompt is not known.

    One that is named like an answer, or that an assertion uses, may be the answer, so the model is not shown it.
    Nor is it shown a category that stands beside a question.
    """
    if find(variables, *INPUT):
        variables = {name: value for name, value in variables.items() if name not in tag_columns(variables)}
    if len(variables) < 2:
        return list(variables)
    asked = [name for name in variables if not names_an_answer(name)]
    inside = {each for name in asked for each in variables_in(as_text(variables[name])) if each != name}
    asked = [name for name in asked if name not in inside] or asked

    def unused_by(some: Sequence[Any]) -> list[str]:
        used = mentioned_in(list(some))
        return [name for name in asked if name not in used or is_surely_input(name, variables[name])]

    # A rubric often repeats the subject of the question, which is then all that there is to ask.
    rubrics_aside = [each for each in assertions if not (isinstance(each, dict) and each.get("type") == RUBRIC)]
    shown = unused_by(assertions) or unused_by(rubrics_aside) or (asked if len(asked) == 1 else [])
    if hidden := [name for name in variables if name not in (*shown, *inside, find(variables, *REFERENCE))]:
        warnings.append(
            f"With no prompt to fill in, {listed(hidden)} stayed out of the input, since it may give the answer away. "
            "If the model needs it, write the prompt into the file."
        )
    return shown


def _combinations(test: PromptfooTest) -> Iterator[dict[str, Any]]:
    """Each set of values for a test: promptfoo runs it once for each item of a variable that is a list of texts."""
    choices = [
        value if test.expands and isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in test.variables.values()
    ]
    for values in itertools.product(*choices):
        yield dict(zip(test.variables, values, strict=True))


def _runnable(test: PromptfooTest, check: dict[str, Any], warnings: list[str]) -> dict[str, Any]:
    if test.tools or not is_about_schemas(check):
        return check
    why = "No provider in this file lists the tools, so their schemas are not known."
    return manual_check(f"{test.place}, {check['type']}", f"The answer passes the {check['type']} check", why, warnings)


def _input(test: PromptfooTest, variables: Variables, warnings: list[str]) -> Input:
    if test.prompt is None:
        input = input_of({name: variables.values[name] for name in test.shown})
        variables.text(input)
    else:
        input = _filled_prompt(test.prompt, test.place, variables, warnings)
    if isinstance(input, str):
        return test.prefix + input + test.suffix
    if test.prefix or test.suffix:
        input[0]["content"] = test.prefix + as_text(input[0].get("content"))
        input[-1]["content"] = as_text(input[-1].get("content")) + test.suffix
    return input


def _filled_prompt(prompt: Input, place: str, variables: Variables, warnings: list[str]) -> Input:
    """Fill in a prompt. As in promptfoo, text that turns out to be chat messages in JSON is a conversation."""
    messages = as_messages(prompt)
    for message in messages:
        message["content"], missing = variables.fill(message["content"])
        if missing:
            warnings.append(f"{place} does not set {listed(missing)}, which was left empty in the prompt.")
    if not isinstance(prompt, str):
        return messages
    text: str = messages[0]["content"]
    return conversation_in(text) or text
