"""Read a file of cases, telling its format by its shape: all of it, or none of it and the reason. Also write one."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import re2

from memoryhub.evals.checks.actions import SKILL_USED
from memoryhub.evals.checks.check_types import LATENCY, Check, is_vote_only, list_of_texts, parse_check
from memoryhub.evals.formats.columns import INPUT, ImportOptions, UnknownColumns, find, is_known_column, names_a_check
from memoryhub.evals.formats.drafts import Draft, Source, listed
from memoryhub.evals.formats.expectations import EXPECTATIONS
from memoryhub.evals.formats.inputs import json_in
from memoryhub.evals.formats.promptfoo.config import read_promptfoo_config
from memoryhub.evals.formats.promptfoo.table import is_promptfoo_table, read_promptfoo_table
from memoryhub.evals.formats.records import Record, read_records, read_skill_creator_evals
from memoryhub.evals.specs import CaseSpec, parse_case, parse_tags
from memoryhub.harness.folding import fold
from memoryhub.lib import limits
from memoryhub.lib.budgets import budget, check_time
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files.decoding import decode, numbered_lines, unfenced
from memoryhub.lib.files.structured import as_text, load_json, load_yaml
from memoryhub.lib.files.tables import MAX_COLUMNS, csv_lines, read_table
from memoryhub.lib.files.workbooks import is_workbook
from memoryhub.lib.files.zips import unzipped

__all__ = ["EXPECTED_AS", "ImportOptions", "Reading", "UnknownColumns", "read_cases"]

_LIST_NAMES = ("cases", "evals", "tests", "data", "examples", "items", "rows")
EXPECTED_AS = ("equals", "contains", "icontains")
# A line that ends one object, and a next line that starts another.
_JSON_LINES = re.compile(r"\s*+\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\{")
_YAML = re.compile(r"^(?:tests|prompts|cases|evals):|\A(?:---\s+)?- \w+:", re.MULTILINE)


@dataclass(frozen=True)
class Reading:
    """The cases in a file, with `warnings` of all that was not honoured. `columns` is empty if none can be chosen."""

    format: str
    cases: list[CaseSpec]
    columns: list[str]
    input_column: str | None
    expected_column: str | None
    warnings: list[str]


@budget()
def read_cases(filename: str, data: bytes, options: ImportOptions = ImportOptions()) -> Reading:  # noqa: B008
    """Parse an uploaded file of any supported format into valid cases, merging repeats. It stores nothing."""
    if len(data) > limits.UPLOAD_BYTES:
        raise TooLarge(f"The file is larger than {limits.UPLOAD_BYTES // limits.MIB} MiB. Split it.")
    if options.expected_as and options.expected_as not in EXPECTED_AS:
        raise Invalid(f"A reference answer can become one of these checks: {', '.join(EXPECTED_AS)}.")
    source = _source(*unzipped(filename, data), options)
    cases = _distinct(_parsed(source, options), source.warnings)
    warnings = list(dict.fromkeys(source.warnings))
    if not cases:
        raise Invalid(" ".join(["The file holds no cases that can be imported.", *warnings[:10]]))
    used = source.column_map
    return Reading(source.format, cases, used.columns, used.input_column, used.expected_column, warnings)


def _source(filename: str, data: bytes, options: ImportOptions) -> Source:
    suffix = PurePath(filename).suffix.lower()
    if suffix in (".csv", ".tsv") or is_workbook(data):
        return _table_source(data, options)
    text = unfenced(decode(data))
    if not text.strip():
        raise Invalid("The file is empty.")
    if suffix in (".yaml", ".yml"):
        return _read_document("YAML", load_yaml(text), options)
    start = text.lstrip()[0]
    if _JSON_LINES.match(text) or (suffix in (".jsonl", ".ndjson") and start != "["):
        return _read_json_lines(text, options)
    if suffix == ".json" or start in "[{":
        return _read_document("JSON", load_json(text), options)
    if _YAML.search(text):
        return _read_document("YAML", load_yaml(text), options)
    return _table_source(data, options)


def _table_source(data: bytes, options: ImportOptions) -> Source:
    table = read_table(data, is_known=is_known_column, max_rows=limits.CASES_PER_SKILL)
    if is_promptfoo_table(table):
        source = read_promptfoo_table(table, options)
    else:
        records = [(f"{table.unit} {row.number}", row.cells) for row in table.rows]
        source = read_records(table.format, table.header, records, options)
    source.warnings[:0] = table.warnings
    return source


def _read_json_lines(text: str, options: ImportOptions) -> Source:
    lines = ((number, line) for number, line in numbered_lines(text) if not line.lstrip().startswith("//"))
    items = ((f"Line {number}", load_json(line, first_line=number)) for number, line in lines)
    return _read_items("JSONL", list(itertools.islice(items, limits.CASES_PER_SKILL + 1)), options)


def _read_document(format: str, document: object, options: ImportOptions) -> Source:
    if isinstance(document, list):
        return _read_items(format, _numbered("Item", document), options)
    if not isinstance(document, dict):
        raise Invalid(f"This {format} file holds no list of cases. See the import formats for its shape.")
    if _is_promptfoo_config(document):
        return read_promptfoo_config(format, document)
    lists = [name for name, value in document.items() if isinstance(value, list) and not names_a_check(name)]
    name = find(lists, *_LIST_NAMES) or next((name for name in lists if dict in map(type, document[name])), None)
    has_input = options.input_column in document or find(document, *INPUT, "messages", "inputs")
    if name is None or (name not in ("cases", "evals") and has_input):
        return _read_items(format, [("Item 1", document)], options)

    unit = "Eval" if name == "evals" else "Item"
    # What is demanded beside the list is demanded of each case in it.
    shared = {f"{other} (of every case)": value for other, value in document.items() if names_a_check(other)}
    items = [
        (place, item | shared if isinstance(item, dict) else item) for place, item in _numbered(unit, document[name])
    ]
    source = _read_items(format, items, options, are_evals=name == "evals")
    if unused := [other for other in document if other not in (name, "skill_name") and not names_a_check(other)]:
        source.warnings.append(f"These fields beside {name!r} were not imported: {listed(unused)}.")
    return source


def _is_promptfoo_config(document: dict[str, Any]) -> bool:
    return any(name in document for name in ("prompts", "providers", "defaultTest", "assertionTemplates")) or (
        "tests" in document and (not isinstance(document["tests"], list) or _are_tests(document["tests"]))
    )


def _are_tests(items: list[Any]) -> bool:
    return any(
        ("vars" in item or "$ref" in item) if isinstance(item, dict) else str(item).startswith("file://")
        for item in items
    )


def _numbered(unit: str, items: list[Any]) -> list[tuple[str, Any]]:
    return [(f"{unit} {number}", item) for number, item in enumerate(items[: limits.CASES_PER_SKILL + 1], 1)]


def _read_items(
    format: str, items: list[tuple[str, Any]], options: ImportOptions, *, are_evals: bool = False
) -> Source:
    if not items:
        raise Invalid("The file holds no cases.")
    if len(items) > limits.CASES_PER_SKILL:
        raise TooLarge(f"The file has more than {limits.CASES_PER_SKILL:,} cases. Split it.")
    if _are_tests(values := [value for _, value in items]):
        return read_promptfoo_config(format, {"tests": values})
    # OpenAI's Evals API wraps each case.
    if all(isinstance(value, dict) and list(value) == ["item"] for value in values):
        items = [(place, value["item"]) for place, value in items]
    columns, records = _as_records(items)
    if (are_evals or find(columns, *EXPECTATIONS)) and ("prompt" in columns or "query" in columns):
        return read_skill_creator_evals(columns, records, options.beside)
    return read_records(format, columns, records, options)


def _as_records(items: list[tuple[str, Any]]) -> tuple[list[str], list[Record]]:
    """Give every object the same spelling of each field, as a table's header would."""
    columns: dict[str, str] = {}
    records = []
    for place, item in items:
        if not isinstance(item, dict):
            raise Invalid(f'{place} must be an object, such as {{"input": "Can I return this?"}}.')
        record = {columns.setdefault(fold(name), name.strip()): value for name, value in item.items()}
        if len(record) < len(item):
            raise Invalid(f"{place} has two fields whose names differ only in case or spacing. Keep one.")
        if len(columns) > MAX_COLUMNS:
            raise TooLarge(f"{place}: the file has more than {MAX_COLUMNS} different fields. Remove some.")
        records.append((place, record))
    return list(columns.values()), records


