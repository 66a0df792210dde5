"""The part of promptfoo's template language that needs no interpreter: `{{name}}` and `{{name.field}}`."""

import re
from dataclasses import dataclass
from typing import Any

from memoryhub import limits
from memoryhub.errors import Invalid, TooLarge
from memoryhub.evals.formats.drafts import listed
from memoryhub.text.structured import as_text

_VARIABLE = re.compile(r"\{\{\s*+(\w++(?:\.\w++|(?!))*+)\s*+\}\}")
_LOGIC = re.compile(r"\{[{%#].{0,40}")


def require_plain(template: str) -> None:
    """Refuse filters, conditions and loops."""
    if logic := _LOGIC.search(_VARIABLE.sub("…", template)):
        raise Invalid(f"Only plain {{{{name}}}} is filled in, not {listed([logic[0]])}.")


def variables_in(template: str) -> set[str]:
    return {path.partition(".")[0] for path in _VARIABLE.findall(template)}


@dataclass
class Variables:
    """The values of one test. It counts what is made of them, so that no case can grow without bound."""

    values: dict[str, Any]
    spent: int = 0

    def text(self, value: object) -> str:
        text = as_text(value)
        self.spent += len(text)
        if self.spent > limits.CASE_BYTES:
            raise TooLarge(f"The case grows past {limits.CASE_BYTES // limits.MIB} MiB. Shorten it.")
        return text

    def fill(self, template: str) -> tuple[str, list[str]]:
        """The text, and the names that had no value. Those are left empty, as promptfoo leaves them."""
        missing: dict[str, None] = {}

        def value_of(placeholder: re.Match[str]) -> str:
            value: Any = self.values
            for name in placeholder[1].split("."):
                if not isinstance(value, dict) or name not in value:
                    missing[placeholder[1]] = None
                    return ""
                value = value[name]
            return self.text(value)

        return _VARIABLE.sub(value_of, self.text(template)), list(missing)
