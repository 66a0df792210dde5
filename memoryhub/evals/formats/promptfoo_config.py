"""promptfoo's YAML and JSON: a whole config, or a bare list of tests."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from memoryhub import limits
from memoryhub.errors import Invalid, TooLarge
from memoryhub.evals.formats.columns import REFERENCE, find
from memoryhub.evals.formats.drafts import READING_SECONDS, Draft, Source, listed
from memoryhub.evals.formats.promptfoo_assertions import require_inline
from memoryhub.evals.formats.promptfoo_tests import PromptfooTest, drafts_of
from memoryhub.evals.formats.templates import require_plain, variables_in
from memoryhub.evals.specs import Input, as_messages, parse_case
from memoryhub.text.deadlines import Deadline
from memoryhub.text.structured import as_text, load_json

_CONFIG_FIELDS = {"description", "prompts", "tests", "defaultTest", "assertionTemplates", "$schema"}
_TEST_FIELDS = {"description", "vars", "assert", "options"}
_OPTIONS = {"prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts"}
_PATH = re.compile(r"(?:file|https?|exec|portkey|langfuse|helicone):\S.*|\S+\.(?:txt|md|j2|jsonl?|ya?ml|py|js)")


def read_promptfoo_config(format: str, config: dict[str, Any]) -> Source:
    reader = _Config(config)
    if unused := [name for name in config if name not in _CONFIG_FIELDS]:
        reader.warnings.append(f"These settings were not imported: {listed(unused)}.")
    return Source(f"promptfoo {format}", reader.drafts(), reader.warnings)


@dataclass(frozen=True)
class _Part:
    """What a test, or `defaultTest`, sets."""

    variables: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    assertions: list[tuple[str, object]] = field(default_factory=list)
    description: str = ""


@dataclass
class _Config:
    root: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    deadline: Deadline = field(default_factory=lambda: Deadline(READING_SECONDS))

    def drafts(self) -> Iterator[Draft]:
        prompt = self._prompt()
        default = _Part()
        with self._left_out("defaultTest"):
            default = self._part("defaultTest", self.root.get("defaultTest"))
        tests = self._list(self.root.get("tests"))
        if len(tests) > limits.CASES_PER_SKILL:
            raise TooLarge(f"The file has more than {limits.CASES_PER_SKILL:,} tests. Split it.")
        for number, raw in enumerate(tests, 1):
            place, own = f"Test {number}", None
            with self._left_out(place):
                own = self._part(place, raw)
            if own is not None:
                yield from drafts_of(self._test(place, own, default, prompt), self.warnings)

    @contextmanager
    def _left_out(self, place: str) -> Iterator[None]:
        """Turn a refusal of one part into a warning."""
        self.deadline.check()
        try:
            yield
        except Invalid as refusal:
            self.warnings.append(f"{place} was left out: {refusal.message}")

    def _prompt(self) -> Input | None:
        """The first prompt that can be filled in. A case has one input, so the others are named."""
        prompt = None
        for number, raw in enumerate(self._list(self.root.get("prompts")), 1):
            with self._left_out(f"Prompt {number}"):
                template = _template(self._resolve(raw))
                if prompt is not None:
                    raise Invalid("A case has one input, made from the first prompt that can be used.")
                prompt = template
        return prompt

    def _test(self, place: str, own: _Part, default: _Part, prompt: Input | None) -> PromptfooTest:
        variables = default.variables | own.variables
        options = default.options | own.options
        assertions = own.assertions if options.get("disableDefaultAsserts") else default.assertions + own.assertions
        if assertions and options.get("transform"):
            self.warnings.append(f"{place}: its assertions were left out, since they test a transformed output.")
            assertions = []

        if prompt is None:
            reference = find(variables, *REFERENCE) if len(variables) > 1 else None
        else:
            asked = {name for message in as_messages(prompt) for name in variables_in(message["content"])}
            reference = find((name for name in variables if name not in asked), *REFERENCE)
        shown = [name for name in variables if name != reference]
        if prompt is None and len(shown) > 1:
            self.warnings.append("With no prompt to fill in, a test's variables became labelled lines.")
        return PromptfooTest(
            place=place,
            variables=variables,
            assertions=assertions,
            shown=shown,
            prompt=prompt,
            reference=reference,
            prefix=as_text(options.get("prefix")),
            suffix=as_text(options.get("suffix")),
            label=own.description,
            expands=not options.get("disableVarExpansion"),
        )

    def _part(self, place: str, raw: object) -> _Part:
        test = self._mapping(raw, "A test")
        if "path" in test:
            raise Invalid(f"{listed([as_text(test['path'])])} is outside this file.")
        variables = self._mapping(test.get("vars"), "vars")
        options = self._mapping(test.get("options"), "options")
        unused = [name for name in test if name not in _TEST_FIELDS]
        unused += [f"options.{name}" for name in options if name not in _OPTIONS]
        if unused:
            self.warnings.append(f"{place} was imported without {listed(unused)}.")
        return _Part(
            variables={name: self._resolve(value) for name, value in variables.items()},
            options=options,
            assertions=self._assertions(place, test.get("assert")),
            description=as_text(test.get("description")),
        )

    def _assertions(self, place: str, raw: object, *, in_set: bool = False) -> list[tuple[str, object]]:
        assertions: list[tuple[str, object]] = []
        for number, item in enumerate(self._list(raw), 1):
            where = f"{place}, assertion {number}"
            with self._left_out(where):
                match self._resolve(item):
                    # Without a threshold a set passes when all of its members do, as a case does.
                    case {"type": "assert-set", "assert": members, **rest} if not in_set and ("threshold" not in rest):
                        assertions += self._assertions(where, members, in_set=True)
                    case {"value": value} as assertion:
                        assertions.append((where, assertion | {"value": self._resolve(value)}))
                    case assertion:
                        assertions.append((where, assertion))
            if len(assertions) > limits.BATCH_ITEMS:
                raise TooLarge(f"{place} has more than {limits.BATCH_ITEMS:,} assertions. Split it.")
        return assertions

    def _mapping(self, raw: object, name: str) -> dict[str, Any]:
        value = self._resolve(raw)
        require_inline(value)
        if value is not None and not isinstance(value, dict):
            raise Invalid(f"{name} must be a mapping, not {listed([as_text(value)])}.")
        return value or {}

    def _list(self, raw: object) -> list[Any]:
        value = self._resolve(raw)
        if value is None:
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


def _template(raw: object) -> Input:
    """A prompt as text, or as chat messages."""
    if isinstance(raw, dict):
        raw = raw.get("raw") or raw.get("id") or next(iter(raw), None)
    if isinstance(raw, str) and _PATH.fullmatch(raw) and "{{" not in raw:
        raise Invalid(f"{listed([raw])} is outside this file.")
    if isinstance(raw, str) and re.match(r'\s*\[\s*\{\s*"', raw):
        raw = load_json(raw)
    template = parse_case({"input": raw}).input
    for message in as_messages(template):
        require_plain(message["content"])
    return template
