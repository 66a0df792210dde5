"""Find a case's tags in a file: in a column such as `tags` or `category`, or in its metadata."""

from collections.abc import Iterable, Mapping
from typing import Any

from memoryhub.evals.formats.columns import TAGS, find, plain_name
from memoryhub.evals.formats.inputs import json_in
from memoryhub.evals.specs import parse_tags
from memoryhub.lib.errors import Invalid


def tag_columns(columns: Iterable[str]) -> list[str]:
    """The columns that hold tags, also as promptfoo spells them: `__metadata:category`."""
    return [column for column in columns if plain_name(column).removeprefix("metadata") in TAGS]


def tags_in(record: Mapping[str, Any], place: str, warnings: list[str]) -> list[str] | None:
    """The tags in a record's fields and its `metadata`, or None if it has no field for them.

    A field that cannot be read as tags is left out with a warning, since the case is as good without.
    """
    metadata = json_in(record.get(find(record, "metadata") or ""), "{")
    sources = [record, *([metadata] if isinstance(metadata, dict) else [])]
    found: list[str] | None = None
    for source in sources:
        for column in tag_columns(name for name in source if isinstance(name, str)):
            try:
                found = list(parse_tags([*(found or ()), *parse_tags(source[column])]))
            except Invalid as refusal:
                warnings.append(f"{place} was imported without its {column}: {refusal.message}")
    return found
