import json

import pytest

from memoryhub import limits
from memoryhub.errors import Invalid, TooLarge
from memoryhub.evals.checks import Check
from memoryhub.evals.formats.reading import ImportOptions, read_cases
from memoryhub.evals.specs import Role

TEST = {"vars": {"item": "kettle", "day": "Monday"}}

CONFIG = b"""
prompts: ["Can I return my {{ item }} on {{day}}?"]
defaultTest:
  vars: {day: Monday}
  assert: [{type: not-contains, value: STAFF}]
tests:
  - description: A plain return
    vars: {item: kettle, expected: Yes}
    assert:
      - {type: icontains, value: "{{item}}"}
      - $ref: "#/assertionTemplates/polite"
      - {type: assert-set, assert: [{type: contains, value: 30}]}
assertionTemplates:
  polite: {type: llm-rubric, value: Is polite}
"""


def read(*tests, **config):
    return read_cases("config.json", json.dumps({"tests": tests, **config}).encode())


def read_csv(text, **options):
    return read_cases("tests.csv", text.encode(), ImportOptions(**options))


def test_a_config_is_read_with_its_prompt_defaults_and_references():
    reading = read_cases("promptfooconfig.yaml", CONFIG)
    [case] = reading.cases
    assert (reading.format, reading.warnings) == ("promptfoo YAML", [])
    assert case.key.startswith("a-plain-return-")
    assert (case.input, case.expected) == ("Can I return my kettle on Monday?", "Yes")
    assert case.checks == (
        Check("not-contains", "STAFF"),
        Check("icontains", "kettle"),
        Check("llm-rubric", "Is polite"),
        Check("contains", "30"),
    )


def test_without_a_prompt_the_variables_are_the_input_but_not_the_answer():
    one, several = read({"vars": {"item": "kettle", "expected_answer": "Yes"}}, TEST).cases
    assert (one.input, one.expected) == ("kettle", "Yes")
    assert several.input == "item: kettle\nday: Monday"


def test_a_chat_prompt_gives_messages():
    prompt = json.dumps([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "{{item}}?"}])
    [case] = read({"vars": {"item": 'a "kettle"'}}, prompts=[prompt]).cases
    assert case.input == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": 'a "kettle"?'},
    ]


def test_a_list_variable_gives_a_case_for_each_item():
    cases = read({"vars": {"item": ["kettle", "cup"]}, "options": {"suffix": "?"}}).cases
    assert [case.input for case in cases] == ["kettle?", "cup?"]


def test_tests_may_stand_one_to_a_line():
    assert read_cases("tests.jsonl", json.dumps(TEST).encode()).cases == read(TEST).cases


def test_prompts_that_are_not_used_are_named():
    reading = read(TEST, prompts=["file://a.txt", "{{item | upper}}", "{{item}} {{size}}", "{{day}}"])
    assert reading.cases[0].input == "kettle "
    outside, logic, second, unset = reading.warnings
    assert outside == "Prompt 1 was left out: 'file://a.txt' is outside this file."
    assert logic.startswith("Prompt 2 was left out: Only plain {{name}}")
    assert second.startswith("Prompt 4 was left out")
    assert unset.startswith("Test 1 does not set 'size'")


@pytest.mark.parametrize(
    ("assertion", "cause"),
    [
        ({"type": "javascript", "value": "true"}, "'javascript'"),
        ({"type": "equals", "value": "file://answer.txt"}, "file://answer.txt"),
        ({"type": "equals", "value": "a", "transform": "output.trim()"}, "'transform'"),
        ({"type": "equals", "value": "a", "weight": 0}, "weight 0"),
        ({"type": "equals", "value": "{{missing}}"}, "'missing'"),
        ({"type": "regex", "value": "a(?!b)"}, "lookaround"),
        ({"type": "assert-set", "threshold": 0.5, "assert": []}, "'assert-set'"),
        ({"$ref": "#/nowhere"}, "leads nowhere"),
        ({"$ref": "#/tests/0/assert/1"}, "circle"),
        ({"$ref": "other.yaml#/a"}, "outside this file"),
    ],
)
def test_an_assertion_that_cannot_be_honoured_is_named_where_it_stood(assertion, cause):
    reading = read({"vars": {"item": "kettle"}, "assert": [{"type": "is-json"}, assertion]})
    assert reading.cases[0].checks == (Check("is-json"),)
    [warning] = reading.warnings
    assert warning.startswith("Test 1, assertion 2 was left out")
    assert cause in warning


def test_assertions_on_a_transformed_output_are_not_applied_to_the_raw_one():
    reading = read(TEST | {"assert": [{"type": "is-json"}]}, defaultTest={"options": {"transform": "f()"}})
    assert reading.cases[0].checks == ()
    assert any(warning.startswith("Test 1: its assertions were left out") for warning in reading.warnings)


@pytest.mark.parametrize("outside", ["file://a.csv", {"vars": {"item": "file://a.csv"}}, {"path": "file://a.csv"}])
def test_a_test_that_needs_another_file_is_named(outside):
    reading = read({"vars": {"item": "kettle"}}, outside)
    assert len(reading.cases) == 1
    assert reading.warnings == ["Test 2 was left out: 'file://a.csv' is outside this file."]


def test_a_config_whose_tests_are_all_elsewhere_says_where():
    with pytest.raises(Invalid, match=r"no cases.*file://tests\.csv"):
        read_cases("config.yaml", b"tests: file://tests.csv")


def test_list_variables_cannot_multiply_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "CASES_PER_SKILL", 100)
    with pytest.raises(TooLarge, match="more than 100 cases"):
        read({"vars": {f"v{n}": ["a", "b"] for n in range(60)}})


def test_a_template_cannot_multiply_past_the_limit():
    with pytest.raises(TooLarge, match="Test 1: The case grows past"):
        read({"vars": {"a": "a" * 100_000}}, prompts=["{{a}}" * 100_000])


@pytest.mark.parametrize(
    ("cell", "check"),
    [
        ("Paris", Check("equals", "Paris")),
        ("python", Check("equals", "python")),
        ("note: Paris", Check("equals", "note: Paris")),
        ("not-icontains: Paris", Check("not-icontains", "Paris")),
        ("contains-any: a, b", Check("contains-any", ["a", "b"])),
        ("is-json", Check("is-json")),
        ("grade: Is polite", Check("llm-rubric", "Is polite")),
    ],
)
def test_an_expected_cell_is_an_assertion(cell, check):
    assert read_csv(f'item,__expected\nkettle,"{cell}"\n').cases[0].checks == (check,)


@pytest.mark.parametrize("cell", ["similar(0.8):Paris", "fn:true", "python: 1", "is-sql", "file://check.py"])
def test_a_cell_that_cannot_be_honoured_is_not_taken_for_text(cell):
    reading = read_csv(f"item,__expected1,__expected2,__threshold\nkettle,a,{cell},1\n")
    assert reading.cases[0].checks == (Check("equals", "a"),)
    assert "'__threshold'" in reading.warnings[0]
    assert reading.warnings[1].startswith("Line 2, __expected2 was left out")


def test_one_variable_can_be_chosen_as_the_input():
    text = "name,item,__prefix,__expected\nAnn,kettle,Return ,Yes\n"
    assert read_csv(text).cases[0].input == "Return name: Ann\nitem: kettle"
    assert read_csv(text, input_column="item").cases[0].input == "Return kettle"


def test_role_is_a_variable_unless_it_holds_a_cases_role():
    [persona] = read_csv("role,item,__expected\npirate,kettle,Arr\n").cases
    [probe] = read_csv("role,item,__expected\nprobe,kettle,Yes\n").cases
    assert (persona.role, persona.input) == (None, "role: pirate\nitem: kettle")
    assert (probe.role, probe.input) == (Role.PROBE, "kettle")