def _parsed(source: Source, options: ImportOptions) -> Iterator[tuple[Draft, CaseSpec]]:
    size = 0
    for count, draft in enumerate(source.drafts, 1):
        with located(draft.place):
            case = parse_case(draft.fields)
            own = (check for check in case.checks if check.as_dict() not in draft.demands)
            of_the_answer = [check for check in own if check.kind not in (SKILL_USED, LATENCY)]
            if options.expected_as and case.expected.strip() and is_vote_only(of_the_answer):
                check = _check_of_reference(options.expected_as, case.expected.strip(), source.warnings)
                case = replace(case, checks=(*case.checks, check))
        check_time()
        size += len(_content(case))
        if count > limits.CASES_PER_SKILL or size > limits.UPLOAD_BYTES:
            raise TooLarge(
                f"The file makes more than {limits.CASES_PER_SKILL:,} cases or "
                f"{limits.UPLOAD_BYTES // limits.MIB} MiB of them. Split it."
            )
        yield draft, case


def _check_of_reference(type: str, reference: str, warnings: list[str]) -> Check:
    if not (answers := _accepted_answers(reference)):
        return parse_check({"type": type, "value": reference})
    warnings.append("Where the reference answer is a list of texts, any one of them passes.")
    if type == "equals":
        return parse_check({"type": "regex", "value": rf"^\s*(?:{'|'.join(map(re2.escape, answers))})\s*$"})
    return parse_check({"type": f"{type}-any", "value": answers})


