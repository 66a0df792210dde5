"""Read a file of results, telling its format by its content: all of it, or none of it and the reason."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from memoryhub.evals import reported_work
from memoryhub.evals.formats.drafts import listed
from memoryhub.evals.formats.results.parsed import Result, Results
from memoryhub.evals.formats.results.promptfoo_output import read_promptfoo_output
from memoryhub.evals.formats.results.skill_workspace import read_workspace
from memoryhub.evals.formats.tags import tag_columns, tags_in
from memoryhub.lib import limits
from memoryhub.lib.budgets import budget
from memoryhub.lib.errors import Invalid, TooLarge, located
from memoryhub.lib.files import zips
from memoryhub.lib.files.structured import as_text
from memoryhub.runs.formats.documents import documents
from memoryhub.runs.formats.fields import cleaned, count, first, flag, folded, label, mapping, mappings
from memoryhub.runs.formats.openai import read_openai

MOST_RESULTS = 10 * limits.CASES_PER_SKILL

_ARMS = ("baseline", "candidate")
_OF_A_TRIAL = {"passed", "repeat", *reported_work.FIELDS}
_OF_A_LINE = {"key", "input", "expected", "arm", *_ARMS, *_OF_A_TRIAL}
_EXPECTED = "Expected results as JSONL, promptfoo's output, a tau-bench file, or a zip of a skill-creator workspace."

Placed = list[tuple[str, dict[str, Any]]]


@budget()
def read_results(data: bytes) -> Results:
    """Parse an uploaded file of trials: our JSONL, promptfoo's output, tau-bench, or a skill-creator workspace."""
    if len(data) > limits.UPLOAD_BYTES:
        raise TooLarge(f"The file is larger than {limits.UPLOAD_BYTES // limits.MIB} MiB. Split it.")
    if zips.is_zip(data) and (workspace := read_workspace(data)):
        return workspace
    records = list(islice(_records(zips.unzipped("", data)[1]), MOST_RESULTS + 1))
    if len(records) > MOST_RESULTS:
        raise TooLarge(f"The file has more than {MOST_RESULTS:,} results.")
    if not records:
        raise Invalid(f"The file holds no results. {_EXPECTED}")
    if "promptidx" in records[0][1]:
        return read_promptfoo_output(records)
    if "task_id" in records[0][1] and records[0][1].keys() & {"traj", "messages"}:
        return _benchmark(records)
    return _own_format(records)


def _records(data: bytes) -> Iterator[tuple[str, dict[str, Any]]]:
    for line, document in documents(data):
        tasks: dict[str, Any] = {}
        match folded(document) if isinstance(document, dict) else document:
            case {"simulations": list(items), **rest}:
                tasks = {as_text(task.get("id")): task for task in mappings(rest.get("tasks"), "tasks")}
            case list(items) | {"results": list(items)} | {"results": {"results": list(items)}}:
                pass
            case _:
                items = [document]
        for number, item in enumerate(items, 1):
            place = f"Line {line}" if item is document else f"Result {number}"
            with located(place):
                if not isinstance(item, dict):
                    raise Invalid(f"This is not a result. {_EXPECTED}")
                record = folded(cleaned(item))
                task = cleaned(tasks.get(as_text(record.get("task_id"))))
            yield place, record | ({"task": task} if task else {})


def _benchmark(records: Placed) -> Results:
    warnings = []
    if strays := sum(_is_of_another_task(record) for _, record in records):
        warnings.append(
            f"Trials that were graded on other actions than their task has: {strays:,} of {len(records):,}. "
            "Their ids may be those of another list of tasks, and the arms would then not have done the same ones."
        )
    return Results("tau-bench", [_benchmark_result(place, record) for place, record in records], warnings)


def _is_of_another_task(record: dict[str, Any]) -> bool:
    match record:
        case {
            "task": {"evaluation_criteria": {"actions": list() | None as wanted}},
            "reward_info": {"action_checks": [_, *_] as checks},
        }:
            return [check.get("action") for check in checks if isinstance(check, dict)] != wanted
    return False


def _benchmark_result(place: str, record: dict[str, Any]) -> Result:
    """Read one tau-bench trial. A simulated user words each anew, so the task's instructions stand as its input."""
    with located(place):
        run = read_openai(record | {"task": None})
        match record:
            case {"task": {"user_scenario": {"instructions": dict(parts)}}}:
                task = "\n\n".join(f"{name}: {as_text(text)}" for name, text in parts.items() if text)
            case {"task": {"user_scenario": {"instructions": str(task)}}} | {
                "info": {"task": {"instruction": str(task)}}
            }:
                pass
            case _:
                task = ""
        return Result(
            place,
            reported_work.within_limits(reported_work.work_in([run])),
            key=_key(record["task_id"]),
            inputs=(task,) if task else (),
            trial=count(record.get("trial"), "trial"),
            passed=run.success,
        )


def _own_format(records: Placed) -> Results:
    rows: list[Result] = []
    unused: dict[str, None] = {}
    for place, record in records:
        with located(place):
            if first(record, "key", "input") is None:
                raise Invalid(f"A result needs the `key` or the `input` of its case. {_EXPECTED}")
            paired = {arm: _as_trial(record[arm]) for arm in _ARMS if record.get(arm) is not None}
            if paired and (misplaced := record.keys() & ({"arm"} | _OF_A_TRIAL - {"repeat"})):
                raise Invalid(f"Move {listed(sorted(misplaced))} inside `baseline` and `candidate`.")
            for arm, trial in (paired or {label(record.get("arm"), "arm").strip(): record}).items():
                rows.append(_own_result(place, record | trial, arm))
                unused |= dict.fromkeys(
                    name for name in record | trial if name not in _OF_A_LINE and not tag_columns([name])
                )
    if any(row.column for row in rows) and (bare := next((row for row in rows if not row.column), None)):
        raise Invalid(f"{bare.place} has no `arm`, though other results do. Add it.")
    warnings = [f"These fields were not imported: {listed(unused)}."] if unused else []
    if (arms := {row.column for row in rows}) > set(_ARMS):
        warnings.append(f"Unless you choose them, these arms are not imported: {listed(sorted(arms - set(_ARMS)))}.")
    return Results("JSONL", rows, warnings)


def _as_trial(raw: object) -> dict[str, Any]:
    return {"output": raw} if isinstance(raw, str) else folded(mapping(raw, "baseline` or `candidate"))


def _own_result(place: str, record: Mapping[str, Any], arm: str) -> Result:
    if not record.keys() & {"output", "passed", "error", "messages", "log", "files"}:
        raise Invalid("A result needs an `output`, `passed` or `error`.")
    return Result(
        place,
        reported_work.read_work(record),
        key=_key(record.get("key")),
        inputs=(record["input"],) if record.get("input") else (),
        expected=as_text(record.get("expected")),
        column=arm.lower() if arm.lower() in _ARMS else arm,
        trial=count(record.get("repeat"), "repeat"),
        passed=flag(record.get("passed"), "passed"),
        tags=tags_in(record, place, []) or (),
    )


def _key(raw: object) -> str:
    # A data frame writes the id 1 as 1.0.
    return label(int(raw) if isinstance(raw, float) and raw.is_integer() else raw, "key").strip()
