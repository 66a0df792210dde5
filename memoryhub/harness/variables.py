"""Fill in the variables that a component declares. Values are plain text, and other braces are left alone."""

import re
from collections.abc import Mapping

NAME = re.compile(r"[^\W\d]\w{0,63}")
_PLACEHOLDER = re.compile(r"\{\{ *(\w{1,64}) *\}\}")

# By name, each one's default. None if it has none.
Declared = Mapping[str, str | None]


class MissingVariable(ValueError):
    """A variable has no default, and was given no value."""


def missing(declared: Declared, values: Mapping[str, object]) -> list[str]:
    return [name for name, default in declared.items() if default is None and values.get(name) is None]


def fill(name: str, text: str, declared: Declared, values: Mapping[str, object]) -> str:
    """The text of the component `name` with its variables filled in. Raises `MissingVariable`, which names them."""
    if lacking := missing(declared, values):
        raise MissingVariable(f"{name} needs a value for {', '.join(lacking)}.")
    return fill_known(text, declared, values)


def fill_known(text: str, declared: Declared, values: Mapping[str, object]) -> str:
    """Fill in those that have a value or a default, in one pass, so that braces in a value stay as they are."""
    chosen = {name: default if values.get(name) is None else values[name] for name, default in declared.items()}
    known = {name: str(value) for name, value in chosen.items() if value is not None}
    return _PLACEHOLDER.sub(lambda found: known.get(found[1], found[0]), text) if known else text
