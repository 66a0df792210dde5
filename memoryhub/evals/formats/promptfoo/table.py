"""Read promptfoo's tables: each column is a variable, except those that start with two underscores."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from memoryhub.evals.formats.columns import REFERENCE, ImportOptions, chosen_column, expected_column, role_column
from memoryhub.evals.formats.drafts import ColumnMap, Draft, Source, listed
from memoryhub.evals.formats.promptfoo.cases import PromptfooTest, drafts_of, input_variables
from memoryhub.evals.formats.promptfoo_assertions import Assertion, Group, from_shorthand
from memoryhub.evals.formats.tags import tag_columns, tags_in
from memoryhub.harness.folding import fold
from memoryhub.lib.files.tables import Table

_ASSERTION = re.compile(r"__expected.*", re.IGNORECASE)
_SETTINGS = ("__description", "__prefix", "__suffix", "__threshold")
# Such as `__config:__expected2:threshold`. With no number, it is for each assertion of the row.
_CONFIG = re.compile(r"__config:(?P<column>__expected\d*):(?P<name>.+)", re.IGNORECASE)


def is_promptfoo_table(table: Table) -> bool:
    return any(_ASSERTION.fullmatch(name) or name.lower() in _SETTINGS for name in table.header)


def read_promptfoo_table(table: Table, options: ImportOptions) -> Source:
    role = role_column(table.header, (row.cells for row in table.rows))
    variables = [name for name in table.header if not name.startswith("__") and name != role]
    asserted = [name for name in table.header if _ASSERTION.fullmatch(name)]
    settings = {name.lower(): name for name in table.header if name.lower() in _SETTINGS}

    input = chosen_column(options.input_column, variables) if options.input_column else None
    reference = expected_column(variables, options, input=input, names=REFERENCE if variables[1:] else ())
    warnings: list[str] = []
    # Of the whole table, since a column means the same in each row.
    cells = [from_shorthand(row.cells[name]) for row in table.rows for name in asserted]
    first = {name: row.cells[name] for row in table.rows[:1] for name in variables if name != reference}
    shown = [input] if input else input_variables(first, cells, warnings)

    if len(shown) > 1:
        warnings.append(f"The file has no prompt, so each input is {listed(shown)} as labelled lines.")
    tagged = [name for name in tag_columns(table.header) if name != reference and [name] != shown]
    used = {*shown, *tagged, *asserted, *filter(_CONFIG.fullmatch, table.header), *settings.values(), reference, role}
    if unused := [name for name in table.header if name not in used]:
        warnings.append(f"These columns were not imported: {listed(unused)}.")

    def drafts() -> Iterator[Draft]:
        for row in table.rows:
            place = f"{table.unit} {row.number}"
            setting = {name: row.cells[column] for name, column in settings.items()}
            test = PromptfooTest(
                place=place,
                variables={name: row.cells[name] for name in variables},
                assertions=Group(
                    place,
                    [_assertion(place, name, row.cells) for name in asserted if row.cells[name].strip()],
                    _threshold(setting.get("__threshold", "")),
                ),
                shown=shown,
                reference=reference,
                prefix=setting.get("__prefix", ""),
                suffix=setting.get("__suffix", ""),
                label=setting.get("__description", ""),
                role=row.cells[role] if role else None,
                tags=tags_in({name: row.cells[name] for name in tagged}, place, warnings),
            )
            yield from drafts_of(test, warnings)

    column_map = ColumnMap(variables, shown[0] if len(shown) == 1 else None, reference)
    return Source(f"promptfoo {table.format}", drafts(), warnings, column_map)


def _assertion(place: str, column: str, cells: Mapping[str, str]) -> Assertion:
    config = {
        found["name"]: cell
        for name, cell in cells.items()
        if (found := _CONFIG.fullmatch(name)) and fold(found["column"]) in (fold(column), "__expected") and cell.strip()
    }
    return Assertion(f"{place}, {column}", from_shorthand(cells[column]) | config)


def _threshold(cell: str) -> float | str:
    """A threshold as a number. One that is no number stays text, for a reviewer to read."""
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    return cell.strip()
