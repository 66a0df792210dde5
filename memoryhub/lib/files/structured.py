"""Read JSON and YAML from strangers: bounded, storable, and with errors that name the line."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from memoryhub.lib import limits
from memoryhub.lib.budgets import budget, spend
from memoryhub.lib.errors import Invalid, Refusal, TooLarge, located
from memoryhub.lib.files.decoding import line_at, require_storable

_MAX_DIGITS = 300
_MAX_ALIASED_SIZE = 16 * limits.MIB
# What a value costs beside its text, so that a bomb of empty lists counts too.
_VALUE_SIZE = 16

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_INSIDE_QUOTES = r'(?:[^"\\]++|\\.|(?!))*+'
_JSON_TOKEN = re.compile(rf'(?P<text>"{_INSIDE_QUOTES}")(?P<colon>\s*:)?|[\[\]{{}}]|[-+.\w]+')
_YAML_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_YAML_TEXT_TAGS = {"!", "tag:yaml.org,2002:str"}
_YAML_TAGS = {None, *_YAML_TEXT_TAGS} | {
    f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "seq", "map")
}
_YAML_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_encode = json.JSONEncoder(ensure_ascii=False).encode


class _Spelled(float):
    """A number that keeps its spelling, such as 19.90 or 1e3, for wherever it is used as text."""

    __slots__ = ("spelling",)
    spelling: str

    def __str__(self) -> str:
        return self.spelling


yaml.SafeDumper.add_representer(_Spelled, yaml.SafeDumper.represent_float)


def load_json(text: str, *, first_line: int = 1) -> Any:
    """Parse untrusted JSON within limits. Errors name the line, counted from `first_line`."""
    spend(count_values(text))
    try:
        value = json.loads(text, object_pairs_hook=_object, parse_int=_number, parse_float=_float)
        require_storable(value)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        line = first_line + error.lineno - 1
        raise Invalid(f"Line {line}, column {error.colno} is not valid JSON: {cause}.") from None
    except (Refusal, RecursionError) as error:
        _raise_with_line(text, first_line)
        raise (error if isinstance(error, Refusal) else _too_deep()) from None
    return value


_NO_MARKS = bytes(set(range(256)) - set(b'",[{'))


def count_values(text: str, most: int | None = None) -> int:
    """Count the values in JSON text, or in the start of some, without parsing it. Refuses more than `most`."""
    most = most or limits.JSON_VALUES
    count, quotes, escape = 0, 0, ""
    for start in range(0, len(text), limits.MIB):
        part = (escape + text[start : start + limits.MIB]).encode(errors="replace")
        if b"\\" in part:
            part = part.replace(b"\\\\", b"").replace(b'\\"', b"")
        # Two quotes with nothing between them change nothing, and most pairs are like that once the words are gone.
        escape, pieces = "\\" * part.endswith(b"\\"), part.translate(None, _NO_MARKS).replace(b'""', b"").split(b'"')
        count += sum(map(len, pieces[quotes % 2 :: 2]))
        quotes += len(pieces) - 1
        if count > most:
            raise TooLarge(f"This JSON holds more than {most:,} values. Split it.")
    return count


@budget()
def load_yaml(text: str) -> Any:
    """Parse one YAML document into JSON's types.

    As in YAML 1.2, `Yes`, `no`, `12:30` and dates are text. So are keys, and numbers that JSON would not
    allow, such as `007` and `+4930123`.
    """
    if found := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = line_at(text, found.start())
        raise Invalid(f"Line {line} holds U+{ord(found[0]):04X}, which YAML does not allow. Remove it.")
    try:
        return _YamlBuilder(yaml.parse(text, _YAML_PARSER)).document()
    except yaml.MarkedYAMLError as error:
        place = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "This"
        start = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise Invalid(f"{place} is not valid YAML: {error.problem}{start}.") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise Invalid(f"This is not valid YAML: {error}.") from None


def as_text(value: object) -> str:
    """Text as it is, null as nothing, and any other value as JSON, with its numbers as they were typed."""
    if value is None:
        return ""
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_encode(str(key))}: {_as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    return value.spelling if isinstance(value, _Spelled) else _encode(value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        _add(mapping, key, value)
    return mapping


def _add(mapping: dict[str, Any], key: str, value: object = None) -> None:
    if key in mapping:
        raise Invalid(f"The key {key[:60]!r} appears twice. Keep one.")
    mapping[key] = value


def _number(token: str) -> Any:
    if len(token) > _MAX_DIGITS and token.lstrip("-").isdigit():
        raise TooLarge(f"A number has more than {_MAX_DIGITS} digits. Put it in quotes.")
    return int(token) if token.lstrip("-").isdigit() else _float(token)


def _float(token: str) -> float:
    if repr(number := float(token)) != token:
        number = _Spelled(number)
        number.spelling = token
    return number


def _too_deep() -> TooLarge:
    return TooLarge(f"Values are nested more than {limits.NESTING} deep. Flatten them.")


def _raise_with_line(text: str, first_line: int) -> None:
    """Find a fault again, token by token: the fast parser does not tell its hooks where they are."""
    open_values: list[dict[str, Any]] = []
    for token in _JSON_TOKEN.finditer(text):
        try:
            if token[0] in ("[", "{"):
                open_values.append({})
                if len(open_values) > limits.NESTING:
                    raise _too_deep()
            elif token[0] in ("]", "}"):
                open_values.pop()
            else:
                scalar = json.loads(token["text"] or token[0], parse_int=_number)
                require_storable(scalar)
                if token["colon"]:
                    _add(open_values[-1], scalar)
        except Refusal:
            with located(f"Line {first_line + line_at(text, token.start()) - 1}"):
                raise
        except (ValueError, IndexError):
            return


@dataclass
class _YamlBuilder:
    """Builds values from parser events, so that limits apply before the work is done."""

    events: Iterator[Any]
    anchors: dict[str, tuple[Any, int]] = field(default_factory=dict)
    size: int = 0
    aliased_size: int = 0
    line: int = 1

    def document(self) -> Any:
        document = None
        try:
            for event in self.events:
                if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                    if document is not None:
                        self.line = event.start_mark.line + 1  # type: ignore[union-attr]
                        raise Invalid("A second document starts here. Keep one in a file.")
                    document = value
        except Refusal:
            with located(f"Line {self.line}"):
                raise
        # Aliases can nest values more deeply than the text does.
        require_storable(document)
        return document

    def _value(self, event: Any, depth: int) -> Any:
        self.line = event.start_mark.line + 1
        spend(1)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor))
        if event.tag not in _YAML_TAGS:
            raise Invalid(f"The tag {event.tag[:60]!r} is not supported. If it is text, put it in quotes.")
        size_before = self.size
        self.size += _VALUE_SIZE
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif depth >= limits.NESTING:
            raise _too_deep()
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size_before)
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, name: str) -> Any:
        if name not in self.anchors:
            raise Invalid(f"*{name[:60]} refers to no finished anchor. If it is text, put it in quotes.")
        value, size = self.anchors[name]
        self.size += size
        self.aliased_size += size
        if self.aliased_size > _MAX_ALIASED_SIZE:
            raise TooLarge(f"Aliases expand to more than {_MAX_ALIASED_SIZE // limits.MIB} MiB. Use fewer.")
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        value: Any = event.value
        self.size += len(value)
        if event.tag not in _YAML_TEXT_TAGS and (event.tag or not event.style):
            value = _number(value) if _NUMBER.fullmatch(value) else _YAML_WORDS.get(value, value)
        require_storable(value)
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for event in self._children():
            if not isinstance(event, yaml.ScalarEvent):
                self.line = event.start_mark.line + 1
                raise Invalid("A key must be text. If this value starts with {, put it in quotes.")
            self._value(event, depth)
            if event.value != "<<" or event.style:
                _add(own, event.value)
                own[event.value] = self._value(next(self.events), depth)
                continue
            merged = self._value(next(self.events), depth)
            for parent in merged if isinstance(merged, list) else [merged]:
                if not isinstance(parent, dict):
                    raise Invalid("<< merges mappings only.")
                inherited = parent | inherited
        return inherited | own
