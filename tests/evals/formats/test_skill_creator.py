import json

import pytest

from memoryhub.errors import Invalid
from memoryhub.evals.checks import Check
from memoryhub.evals.formats.reading import read_cases

EVAL = {"id": 1, "prompt": "Refund my kettle.", "expected_output": "A polite refund."}


def read(*evals):
    return read_cases("evals.json", json.dumps({"skill_name": "shop", "evals": evals}).encode())


@pytest.mark.parametrize("name", ["expectations", "assertions", "expected_behavior"])
def test_expectations_become_rubrics(name):
    reading = read(EVAL | {name: ["Is polite", {"text": "Names the price"}], "files": []})
    [case] = reading.cases
    assert (case.input, case.expected, case.role) == ("Refund my kettle.", "A polite refund.", None)
    assert case.checks == (Check("llm-rubric", "Is polite"), Check("llm-rubric", "Names the price"))
    assert reading.warnings == []


def test_what_cannot_be_honoured_is_named():
    reading = read(EVAL | {"files": ["receipt.pdf"], "expectations": [{"script": "a.py"}], "timeout": 5})
    fields, files, expectation = reading.warnings
    assert "'timeout'" in fields
    assert files.startswith("Eval 1: the model will not be given 'receipt.pdf'")
    assert expectation.startswith("Eval 1, expectation 1 was left out")


def test_the_same_id_in_two_files_gives_two_keys():
    assert read(EVAL).cases[0].key != read(EVAL | {"prompt": "Where is my parcel?"}).cases[0].key


def test_an_eval_without_a_prompt_is_refused():
    with pytest.raises(Invalid, match="Eval 2: The input is empty"):
        read(EVAL, {"id": 2})


@pytest.mark.parametrize(
    ("filename", "data"),
    [
        ("a.json", b'[{"query": "Refund?", "should_trigger": true}]'),
        ("a.csv", b"query,should_trigger\na,true"),
    ],
)
def test_a_trigger_list_is_refused(filename, data):
    with pytest.raises(Invalid, match="Trigger lists cannot be run yet"):
        read_cases(filename, data)
