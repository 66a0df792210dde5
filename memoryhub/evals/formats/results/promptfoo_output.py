"""Read what `promptfoo eval --output` writes: a result for each test, under each prompt and provider."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from memoryhub.evals.formats.inputs import input_of
from memoryhub.evals.formats.promptfoo.cases import input_variables
from memoryhub.evals.formats.results.parsed import Result, Results
from memoryhub.evals.formats.tags import tags_in
from memoryhub.evals.formats.variables import Variables
from memoryhub.evals.reported_work import read_work
from memoryhub.lib.errors import located
from memoryhub.lib.files.structured import as_text
from memoryhub.runs.formats.fields import count, first, flag, listed, mapping, unpacked

# Its `failureReason` when the provider failed, and not an assertion.
_ERROR = 2


def read_promptfoo_output(records: Sequence[tuple[str, dict[str, Any]]]) -> Results:
    """Read promptfoo's records, whose field names are in lower case, with a column for each prompt and provider."""
    rows, labels = [], {}
    for place, record in records:
        with located(place):
            rows.append(row := _result(place, record))
            labels[row.column] = _labels(record)
    names = _column_names(labels)
    inputs = defaultdict(set)
    for row in rows:
        inputs[row.key].add(as_text(row.inputs[:1]))
    # Several tests may share a description, and it is then no key.
    return Results(
        "promptfoo", [replace(row, column=names[row.column], key=row.key * (len(inputs[row.key]) == 1)) for row in rows]
    )


def _result(place: str, record: dict[str, Any]) -> Result:
    test, response = mapping(record.get("testcase"), "testCase"), mapping(record.get("response"), "response")
    tokens = mapping(response.get("tokenUsage"), "tokenUsage")
    has_failed = record.get("failurereason") == _ERROR or response.get("error") or not response
    graded = test.get("assert") or mapping(record.get("gradingresult"), "gradingResult").get("componentResults")
    work = {
        "output": response.get("output"),
        "error": (first(record, "error") or response.get("error") or "The provider failed.") if has_failed else "",
        "usage": {"input_tokens": tokens.get("prompt"), "output_tokens": tokens.get("completion")},
        "latency_ms": record.get("latencyms"),
    }
    return Result(
        place,
        read_work(work),
        key=as_text(test.get("description")).strip(),
        inputs=tuple(filter(None, [*_of_variables(test, record), _prompt(record)])),
        column=str(count(record.get("promptidx"), "promptIdx") or 0),
        tags=tags_in(test, place, []) or (),
        # With no assertion, promptfoo calls any output a success.
        passed=flag(record.get("success"), "success") if graded and not has_failed else None,
    )


def _of_variables(test: dict[str, Any], record: dict[str, Any]) -> Iterator[object]:
    """The inputs that a test's variables may have made: as the importer of cases picks them, then all of them."""
    values = mapping(test.get("vars") or record.get("vars"), "vars")
    filled = Variables(values).resolved().values
    yield input_of({name: filled[name] for name in input_variables(values, listed(test.get("assert")), [])})
    yield input_of(values)


def _prompt(record: dict[str, Any]) -> object:
    raw = as_text(mapping(record.get("prompt"), "prompt").get("raw"))
    return unpacked(raw) if raw.lstrip().startswith("[") else raw


def _labels(record: dict[str, Any]) -> tuple[str, str]:
    provider = record.get("provider")
    names = (
        mapping(record.get("prompt"), "prompt").get("label"),
        first(provider, "label", "id") if isinstance(provider, dict) else provider,
    )
    prompt, provider = (" ".join(as_text(name).split())[:60].strip() for name in names)
    return prompt, provider


def _column_names(labels: dict[str, tuple[str, str]]) -> dict[str, str]:
    """Name columns by whatever tells them apart: the prompt, the provider, or else their place in promptfoo's table."""
    for part in (0, 1):
        names = {index: pair[part] for index, pair in labels.items()}
        if len(set(names.values()) - {""}) == len(labels):
            return names
    return {index: f"{int(index) + 1}. {prompt} ({provider})" for index, (prompt, provider) in labels.items()}
