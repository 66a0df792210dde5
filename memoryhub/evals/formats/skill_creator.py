"""The `evals.json` of skill-creator. Its expectations are sentences for a reader, so they become rubrics."""

from collections.abc import Iterator
from typing import Any

from memoryhub.errors import Invalid
from memoryhub.evals.checks import RUBRIC
from memoryhub.evals.formats.columns import find
from memoryhub.evals.formats.drafts import Draft, Source, listed
from memoryhub.evals.formats.records import Record
from memoryhub.text.structured import as_text

EXPECTATIONS = ("expectations", "assertions", "expected_behavior")
_FIELDS = {"id", "name", "prompt", "query", "expected_output", "files", *EXPECTATIONS}


def refuse_trigger_list(columns: list[str]) -> None:
    if find(columns, "shouldtrigger") and not any(name in columns for name in EXPECTATIONS):
        raise Invalid(
            "This is a trigger list: it says when a skill should be loaded, not what a good answer is. "
            "Trigger lists cannot be run yet. Import the skill's evals.json instead."
        )


def read_evals(columns: list[str], records: list[Record]) -> Source:
    warnings = []
    if unused := [name for name in columns if name not in _FIELDS]:
        warnings.append(f"These fields were not imported: {listed(unused)}.")
    return Source("skill-creator evals", (_draft(*record, warnings) for record in records), warnings)


def _draft(place: str, entry: dict[str, Any], warnings: list[str]) -> Draft:
    if files := _items(entry.get("files")):
        warnings.append(f"{place}: the model will not be given {listed(map(as_text, files))}, only the prompt.")
    fields = {
        "input": entry.get("prompt", entry.get("query")),
        "expected": entry.get("expected_output"),
        "checks": [{"type": RUBRIC, "value": text} for text in _expectations(place, entry, warnings)],
    }
    return Draft(place, fields, label=as_text(entry.get("name") or entry.get("id")))


def _expectations(place: str, entry: dict[str, Any], warnings: list[str]) -> Iterator[str]:
    expectations = [item for name in EXPECTATIONS for item in _items(entry.get(name))]
    for number, expectation in enumerate(expectations, 1):
        where = f"{place}, expectation {number}"
        match expectation:
            case str(text) if text.strip():
                yield text
            case {"text": str(text), **rest} | {"description": str(text), **rest} if text.strip():
                yield text
                if rest:
                    warnings.append(f"{where} was imported as a rubric, without {listed(map(str, rest))}.")
            case _:
                warnings.append(f"{where} was left out: {listed([as_text(expectation)])} is not a sentence.")


def _items(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []
