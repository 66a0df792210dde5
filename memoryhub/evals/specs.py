"""A case as plain data, before it is stored: its shape, its identity and its place in the split."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from memoryhub.evals import environments
from memoryhub.evals.checks.actions import FIT_SCHEMA
from memoryhub.evals.checks.check_types import Check, list_of_texts, parse_check
from memoryhub.evals.conversations import Input, as_messages, parse_input, text_of
from memoryhub.evals.environments import Environment, parse_environment
from memoryhub.harness.folding import fold
from memoryhub.lib import limits
from memoryhub.lib.budgets import Deadline
from memoryhub.lib.digests import sha256_of
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files.decoding import require_storable
from memoryhub.lib.files.structured import as_text
from memoryhub.lib.text.schemas import require_schema

KEY_LENGTH = 100
TAG_LENGTH = 100
MOST_TAGS = 20
_BETWEEN_TAGS = re.compile(r"[,;|\r\n，；、]")
FIELDS = ("key", "role", "input", "expected", "checks", "tags", *environments.FIELDS)
# Compiling a thousand large regexes or schemas would take minutes.
_PARSING_SECONDS = 5


class Role(StrEnum):
    TRAIN = "train"
    SOURCE = "source"
    HOLDOUT = "holdout"
    PROBE = "probe"
    SAFETY = "safety"


@dataclass(frozen=True)
class CaseSpec:
    key: str
    role: Role | None
    input: Input
    expected: str = ""
    checks: tuple[Check, ...] = ()
    environment: Environment = field(default_factory=Environment)
    tags: tuple[str, ...] = ()
    # It says nothing of tags, so keeps those of the case that it replaces.
    keeps_tags: bool = field(default=False, compare=False)
    # Its ID in the file that it was read from, by which an edited file finds it again.
    label: str = field(default="", compare=False)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.input, self.environment.files, self.environment.variables)

    def as_dict(self) -> dict[str, Any]:
        """The JSON that `parse_case` reads."""
        return {
            "key": self.key,
            "role": self.role and self.role.value,
            "input": self.input,
            "expected": self.expected,
            "checks": [check.as_dict() for check in self.checks],
            **({"tags": list(self.tags)} if self.tags else {}),
            **self.environment.as_dict(),
        }


def parse_case(raw: object) -> CaseSpec:
    """Validate `{key?, role?, input, expected?, checks?, tags?, tools?, files?, clean?, variables?}` as a case."""
    if not isinstance(raw, dict):
        raise Invalid('A case must be an object, such as {"input": "Can I return this?"}.')
    require_storable(raw)
    if unknown := [name for name in raw if name not in FIELDS]:
        raise Invalid(f"A case has no field {str(unknown[0])[:60]!r}. Its fields are {', '.join(FIELDS)}.")
    # Before the checks are parsed, so that the limit bounds that work too.
    if sum(len(as_text(value).encode()) for value in raw.values()) > limits.CASE_BYTES:
        raise TooLarge(f"A case may hold at most {limits.CASE_BYTES // limits.MIB} MiB. Shorten it.")
    input, environment = parse_input(raw.get("input")), parse_environment(raw)
    checks = _parse_checks(raw.get("checks"))
    if any(check.kind == FIT_SCHEMA for check in checks):
        _require_schemas(environment)
    return CaseSpec(
        key=_parse_key(raw.get("key")) or f"case-{fingerprint(input, environment.files, environment.variables)[:12]}",
        role=_parse_role(raw.get("role")),
        input=input,
        expected=as_text(raw.get("expected")),
        checks=checks,
        environment=environment,
        tags=parse_tags(raw.get("tags")),
        keeps_tags=raw.get("tags") is None,
    )


def parse_tags(raw: object) -> tuple[str, ...]:
    """Read a list of tags, or one text with commas. Tags that differ only in letter case or spacing are one."""
    if isinstance(raw, str):
        raw = [] if raw.strip() == "[]" else list_of_texts(raw) or raw
    items = raw if isinstance(raw, list) else [raw]
    if any(isinstance(item, dict | list) for item in items):
        raise Invalid('Tags must be a list of texts, such as ["refunds", "vip"].')
    tags: dict[str, str] = {}
    for part in (part for item in items for part in _BETWEEN_TAGS.split(as_text(item))):
        if len(tag := " ".join(part.split())) > TAG_LENGTH:
            raise Invalid(f"A tag may have at most {TAG_LENGTH} characters. Shorten {tag[:30]!r}….")
        if fold(tag):
            tags.setdefault(fold(tag), tag)
        if len(tags) > MOST_TAGS:
            raise Invalid(f"A case may have at most {MOST_TAGS} tags. Remove some.")
    return tuple(tags.values())


def fingerprint(
    input: Input, files: Mapping[str, bytes] | None = None, variables: Mapping[str, str] | None = None
) -> str:
    """A hash of a case's input, files and variables, the same for inputs that differ only in case, width or spacing."""
    folded = [[message["role"], fold(text_of(message))] for message in as_messages(input)]
    folded += sorted(["file", hashlib.sha256(content).hexdigest()] for content in (files or {}).values())
    folded += sorted(["variable", name, fold(value)] for name, value in (variables or {}).items())
    return sha256_of(json.dumps(folded))


def split_role(input: Input, holdout_percent: int) -> Role:
    """Choose train or holdout by a hash of the input, so that no order, file or second import moves a case across."""
    return Role.HOLDOUT if int(fingerprint(input), 16) % 100 < holdout_percent else Role.TRAIN


def _parse_key(raw: object) -> str:
    if isinstance(raw, dict | list | bool):
        raise Invalid("A key must be text.")
    key = as_text(raw).strip()
    if len(key) > KEY_LENGTH:
        raise Invalid(f"A key may have at most {KEY_LENGTH} characters. Shorten {key[:30]!r}….")
    if len(key.splitlines()) > 1:
        raise Invalid(f"A key must fit on one line. Change {key!r}.")
    return key


def _parse_role(raw: object) -> Role | None:
    name = fold(as_text(raw))
    try:
        return Role(name) if name else None
    except ValueError:
        raise Invalid(f"{name[:60]!r} is not a role. Use one of {', '.join(Role)}.") from None


def _require_schemas(environment: Environment) -> None:
    if not environment.tools:
        raise Invalid(f"{FIT_SCHEMA} checks calls against the case's tools, and it has none. Add them.")
    for tool in environment.tools:
        with located(f"The parameters of {tool.name}"):
            require_schema(dict(tool.parameters))


def _parse_checks(raw: object) -> tuple[Check, ...]:
    if raw is None:
        return ()
    if not isinstance(raw, list):
        raise Invalid('The checks must be a list, such as [{"type": "contains", "value": "30 days"}].')
    if len(raw) > limits.BATCH_ITEMS:
        raise TooLarge(f"A case may have at most {limits.BATCH_ITEMS:,} checks. Split it.")
    checks = []
    deadline = Deadline(_PARSING_SECONDS)
    for number, check in enumerate(raw, 1):
        with located(f"Check {number}"):
            deadline.check()
            checks.append(parse_check(check))
    return tuple(checks)


class Side(StrEnum):
    FIRST = "first"
    SECOND = "second"
    TIE = "tie"

    @property
    def other(self) -> "Side":
        return {Side.FIRST: Side.SECOND, Side.SECOND: Side.FIRST}.get(self, self)
