"""Read cases that stand one to a row or one to a JSON object: ours, skill-creator's, Langfuse's and LangSmith's."""

from collections.abc import Iterator, Mapping
from string import ascii_uppercase
from typing import Any

from memoryhub.evals.checks.check_types import list_of_texts
from memoryhub.evals.formats import expectations
from memoryhub.evals.formats.columns import (
    EXPECTED,
    ID,
    REFERENCE,
    ImportOptions,
    expected_column,
    find,
    input_column,
    names_a_check,
    plain_name,
    role_column,
    yes_or_no,
)
from memoryhub.evals.formats.drafts import ColumnMap, Draft, Source, listed
from memoryhub.evals.formats.inputs import CONTEXT, conversation_in, input_of, json_in, names_an_answer
from memoryhub.evals.formats.other_assertions import answer_and_demands, checks_among, demands_among, items_of
from memoryhub.evals.formats.promptfoo_assertions import from_shorthand
from memoryhub.evals.formats.tags import tag_columns, tags_in
from memoryhub.harness.folding import fold
from memoryhub.lib.errors import Invalid, located
from memoryhub.lib.files.structured import as_text, load_json

# Where it stood, and its values by column.
Record = tuple[str, dict[str, Any]]


def read_records(format: str, columns: list[str], records: list[Record], options: ImportOptions) -> Source:
    """Read each row or JSON object as one case, working out which column holds the input, answer and checks."""
    input = input_column(columns, options)
    expected = expected_column(columns, options, input=input)
    free = [column for column in columns if column not in (input, expected)]
    layout = {
        "messages" if input == find(columns, "messages") else "input": input,
        "expected": expected,
        "label": find(free, *ID),
        "role": role_column(free, (record for _, record in records)),
    }
    for name in ("key", "messages", "checks", "tools", "files", "clean", "choices"):
        layout.setdefault(name, find(free, name))

    # Other tools have a column of this name for other things.
    if (column := find(free, "variables")) and all(_is_an_object(record.get(column)) for _, record in records):
        layout["variables"] = column

    warnings: list[str] = []
    # DeepEval's `context` is what a retriever should find, not what the model is given.
    if "input" in layout and not (options.input_column or find(free, "key", "retrievalcontext", "actualoutput")):
        layout["context"] = _context_column(free, records, input, warnings)
    read = {*layout.values(), *tag_columns(free)}
    if unused := [column for column in columns if column not in read and not names_a_check(column)]:
        warnings.append(f"These columns were not imported: {listed(unused)}.")
    if tool := _dataset_tool(columns):
        format, records = f"{tool} {format}", list(_active_items(records, input, expected, warnings))
    used = {name: column for name, column in layout.items() if column}
    drafts = (_draft(place, record, used, options.beside, warnings) for place, record in records)
    return Source(format, drafts, warnings, ColumnMap(columns, input, expected))


def _is_an_object(cell: object) -> bool:
    return not cell or as_text(cell).lstrip().startswith("{")


def _context_column(columns: list[str], records: list[Record], input: str, warnings: list[str]) -> str | None:
    """The text that the questions are about. A list of texts is more likely what was retrieved."""
    if not (column := find(columns, *CONTEXT)):
        return None
    filled = [(record[column], record.get(input)) for _, record in records if as_text(record.get(column)).strip()]
    if not filled or not all(
        isinstance(asked, str) and isinstance(text, str) and not list_of_texts(text) for text, asked in filled
    ):
        return None
    warnings.append(
        f"{listed([column])} became part of the input. To leave it out, choose {listed([input])} as the input."
    )
    return column


def _dataset_tool(columns: list[str]) -> str | None:
    if "inputs" in columns and {"outputs", "reference_outputs", "expected_outputs"}.intersection(columns):
        return "LangSmith"
    expected, its_own = find(columns, "expectedoutput"), find(columns, "metadata", "sourcetraceid", "datasetid")
    return "Langfuse" if find(columns, "input") and (expected == "expectedOutput" or (expected and its_own)) else None


def _active_items(records: list[Record], input: str, expected: str | None, warnings: list[str]) -> Iterator[Record]:
    """The records that are not archived, decoded: these tools write inputs and answers as JSON, also in a cell."""
    for place, record in records:
        if fold(as_text(record.get(find(record, "status") or ""))) == "archived":
            warnings.append(f"{place} was left out: It is archived.")
            continue
        decoded = {
            column: json_in(record.get(column), ('"', "{", "[", "null")) for column in (input, expected) if column
        }
        yield place, record | decoded | ({expected: _answer_in(decoded[expected])} if expected else {})


def _answer_in(value: object) -> object:
    """The answer without a wrapping such as `{"answer": …}`. Any other object may be the very answer."""
    match value:
        case {"role": "assistant", "content": str(said)} | [{"role": "assistant", "content": str(said)}]:
            return said
        case dict() if len(value) == 1 and (name := find(value, *EXPECTED, "text", "content", "result")):
            return value[name]
    return value


def _with_choices(question: object, choices: object, answer: object, warnings: list[str]) -> object:
    """List a question's choices by letter, as Inspect does. An answer such as `2` may count from 0 or from 1."""
    if not (items := items_of(choices)):
        return question
    if items == [choices] and isinstance(choices, str):
        items = list_of_texts(choices) or choices.split(",")
    by_letter = {letter: as_text(item).strip() for letter, item in zip(ascii_uppercase, items, strict=False)}
    is_plain = 1 < len(items) == len(by_letter) and not any(isinstance(item, dict | list) for item in items)
    if not (is_plain and isinstance(question, str) and question.strip() and as_text(answer).strip() in by_letter):
        warnings.append("Choices were imported only where they are a list, and the reference answer is one's letter.")
        return question
    return "\n".join([question, "", *(f"{letter}) {text}" for letter, text in by_letter.items())])


