"""Files that other people wrote, for other tools."""

import json

import pytest

from memoryhub.evals.checks.check_types import should_load
from memoryhub.evals.formats.case_files import read_cases, write_cases

# For each file: its cases, its checks, and what the warnings must name.
FILES = {
    "promptfoo/csv-metadata.tests.csv": (3, 3, []),
    "promptfoo/getting-started.promptfooconfig.yaml": (2, 2, ["providers", "Prompt 2"]),
    "promptfoo/self-grading.tests.csv": (10, 10, ["labelled lines"]),
    "promptfoo/simple-csv.tests.csv": (4, 4, ["labelled lines"]),
    "promptfoo/simple-test.promptfooconfig.yaml": (5, 8, ["file://", "javascript", "python"]),
    "skill-evals/coreyhaines/ab-testing.evals.json": (7, 44, []),
    "skill-evals/coreyhaines/analytics.evals.json": (6, 37, []),
    "skill-evals/daymade/auto-repo-setup.evals.json": (4, 12, []),
    "skill-evals/daymade/debugging-network-issues.evals.json": (4, 25, []),
    "symptom2disease/train.jsonl": (200, 0, []),
    "symptom2disease/val.jsonl": (50, 0, []),
    "symptom2disease/test.jsonl": (212, 0, []),
    "clinc150/val.jsonl": (3_000, 0, []),
}


def read(corpus, name):
    return read_cases(name, (corpus / "tasks" / name).read_bytes())


@pytest.mark.parametrize("name", FILES)
def test_a_real_file_imports_and_names_what_it_cannot_honour(corpus, name):
    cases, checks, named = FILES[name]
    reading = read(corpus, name)
    assert len({case.key for case in reading.cases}) == cases
    assert sum(len(case.checks) for case in reading.cases) == checks
    assert bool(reading.warnings) == bool(named)
    assert all(word in " ".join(reading.warnings) for word in named)
    assert read_cases("a.csv", "".join(write_cases(reading.cases, "csv")).encode()).cases == reading.cases


def test_a_real_trigger_list_becomes_trigger_cases(corpus):
    path = "skill-evals/daymade/frontend-visual-qa.trigger-evals.json"
    wanted = [entry["should_trigger"] for entry in json.loads((corpus / "tasks" / path).read_text())]
    assert [should_load(case.checks, "") for case in read(corpus, path).cases] == wanted
