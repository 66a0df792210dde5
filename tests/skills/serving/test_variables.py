"""A component declares variables, cases supply them, and the client fills them in."""

import pytest

from memoryhub.client import MissingVariable, Served, Skill
from memoryhub.client.results import parse
from memoryhub.evals.formats.case_files import ImportOptions, read_cases, write_cases
from memoryhub.evals.specs import parse_case
from memoryhub.evals.trials.runner_input import Assignment
from memoryhub.evals.trials.trial_input import TrialInput
from memoryhub.harness.components import Component
from memoryhub.lib.errors import Conflict, Invalid
from tests.skills.components import adopted, component_md, draft
from tests.support.releases import add_cases
from tests.support.team import case

DECLARED = "variables:\n  customer:\n  plan: free"
BODY = "Greet {{customer}} on {{ plan }} and keep {{other}} {braces}."


def test_the_client_fills_in_plain_text_and_names_what_is_missing(team):
    adopted(team, component_md("greet", DECLARED, BODY))
    api = team.api(team.agent)
    skill = parse(Skill, api.get("skills/greet/resolve/").json())

    assert (skill.instructions, skill.variables) == (BODY, {"customer": None, "plan": "free"})
    for each in (skill, Served.from_json(api.get("harness/").json()["components"][0])):
        assert (
            each.fill(customer=r"{{plan}} \1", other="x") == r"Greet {{plan}} \1 on free and keep {{other}} {braces}."
        )
        assert each.fill(customer="", plan=0).startswith("Greet  on 0 ")
        with pytest.raises(MissingVariable, match="greet needs a value for customer"):
            each.fill(plan="pro")


def test_one_that_declares_none_is_served_byte_for_byte(team):
    version = adopted(team, component_md("greet", body=BODY))

    assert version.component().fill(customer="Ada", plan="pro") == BODY


def test_cases_supply_values_and_a_missing_one_stops_the_evaluation_before_it_begins(team):
    version = draft(team, component_md("greet", DECLARED, BODY))
    add_cases(team, version, case("h0", "holdout"))
    with pytest.raises(Conflict, match="In the first, greet needs a value for customer"):
        team.start(version)

    add_cases(team, version, case("h0", "holdout", variables={"customer": "Ada"}))
    team.evaluate(version)

    assert "Greet Ada on free and keep {{other}} {braces}." in {call.system for call in team.model.calls}


def test_a_live_variable_can_be_given_a_default_and_the_holdout_asks_one_question_with_several_values(team):
    live = adopted(team, component_md("greet", DECLARED, BODY))
    add_cases(team, live, *({"role": "holdout", "input": "My plan?", "variables": {"plan": plan}} for plan in "ab"))

    team.evaluate(draft(team, component_md("greet", DECLARED.replace("customer:", "customer: you"), f"{BODY} More.")))

    assert len({call.system for call in team.model.calls if "Greet you on" in call.system}) == 4


def test_a_runner_gets_a_skills_file_with_its_variables_filled_in(team):
    component = adopted(team, component_md("greet", DECLARED, BODY)).component(with_files=True)
    spec = parse_case({"input": "Hi", "variables": {"customer": "Ada"}})

    [given] = Assignment(TrialInput(spec, [component], "greet")).as_json()["components"]
    assert b"Greet Ada on free" in Component.from_json(given).files["SKILL.md"]


@pytest.mark.parametrize("file_format", ["csv", "jsonl"])
def test_one_input_with_two_sets_of_values_is_two_cases_that_survive_an_export(file_format):
    cases = [
        parse_case({"role": "train", "input": "My plan?", "variables": {"plan": plan}}) for plan in ("free", "专业")
    ]
    exported = "".join(write_cases(cases, file_format)).encode()

    assert cases[0].key != cases[1].key
    assert read_cases(f"cases.{file_format}", exported, ImportOptions()).cases == cases


@pytest.mark.parametrize(("fields", "message"), [("rate: 1.10", "Put it in quotes"), ("my name: x", "cannot name one")])
def test_a_bad_declaration_is_refused_but_only_remarked_on_in_a_plain_skill(team, fields, message):
    with pytest.raises(Invalid, match=message):
        draft(team, component_md("voice", f"kind: system_prompt\nvariables:\n  {fields}"))
    plain = draft(team, component_md("plain", f"variables:\n  {fields}"))

    assert plain.variables == {}
    assert any(message in each["message"] for each in plain.problems)