def _draft(
    place: str, record: dict[str, Any], layout: dict[str, str], beside: Mapping[str, bytes], warnings: list[str]
) -> Draft:
    fields = {name: record.get(column) for name, column in layout.items()}
    label = as_text(fields.pop("label", None))
    with located(place):
        for name in ("checks", "tools", "files", "messages", "variables"):
            fields[name] = _structured(fields.get(name), name)
        if isinstance(fields["files"], list):
            fields["files"] = expectations.files_among(place, fields["files"], beside, warnings)
        fields["clean"] = yes_or_no(fields.get("clean"), "clean")
        fields["expected"], demands = answer_and_demands(fields.get("expected"), warnings)
        others = {column: value for column, value in record.items() if column not in layout.values()}
        fields["tags"] = tags_in(others, place, warnings)
        # Under names of their own, so that none takes the place of a column.
        others |= {f"{name}_" if name in others else name: value for name, value in demands.items()}
        if isinstance(fields["checks"], dict) and "type" not in fields["checks"]:
            others[layout["checks"]], fields["checks"] = fields["checks"], None
        # A promptfoo table whose header has lost its underscores. No reference answer reads like a ban.
        ban = from_shorthand(as_text(fields.get("expected")))
        if "checks" not in layout and ban["type"].startswith("not-"):
            others[f"assertion in {layout['expected']}"], fields["expected"] = [ban], ""
        unknown = {column: value for column, value in others.items() if plain_name(column) not in expectations.FIELDS}
        more = expectations.expected_checks(place, others | {"expected": fields.get("expected")}, warnings)
        # Checks that are no list are refused later, by name.
        if isinstance(own := fields["checks"] or [], list):
            fields["checks"] = [*own, *more, *checks_among(place, unknown, warnings)]
        if (messages := fields.pop("messages")) and as_text(fields.get("input")).strip():
            raise Invalid("This case has both an input and messages. Keep one.")
    question = _input(messages or fields.get("input"), warnings)
    if as_text(context := fields.pop("context", None)).strip() and as_text(question).strip():
        question = f"{layout['context']}: {context}\n{layout['input']}: {question}"
    fields["input"] = _with_choices(question, fields.pop("choices", None), fields["expected"], warnings)
    match fields["input"]:
        # Fine-tuning files end each conversation with the answer, which the model must not be shown.
        case [*asked, {"role": "assistant", "content": answer}] if not ("key" in layout and "expected" in layout):
            fields |= {"input": asked, "expected": fields["expected"] if as_text(fields.get("expected")) else answer}
            warnings.append(
                "Where messages end with the assistant's, that became the reference answer, unless the case has one."
            )
    return Draft(place, fields, label, demands_among(unknown))


def _input(value: object, warnings: list[str]) -> object:
    if isinstance(value, dict):
        if answers := [name for name in value if names_an_answer(name)]:
            warnings.append(f"Inside the input, {listed(answers)} may give the answer away, and was left out.")
        return input_of({name: each for name, each in value.items() if name not in answers})
    if isinstance(value, list):
        return conversation_in(value) or value
    return as_text(value) if isinstance(value, int | float) else value


def _structured(value: object, name: str) -> Any:
    """Parse a cell that holds a list or an object, which a table writes as JSON."""
    if not isinstance(value, str):
        return value
    with located(f"The {name} must be JSON. Inside the cell"):
        return load_json(value) if value.strip() else None


_FIELDS = {"id", "name", "prompt", "query", "files", *expectations.FIELDS}


def read_skill_creator_evals(columns: list[str], records: list[Record], beside: Mapping[str, bytes]) -> Source:
    """Read each entry of an `evals.json` as a case. `beside` holds the bundle's files, which entries may name."""
    warnings = []
    reference = find(columns, *REFERENCE)
    others = [name for name in columns if plain_name(name) not in _FIELDS and name != reference]
    if unused := [name for name in others if not names_a_check(name) and name not in tag_columns(others)]:
        warnings.append(f"These fields were not imported: {listed(unused)}.")
    return Source("skill-creator evals", (_draft_of_eval(*record, beside, warnings) for record in records), warnings)


def _draft_of_eval(place: str, entry: dict[str, Any], beside: Mapping[str, bytes], warnings: list[str]) -> Draft:
    # Some publishers keep their own demands in an object, which is named after the product.
    nested = (value for name, value in entry.items() if isinstance(value, dict) and not names_a_check(name))
    entry = {name: value for each in nested for name, value in each.items() if names_a_check(name)} | entry
    others = {name: value for name, value in entry.items() if plain_name(name) not in _FIELDS}
    files = expectations.files_among(place, entry.get("files"), beside, warnings)
    with located(place):
        checks = [*expectations.expected_checks(place, entry, warnings), *checks_among(place, others, warnings)]
    fields = {
        "input": entry.get("prompt", entry.get("query")),
        "files": files,
        "expected": entry.get(find(entry, *REFERENCE) or ""),
        "checks": checks,
        "tags": tags_in(others, place, warnings),
    }
    return Draft(place, fields, label=as_text(entry.get("name") or entry.get("id")), demands=demands_among(others))
