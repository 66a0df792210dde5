"""Turn promptfoo's assertions into checks, or say why one cannot be honoured."""

import re
from typing import Any

from memoryhub.errors import Invalid
from memoryhub.evals.checks import CHECK_TYPES, RUBRIC, Check, parse_check
from memoryhub.evals.formats.drafts import listed
from memoryhub.evals.formats.templates import Variables, require_plain
from memoryhub.harness.folding import fold

# promptfoo reads a cell that starts with no type of its own as text to equal. Its other types are listed
# so that `similar: Hello` is named as unsupported, while `Note: Hello` stays text.
_OTHER_TYPES = re.compile(
    r"javascript|fn|eval|python|ruby|webhook|similar(?:-\w+)?|levenshtein|latency|cost|bleu|gleu|meteor"
    r"|rouge-\w+|perplexity(?:-score)?|classifier|moderation|guardrails|factuality|g-eval|pi|human"
    r"|select-best|max-score|word-count|finish-reason|assert-set|[\w-]+-(?:relevance|rubric)"
    r"|(?:model-graded|context|trace|tool-call|is-valid)-[\w-]+|trajectory"
    r"|(?:is|contains)-(?:html|sql|xml|refusal)"
)
_SHORTHAND = re.compile(r"(?P<type>[a-z0-9-]{1,40})(?:\([\d.]+\))?(?::(?P<value>.*))?", re.DOTALL)
_NEEDS_NO_VALUE = ("is-", "contains-json", "contains-html", "contains-sql", "contains-xml")
# These only name or weigh a result, or choose its judge.
_HARMLESS = {"type", "value", "metric", "weight", "description", "threshold", "provider"}


def from_shorthand(cell: str) -> dict[str, Any]:
    """Read an `__expected` cell, such as `icontains: Paris`."""
    cell = cell.strip()
    if written := _SHORTHAND.fullmatch(cell):
        type = RUBRIC if written["type"] == "grade" else written["type"]
        kind = type.removeprefix("not-")
        is_type = type in CHECK_TYPES or _OTHER_TYPES.fullmatch(kind)
        # A bare word such as `python` or `cost` is far more likely an answer than an assertion.
        if is_type and (written["value"] is not None or kind.startswith(_NEEDS_NO_VALUE)):
            return {"type": type, "value": (written["value"] or "").strip()}
    return {"type": "equals", "value": cell}


def to_check(assertion: object, variables: Variables) -> Check:
    if not isinstance(assertion, dict) or not isinstance(type := assertion.get("type"), str):
        raise Invalid("It has no type.")
    if fold(type) not in CHECK_TYPES:
        raise Invalid(f"{listed([type])} checks cannot be run here.")
    if others := [name for name in assertion if name not in _HARMLESS]:
        raise Invalid(f"This {type} check depends on {listed(others)}, which cannot be applied here.")
    if assertion.get("weight") == 0:
        raise Invalid(f"This {type} check has weight 0, so it decides nothing.")
    return parse_check({"type": type, "value": _filled(assertion.get("value"), variables)})


def require_inline(value: object) -> None:
    if isinstance(value, str) and value.startswith(("file://", "package:")):
        raise Invalid(f"{listed([value])} is outside this file.")


def _filled(value: object, variables: Variables) -> object:
    if isinstance(value, list):
        return [_filled(item, variables) for item in value]
    if isinstance(value, dict) and "args" in value and isinstance(value["args"], dict):
        return value | {"args": {name: _filled(each, variables) for name, each in value["args"].items()}}
    if not isinstance(value, str):
        variables.text(value)  # A schema counts toward the size of the case too.
        return value
    require_inline(value)
    require_plain(value)
    text, missing = variables.fill(value)
    if missing:
        raise Invalid(f"It needs {listed(missing)}, which the test does not set.")
    return text
