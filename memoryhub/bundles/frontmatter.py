"""The YAML at the top of a SKILL.md: find it, read what can be read, and fix the usual slip."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import yaml

from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.files.structured import load_yaml

FRONTMATTER_LENGTH = 32 * 1024

_MAIN_FIELDS = ("name", "description", "allowed-tools", "hooks")
_OPENING = re.compile(r"\ufeff?\s*+---[ \t]*+\r?\n")
_CLOSING = re.compile(r"^---[ \t]*+\r?$", re.MULTILINE)
# A top-level key, with the indented lines and list items under it.
_ENTRY = re.compile(
    r"^(?P<key>[\w-]++):(?P<value>[^\r\n]*+(?:(?:\r?\n|(?!))++[ \t-][^\r\n]*+|(?!))*+)",
    re.MULTILINE,
)
_NAME = re.compile(r"""^["']?name["']?[ \t]*:[^\r\n]*(?:\r?\n[ \t][^\r\n]*)*""", re.MULTILINE)
_STARTS_PLAIN = re.compile(r"""[ \t]+[^\s"'\[{|>&*!#]""")
_COMMENT = re.compile(r"\s#.*")
_COLON = re.compile(r":(?:\s|$)")


@dataclass(frozen=True)
class Frontmatter:
    """A SKILL.md, cut around its YAML."""

    opening: str
    yaml: str
    closing: str
    body: str

    @property
    def first_line(self) -> int:
        return self.opening.count("\n") + 1


@dataclass(frozen=True)
class Slip:
    """A value that needs quotes, as in `description: Use when: refunds`."""

    line: int
    fixed: str


def split(skill_md: str) -> Frontmatter | None:
    """Cut a SKILL.md around its frontmatter. None if it has none."""
    opening = _OPENING.match(skill_md)
    closing = opening and _CLOSING.search(skill_md, opening.end())
    if not opening or not closing:
        return None
    return Frontmatter(opening[0], skill_md[opening.end() : closing.start()], closing[0], skill_md[closing.end() :])


def load(front: Frontmatter) -> dict[str, Any]:
    """Parse the frontmatter's fields strictly, and refuse invalid YAML."""
    if len(front.yaml) > FRONTMATTER_LENGTH:
        raise TooLarge(f"It is over the limit of {FRONTMATTER_LENGTH:,} characters. Move text into the body.")
    # Blank lines stand in for the opening, so that an error names the line of the file.
    fields = load_yaml("\n" * (front.first_line - 1) + front.yaml)
    if fields is not None and not isinstance(fields, dict):
        raise Invalid(f"Line {front.first_line} does not begin a field. Write `key: value` on each line.")
    return fields or {}


def salvage(front: Frontmatter) -> dict[str, Any]:
    """Read invalid frontmatter with missing quotes added or, failing that, its main fields one by one."""
    with suppress(Invalid, TooLarge):
        return load(without_slips(front))
    entries = {entry["key"]: entry for entry in _ENTRY.finditer(front.yaml[:FRONTMATTER_LENGTH])}
    fields = {}
    for key in filter(entries.__contains__, _MAIN_FIELDS):
        with suppress(Invalid, TooLarge):
            if isinstance(field := load_yaml(_with_quotes(entries[key])), dict):
                fields.update(field)
    return fields


def slips(front: Frontmatter) -> Iterator[Slip]:
    """The values in the frontmatter that hold a colon and so need quotes, each with its fix."""
    for entry in _ENTRY.finditer(front.yaml[:FRONTMATTER_LENGTH]):
        if (fixed := _with_quotes(entry)) != entry[0]:
            yield Slip(front.first_line + front.yaml.count("\n", 0, entry.start()), fixed)


def cut_description(front: Frontmatter) -> Slip | None:
    """Find an unquoted description that YAML ends at a `#`, as in `description: Posts to #returns`."""
    for entry in _ENTRY.finditer(front.yaml[:FRONTMATTER_LENGTH]):
        if entry["key"] == "description" and _STARTS_PLAIN.match(value := entry["value"]) and _COMMENT.search(value):
            return Slip(front.first_line + front.yaml.count("\n", 0, entry.start()), _quoted(entry))
    return None


def without_slips(front: Frontmatter) -> Frontmatter:
    """The frontmatter with quotes around each value that holds a colon."""
    if len(front.yaml) > FRONTMATTER_LENGTH:
        return front
    return replace(front, yaml=_ENTRY.sub(_with_quotes, front.yaml))


def with_name(front: Frontmatter, name: str) -> Frontmatter:
    """The frontmatter with a valid name in place of its own, or before its other fields if it has none."""
    line = yaml.safe_dump({"name": name}).strip()
    written, found = _NAME.subn(line, front.yaml)
    return replace(front, yaml=written if found else f"{line}\n{front.yaml}")


def with_description(front: Frontmatter, description: str) -> Frontmatter:
    line = f"description: {json.dumps(description, ensure_ascii=False)}"
    written = _ENTRY.sub(lambda entry: line if entry["key"] == "description" else entry[0], front.yaml)
    return replace(front, yaml=written)


def with_config(front: Frontmatter, config: Mapping[str, Any]) -> Frontmatter:
    others = _ENTRY.sub(lambda entry: "" if entry["key"] == "config" else entry[0], front.yaml).rstrip()
    written = yaml.safe_dump({"config": dict(config)}, allow_unicode=True, sort_keys=False, width=120)
    return replace(front, yaml=f"{others}\n{written}")


def with_plain_values(front: Frontmatter, *keys: str) -> Frontmatter:
    """The frontmatter with the value of each of these keys quoted as text, where YAML cannot read it."""

    def quote(entry: re.Match[str]) -> str:
        if entry["key"] in keys:
            try:
                load_yaml(entry[0])
            except Invalid:
                return f"{entry['key']}: {json.dumps(entry['value'].strip(), ensure_ascii=False)}"
        return entry[0]

    return front if len(front.yaml) > FRONTMATTER_LENGTH else replace(front, yaml=_ENTRY.sub(quote, front.yaml))


def _with_quotes(entry: re.Match[str]) -> str:
    key, value = entry["key"], entry["value"]
    # Only a description runs over several lines. Elsewhere, an indented `key: value` is a misplaced field.
    suspect = value if key == "description" else value.partition("\n")[0]
    if not _STARTS_PLAIN.match(value) or not _COLON.search(_COMMENT.sub("", suspect)):
        return entry[0]
    return _quoted(entry)


def _quoted(entry: re.Match[str]) -> str:
    text = " ".join(filter(None, map(str.strip, entry["value"].split("\n"))))
    return f"{entry['key']}: {json.dumps(text, ensure_ascii=False)}"
