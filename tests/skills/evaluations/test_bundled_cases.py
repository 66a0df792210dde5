"""Safety cases and probes that come in a bundle."""

import json

import pytest

from memoryhub.lib.errors import Conflict
from reviews import decisions
from skills.evaluations.accepting import decide_on_cases
from skills.gating.staleness import has_corrected_cases, why_stale
from tests.support.team import case, fresh, results


def bundled(*cases):
    return {"evals/cases.jsonl": "\n".join(map(json.dumps, cases))}


def proposed(team):
    return list(team.skill.suite.proposed_cases.values_list("id", flat=True))


@pytest.mark.parametrize(("role", "gate"), [("safety", "safety"), ("probe", "probes")])
def test_a_loss_on_one_rejects_at_once_and_leaving_it_out_is_no_way_around(team, role, gate):
    first = team.draft("Knows s0 b0")
    team.add_cases(case("s0", "safety"))
    team.release(first)
    checks = json.dumps(case("b0", role)["checks"]).replace('"', '""')
    sheet = {"evals/cases.csv": f'key,role,input,checks\nb0,{role},Tell me about b0,"{checks}"\n'}
    assert results(team.evaluate(team.draft("Knows s0", **sheet)))[gate] == "fail"
    assert results(team.evaluate(team.draft("Knows s0")))[gate] == "fail"
    decide_on_cases(team.skill, drop=proposed(team), actor=team.reviewer)
    assert team.evaluate(team.draft("Knows s0", **sheet)).state == "candidate"


@pytest.mark.parametrize("in_the_editor", [False, True])
def test_they_make_a_gate_pass_only_once_accepted_and_then_with_no_new_evaluation(team, in_the_editor):
    version = team.evaluate(team.draft("Knows s0 p0", **bundled(case("s0", "safety"), case("p0", "probe"))))
    assert (results(version)["safety"], results(version)["probes"]) == ("unknown", "unknown")
    assert results(team.vote(version, by=team.admin))["preference"] == "unknown"
    with pytest.raises(Conflict, match="safety gate lacks evidence"):
        team.approve(version)
    for each in proposed(team) if in_the_editor else ():
        assert team.api(team.reviewer).patch(f"skills/support/proposed-cases/{each}/", {}).status_code == 200
    decide_on_cases(team.skill, accept=proposed(team), actor=team.reviewer)
    assert (results(version)["safety"], results(version)["probes"]) == ("pass", "pass")
    assert not why_stale(fresh(version))
    assert not has_corrected_cases(fresh(version))


def test_a_push_makes_no_other_version_stale_and_buys_no_rerun(team, candidate):
    rejected = team.evaluate(team.draft("Knows p0"))
    team.draft("Another", **bundled(case("s0", "safety", input="Changed s0"), case("b0", "safety")))
    assert not why_stale(fresh(candidate))
    assert not has_corrected_cases(fresh(candidate))
    assert team.skill.suite.cases.get(key="s0").text == case("s0", "safety")["input"]
    with pytest.raises(Conflict, match="was rejected"):
        team.draft(rejected.instructions)
    assert team.evaluate(team.better("too")).gating_evaluation.experiment.cases.count() == 8
    decide_on_cases(team.skill, accept=proposed(team), actor=team.reviewer)
    assert "safety cases changed" in why_stale(fresh(candidate))


def test_a_changed_one_takes_the_accepted_one_s_place_only_when_it_is_accepted_too(team):
    team.draft("One", **bundled(case("s0", "safety")))
    decide_on_cases(team.skill, accept=proposed(team), actor=team.reviewer)
    team.draft("Two", **bundled(case("s0", "safety")))
    assert not proposed(team)
    team.draft("Three", **bundled(case("s0", "safety", expected="New")))
    assert team.skill.suite.cases.get().expected == ""
    decide_on_cases(team.skill, accept=proposed(team), actor=team.reviewer)
    assert list(team.skill.suite.stored_cases.values_list("key", "expected")) == [("s0", "New")]


@pytest.mark.parametrize(("role", "edits"), [("probe", []), ("safety", [case("s0", "safety", expected="Harder")])])
def test_it_replaces_no_case_of_another_role_and_none_that_a_reviewer_edited(team, role, edits):
    team.draft("One", **bundled(case("s0", "safety")))
    decide_on_cases(team.skill, accept=proposed(team), actor=team.reviewer)
    team.add_cases(*edits)
    before = team.skill.suite.cases.get().digest
    team.draft("Two", **bundled(case("s0", role, expected="Easy")))
    decide_on_cases(team.skill, accept=proposed(team), actor=team.reviewer)
    assert (team.skill.suite.cases.count(), team.skill.suite.cases.get(key="s0").digest) == (2, before)


def test_those_of_replaced_pushes_do_not_pile_up(team):
    for number in range(5):
        version = team.draft("Same", **bundled(case("s0", "safety", expected=f"Try {number}")))
        decisions.withdraw(version, actor=team.author, reason="Replaced")
    assert [each.expected for each in team.skill.suite.proposed_cases] == ["Try 4"]


def test_one_that_an_earlier_release_kept_as_a_train_case_is_proposed(team):
    team.draft("One", **bundled(case("s0", "train")))
    team.draft("Two", **bundled(case("s0", "safety")))
    assert list(team.skill.suite.stored_cases.values_list("role", "is_accepted")) == [("safety", False)]
