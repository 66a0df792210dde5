"""The part of promptfoo's template language that needs no interpreter: `{{name}}` and `{{name.field}}`."""

import re
from typing import Any

from memoryhub import limits
from memoryhub.errors import Invalid, TooLarge
from memoryhub.evals.formats.drafts import listed
from memoryhub.text.structured import as_text

_VARIABLE = re.compile(r"\{\{\s*+(\w++(?:\.\w++)*+)\s*+\}\}")
_LOGIC = re.compile(r"\{[{%#].{0,40}")


def require_plain(template: str) -> None:
    """Refuse filters, conditions and loops."""
    if logic := _LOGIC.search(_VARIABLE.sub("…", template)):
        raise Invalid(f"Only plain {{{{name}}}} is filled in, not {listed([logic[0]])}.")


def variables_in(template: str) -> set[str]:
    return {path.partition(".")[0] for path in _VARIABLE.findall(template)}


def render(template: str, variables: dict[str, Any]) -> tuple[str, list[str]]:
    """The text, and the names that had no value. Those are left empty, as promptfoo leaves them."""
    missing: dict[str, None] = {}
    size = 0

    def fill(placeholder: re.Match[str]) -> str:
        nonlocal size
        value: Any = variables
        for name in placeholder[1].split("."):
            if not isinstance(value, dict) or name not in value:
                missing[placeholder[1]] = None
                return ""
            value = value[name]
        text = as_text(value)
        size += len(text)
        if size > limits.CASE_BYTES:
            raise TooLarge(f"The template grows past {limits.CASE_BYTES // limits.MIB} MiB. Shorten it.")
        return text

    return _VARIABLE.sub(fill, template), list(missing)
