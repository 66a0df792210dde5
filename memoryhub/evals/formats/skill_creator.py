"""The `evals.json` of skill-creator. Its expectations are sentences for a reader, so they become rubrics."""

from collections.abc import Iterator, Mapping
from typing import Any

from memoryhub.evals.checks import RUBRIC
from memoryhub.evals.formats.drafts import Draft, Source, listed
from memoryhub.evals.formats.records import Record
from memoryhub.harness.components import file_as_json
from memoryhub.text.structured import as_text

EXPECTATIONS = ("expectations", "assertions", "expected_behavior")
_FIELDS = {"id", "name", "prompt", "query", "expected_output", "files", *EXPECTATIONS}


def read_evals(columns: list[str], records: list[Record], beside: Mapping[str, bytes]) -> Source:
    warnings = []
    if unused := [name for name in columns if name not in _FIELDS]:
        warnings.append(f"These fields were not imported: {listed(unused)}.")
    return Source("skill-creator evals", (_draft(*record, beside, warnings) for record in records), warnings)


def _draft(place: str, entry: dict[str, Any], beside: Mapping[str, bytes], warnings: list[str]) -> Draft:
    named = [as_text(path) for path in _items(entry.get("files"))]
    found = {path: beside.get(path, beside.get(f"evals/{path}")) for path in named}
    if missing := [path for path, content in found.items() if content is None]:
        warnings.append(
            f"{place}: the model will not be given {listed(missing)}. Upload them inside the skill's folder."
        )
    fields = {
        "input": entry.get("prompt", entry.get("query")),
        "files": {path: file_as_json(content) for path, content in found.items() if content is not None},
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
