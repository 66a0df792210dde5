"""Read promptfoo's YAML and JSON: a whole config, or a bare list of tests."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from memoryhub.evals.conversations import Input, as_messages
from memoryhub.evals.environments import parse_environment
from memoryhub.evals.formats.columns import REFERENCE, find, names_a_check, plain_name
from memoryhub.evals.formats.drafts import Draft, Source, listed
from memoryhub.evals.formats.inputs import names_an_answer
from memoryhub.evals.formats.other_assertions import assertions_among
from memoryhub.evals.formats.promptfoo.cases import PromptfooTest, drafts_of, input_variables
from memoryhub.evals.formats.promptfoo_assertions import Assertion, Group, is_about_schemas, require_inline
from memoryhub.evals.formats.tags import tag_columns, tags_in
from memoryhub.evals.formats.variables import mentioned_in, require_plain_template, variables_in
from memoryhub.evals.specs import parse_case
from memoryhub.lib import limits
from memoryhub.lib.budgets import check_time
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.files.structured import as_text, load_json

_CONFIG_FIELDS = {"description", "prompts", "tests", "defaultTest", "assertionTemplates", "$schema"}
_TEST_FIELDS = {"description", "vars", "assert", "options", "threshold", "assertScoringFunction", "prompts", "prompt"}
_SYSTEM_PROMPT = re.compile(r"system(?:prompt|message|instructions?)?|skill(?:md|content)?")
_OPTIONS = {"prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts", "transform", "postprocess"}
# A variable that is written into a JSON prompt as JSON.
_DUMPED = re.compile(r"\s?\{\{\s*+([\w.]++)\s*+\|\s*+dump\s*+\}\}\s?")
_PATH = re.compile(r"(?:file|https?|exec|portkey|langfuse|helicone):\S.*|\S+\.(?:txt|md|j2|jsonl?|ya?ml|py|js)")


def read_promptfoo_config(format: str, config: dict[str, Any]) -> Source:
    """Read the tests of a parsed promptfoo config as cases. `format` is "YAML", "JSON" or "JSONL"."""
    reader = _Config(config)
    if unused := [name for name in config if name not in _CONFIG_FIELDS]:
        reader.warnings.append(f"These settings were not imported: {listed(unused)}.")
    return Source(f"promptfoo {format}", reader.drafts(), reader.warnings)


@dataclass(frozen=True)
class _Part:
    """What a test, or `defaultTest`, sets."""

    variables: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    assertions: list[Assertion | Group] = field(default_factory=list)
    threshold: object = None
    scoring: object = None
    description: str = ""
    # The labels or IDs of the prompts that it is for. Empty for all.
    prompts: list[str] = field(default_factory=list)
    tags: list[str] | None = None


@dataclass(frozen=True)
class _Prompt:
    number: int
    names: list[str]
    template: Input

    def is_among(self, wanted: list[str]) -> bool:
        """Whether a test asks for this prompt. `Math:*` and `Math` both stand for the label `Math:Basic`."""
        starts = tuple(each[:-1] if each.endswith("*") else f"{each}:" for each in wanted)
        return any(name in wanted or name.startswith(starts) for name in self.names)


@dataclass
class _Config:
    root: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    used_prompts: set[int] = field(default_factory=set)

    def drafts(self) -> Iterator[Draft]:
        prompts = self._prompts()
        try:
            default = self._part("defaultTest", self.root.get("defaultTest"))
        except Invalid as refusal:  # It may hold assertions, so it becomes a manual check.
            default = _Part(assertions=[Assertion("defaultTest", self.root["defaultTest"], refusal.message)])
        tests = self._list(self.root.get("tests"))
        if len(tests) > limits.CASES_PER_SKILL:
            raise TooLarge(f"The file has more than {limits.CASES_PER_SKILL:,} tests. Split it.")
        for number, raw in enumerate(tests, 1):
            place, test = f"Test {number}", None
            with self._left_out(place):
                own = self._part(place, raw)
                prompt = self._prompt_for(place, own.prompts or default.prompts, prompts)
                test = self._test(place, own, default, prompt)
            if test is not None:
                yield from drafts_of(test, self.warnings)
        self.warnings += [
            f"Prompt {each.number} was left out: A case has one input, made from the first prompt that can be used."
            for each in prompts
            if self.used_prompts and each.number not in self.used_prompts
        ]

    @contextmanager
    def _left_out(self, place: str) -> Iterator[None]:
        """Turn a refusal of one part into a warning."""
        check_time()
        try:
            yield
        except Invalid as refusal:
            self.warnings.append(f"{place} was left out: {refusal.message}")

    def _prompts(self) -> list[_Prompt]:
        """The prompts that can be filled in. The others are named in warnings."""
        prompts = []
        for number, raw in enumerate(self._list(self.root.get("prompts")), 1):
            with self._left_out(f"Prompt {number}"):
                raw = self._resolve(raw)
                names = [as_text(raw.get(name)) for name in ("label", "id")] if isinstance(raw, dict) else []
                prompts.append(_Prompt(number, names, _template(raw)))
        return prompts

    def _prompt_for(self, place: str, wanted: list[str], prompts: list[_Prompt]) -> Input | None:
        if prompt := next((each for each in prompts if not wanted or each.is_among(wanted)), None):
            self.used_prompts.add(prompt.number)
            return prompt.template
        if wanted:
            self.warnings.append(f"{place} is for the prompt {listed(wanted)}, and none of that name can be used.")
        return None

    def _test(self, place: str, own: _Part, default: _Part, prompt: Input | None) -> PromptfooTest:
        variables = default.variables | own.variables
        for name in [name for name in variables if prompt is None and _is_system_file(name, variables[name])]:
            self.warnings.append(f"{listed([variables.pop(name)])} is outside this file. The skill takes its place.")
        options = default.options | own.options
        assertions = own.assertions if options.get("disableDefaultAsserts") else default.assertions + own.assertions
        group = Group(
            place,
            assertions,
            threshold=default.threshold if own.threshold is None else own.threshold,
            transform=options.get("transform") or options.get("postprocess"),
            scoring=own.scoring or default.scoring,
        )

        if prompt is None:
            reference = find(variables, *REFERENCE) if len(variables) > 1 else None
        else:
            asked = {name for message in as_messages(prompt) for name in variables_in(message["content"])}
            reference = find((name for name in variables if name not in asked), *REFERENCE)
        shown = input_variables(variables, group.raw, self.warnings) if prompt is None else []
        if len(shown) > 1:
            self.warnings.append("With no prompt to fill in, a test's variables became labelled lines.")
        return PromptfooTest(
            place=place,
            variables=variables,
            assertions=group,
            shown=shown,
            prompt=prompt,
            reference=reference,
            prefix=as_text(options.get("prefix")),
            suffix=as_text(options.get("suffix")),
            label=own.description,
            expands=not options.get("disableVarExpansion"),
            tools=self._tools() if any(map(is_about_schemas, group.raw)) else [],
            tags=default.tags if own.tags is None else own.tags,
        )

    def _tools(self) -> list[Any]:
        """The tools of the first provider that lists any. promptfoo never runs one, so it has no results for them."""
        for provider in self._list(self.root.get("providers")):
            match provider:
                case {"config": {"tools": [_, *_] as tools} | {"functions": [_, *_] as tools}}:
                    with suppress(Invalid):
                        scripted = [{**self._mapping(tool, "A tool"), "result": "Done."} for tool in tools]
                        return list(parse_environment({"tools": scripted}).as_dict()["tools"])
        return []

    def _part(self, place: str, raw: object) -> _Part:
        match raw:
            case str(path) | {"path": str(path)} if "://" in path or _PATH.fullmatch(path) or path.endswith(".csv"):
                raise Invalid(
                    f"{listed([path])} is outside this file. Paste its tests in here, or import it by itself."
                )
        test = self._mapping(raw, "A test")
        variables = self._mapping(test.get("vars"), "vars")
        options, metadata = self._mapping(test.get("options"), "options"), test.get("metadata")
        others = {name: value for name, value in test.items() if name not in _TEST_FIELDS}
        # A bare list of tests lacks its config, whose assertions read such values as `rubric` or `must_include`.
        if list(self.root) == ["tests"] and not all(map(names_an_answer, variables)):
            values, used = variables | (metadata if isinstance(metadata, dict) else {}), mentioned_in(test)
            others |= {name: value for name, value in values.items() if names_a_check(name) and name not in used}
            variables = {name: value for name, value in variables.items() if name in used or not names_a_check(name)}
        tags = tags_in((variables if len(variables) > 1 else {}) | others, place, self.warnings)
        has_only_tags = isinstance(metadata, dict) and tag_columns(map(str, metadata)) == list(metadata)
        read = [*tag_columns(others), *(["metadata"] if has_only_tags else [])]
        unused = [name for name in others if not names_a_check(name) and name not in read]
        unused += [f"options.{name}" for name in options if name not in _OPTIONS]
        if unused:
            self.warnings.append(f"{place} was imported without {listed(unused)}.")
        if isinstance(metadata, dict) and "conversationId" in metadata:
            self.warnings.append("Each test with a conversationId became a case of its own, without the earlier turns.")
        return _Part(
            variables={name: self._resolve(value) for name, value in variables.items()},
            options=options,
            assertions=[*self._assertions(place, test.get("assert")), *assertions_among(place, others, self.warnings)],
            threshold=test.get("threshold"),
            scoring=test.get("assertScoringFunction"),
            description=as_text(test.get("description")),
            prompts=[as_text(each) for each in self._list(test.get("prompts") or test.get("prompt"))],
            tags=tags,
        )

    def _assertions(self, place: str, raw: object, *, in_set: bool = False) -> list[Assertion | Group]:
        try:
            items = self._list(raw)
        except Invalid as refusal:
            return [Assertion(f"{place}, assert", raw, refusal.message)]
        assertions, count = list[Assertion | Group](), 0
        for number, item in enumerate(items, 1):
            assertions.append(found := self._assertion(f"{place}, assertion {number}", item, in_set=in_set))
            count += len(found.members) or 1 if isinstance(found, Group) else 1
            if count > limits.BATCH_ITEMS:
                raise TooLarge(f"{place} has more than {limits.BATCH_ITEMS:,} assertions. Split it.")
        return assertions

    def _assertion(self, place: str, raw: object, *, in_set: bool) -> Assertion | Group:
        check_time()
        try:
            match raw := self._resolve(raw):
                case {"type": "assert-set", "assert": members, **rest} if members and not in_set:
                    members = self._assertions(place, members, in_set=True)
                    return Group(place, members, rest.get("threshold"), rest.get("weight"), rest.get("transform"))
                case {"value": value, **rest}:
                    raw = rest | {"value": self._resolve(value)}
        except Invalid as refusal:
            return Assertion(place, raw, refusal.message)
        return Assertion(place, raw)

    def _mapping(self, raw: object, name: str) -> dict[str, Any]:
        value = self._resolve(raw)
        require_inline(value)
        if value is not None and not isinstance(value, dict):
            raise Invalid(f"{name} must be a mapping, not {listed([as_text(value)])}.")
        return value or {}

    def _list(self, raw: object) -> list[Any]:
        if (value := self._resolve(raw)) is None:
            return []
        return value if isinstance(value, list) else [value]

    def _resolve(self, value: Any) -> Any:
        """Follow `$ref` within this file. Fields beside it override those of its target."""
        for _ in range(limits.NESTING):
            match value:
                # `$defs` beside it marks a JSON schema, whose references are its own.
                case {"$ref": str(pointer), **rest} if not rest.keys() & {"$defs", "definitions"}:
                    target = self._lookup(pointer)
                    value = target | rest if isinstance(target, dict) else target
                case _:
                    return value
        raise Invalid("Its $ref leads in a circle.")

    def _lookup(self, pointer: str) -> Any:
        if not pointer.startswith("#/"):
            raise Invalid(f"{listed([pointer])} is outside this file.")
        target: Any = self.root
        try:
            for step in pointer[2:].split("/"):
                name = step.replace("~1", "/").replace("~0", "~")
                target = target[int(name) if isinstance(target, list) else name]
        except (LookupError, TypeError, ValueError):
            raise Invalid(f"{listed([pointer])} leads nowhere in this file.") from None
        return target


def _is_system_file(name: str, value: object) -> bool:
    return bool(_SYSTEM_PROMPT.fullmatch(plain_name(name))) and isinstance(value, str) and value.startswith("file://")


def _template(raw: object) -> Input:
    """A prompt as text, or as chat messages."""
    if isinstance(raw, dict):
        raw = raw.get("raw") or raw.get("id") or next(iter(raw), None)
    if isinstance(raw, str) and _PATH.fullmatch(raw) and "{{" not in raw:
        raise Invalid(f"{listed([raw])} is outside this file.")
    if isinstance(raw, str) and (whole := _DUMPED.fullmatch(raw)):
        raw = "{{" + whole[1] + "}}"
    if isinstance(raw, str) and re.match(r'\s*\[\s*\{\s*"', raw):
        raw = load_json(_DUMPED.sub(r'"{{\1}}"', raw))
    template = parse_case({"input": raw}).input
    for message in as_messages(template):
        require_plain_template(message["content"])
    return template