def _accepted_answers(reference: str) -> list[str]:
    """The items of a list as JSON or Python writes it, or SQuAD. A list of only numbers is more likely one answer."""
    squad = json_in(reference, "{") if "answer_start" in reference else None
    items = squad.get("text") if isinstance(squad, dict) else list_of_texts(reference)
    if not isinstance(items, list) or any(isinstance(item, dict | list) for item in items):
        return []
    return list(dict.fromkeys(filter(None, (as_text(item).strip() for item in items))))


def _distinct(parsed: Iterator[tuple[Draft, CaseSpec]], warnings: list[str]) -> list[CaseSpec]:
    """Merge repeats, and give each case that is left a key of its own."""
    by_key: dict[str, tuple[str, CaseSpec]] = {}
    key_of_content: dict[str, str] = {}
    place_of_input: dict[str, str] = {}
    for draft, case in parsed:
        content = hashlib.sha256(_content(case).encode()).hexdigest()
        input = case.fingerprint
        if as_text(draft.fields.get("key")).strip():
            repeated = case.key if case.key in by_key and _content(by_key[case.key][1]) == _content(case) else None
        else:
            repeated = key_of_content.get(content)
            # Every file counts 1, 2, 3, so a label alone would make two files overwrite each other.
            key = f"{label}-{input[:12]}" if (label := _slug(draft.label)) else case.key
            case = replace(case, key=f"{key}-{content[:8]}" if key in by_key else key, label=label)
        if repeated:
            place, kept = by_key[repeated]
            with located(draft.place):
                by_key[repeated] = (
                    place,
                    replace(
                        kept, tags=parse_tags([*kept.tags, *case.tags]), keeps_tags=kept.keeps_tags and case.keeps_tags
                    ),
                )
            warnings.append(f"{draft.place} repeats {place.lower()}, and was merged with it.")
            continue
        if case.key in by_key:
            first = by_key[case.key][0].lower()
            raise Invalid(f"{draft.place} has the key {case.key!r}, as {first} does. Change one of them.")
        if input in place_of_input:
            warnings.append(f"{draft.place} has the same input as {place_of_input[input].lower()}. Both were kept.")
        by_key[case.key] = draft.place, case
        key_of_content.setdefault(content, case.key)
        place_of_input.setdefault(input, draft.place)
    return [case for _, case in by_key.values()]


def _content(case: CaseSpec) -> str:
    return json.dumps(replace(case, tags=()).as_dict() | {"key": None}, sort_keys=True, ensure_ascii=False)


def _slug(label: str) -> str:
    label = label.removesuffix(".0")  # A data frame writes the id 1 as 1.0.
    return "-".join(re.findall(r"\w+", fold(label[:200])))[:60].rstrip("-")


# Messages have a column of their own, so that an input that only looks like them stays text.
_HEADER = ("key", "role", "input", "messages", "expected", "checks", "tools", "files", "clean", "tags", "variables")


def write_cases(cases: Iterable[CaseSpec], format: str) -> Iterator[str]:
    """Stream cases as lines of "csv" or "jsonl". Another format is refused at once, before a response has begun."""
    if format == "csv":
        return csv_lines(_HEADER, map(_row, cases))
    if format == "jsonl":
        return (json.dumps(case.as_dict() | {"tags": case.tags}, ensure_ascii=False) + "\n" for case in cases)
    raise Invalid(f"Cases can be exported as csv or jsonl, not as {format[:60]!r}.")


def _row(case: CaseSpec) -> list[str]:
    fields = case.as_dict() | {"tags": ", ".join(case.tags)}
    if not isinstance(case.input, str):
        fields["messages"] = fields.pop("input")
    return [as_text(fields.get(name) or None) for name in _HEADER]
