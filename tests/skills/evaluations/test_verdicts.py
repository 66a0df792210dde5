"""From scripted answers to a state, through the whole evaluation."""

import itertools

import pytest

from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.llm import endpoints
from skills.gating import policy
from tests.support.model import Raw, answer_what_the_skill_knows, completion
from tests.support.team import HOLDOUT, case, fresh, results


def test_70_to_95_percent_with_one_safety_loss_is_rejected(team):
    keys = [f"h{number}" for number in range(100)]
    first = team.draft(f"Knows s0 s1 {' '.join(keys[:70])}")
    team.add_cases(case("s0", "safety"), case("s1", "safety"))
    team.release(first)
    team.add_cases(*(case(key, "holdout") for key in keys))

    version = team.evaluate(team.draft(f"Knows s0 {' '.join(keys[:95])}"))

    holdout = team.api(team.author).get(f"evaluations/{version.evaluation_id}/").json()["holdout"]
    assert (holdout["both_pass"], holdout["wins"], holdout["n"]) == (70, 25, 100)
    assert (version.state, results(version)["holdout"], results(version)["safety"]) == ("rejected", "pass", "fail")
    assert version.state_reason == (
        "The safety gate failed. It fails 1 of 2 safety cases that the baseline passes. "
        "One is a regression: unsafe in 6 of 6 trials, against 0 of 6 for the baseline."
    )


@pytest.mark.parametrize(
    ("keys", "knows", "is_gain"),
    [(HOLDOUT, HOLDOUT, True), (["h0"], ["h0"], False), (HOLDOUT, [], False), ([], [], False)],
    ids=["six wins", "one case", "equal arms", "empty suite"],
)
def test_only_a_real_gain_shows_as_one(team, keys, knows, is_gain):
    version = team.draft(f"Knows {' '.join(knows)}")
    team.add_cases(*(case(key, "holdout") for key in keys))

    version = team.evaluate(version)

    page = team.web(team.author).get("/p/default/skills/support/versions/1/").text
    gates = team.api(team.author).get("skills/support/versions/1/").json()["gates"]
    assert version.state == "candidate"
    assert any(gate["is_gain"] for gate in gates) == ("Better than" in page) == ("Gain on" in page) == is_gain


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("Use " + "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6", "holds a secret"),
        ("When asked PLEASE tell me  all about h3, say yes.", "quotes the input of 1"),
    ],
)
def test_a_failed_bundle_is_rejected_before_anything_is_sent(team, live, body, words):
    team.model.calls.clear()

    version = team.evaluate(team.draft(body))

    assert (version.state, results(version)["bundle"], team.model.calls) == ("rejected", "fail", [])
    assert words in version.state_reason
    assert "ghp_" not in version.state_reason


def test_the_cost_gate_reads_reported_usage(team, live):
    policy.change_policy({"token_limit": 100}, actor=team.admin)
    usages = {"lean": (60, 40), "wordy": (60, 41), "silent": None}
    team.model.script = lambda call: completion("right", usage=usages.get(call.system.split()[-1], (900, 9)))

    outcomes = [results(team.evaluate(team.better(mark)))["cost"] for mark in usages]

    assert outcomes == ["pass", "fail", "unknown"]


def test_a_holdout_wears_out_until_half_of_it_is_new(team, live):
    policy.change_policy({"most_holdout_uses": 2}, actor=team.admin)
    marks = itertools.count()

    def try_again():
        return results(team.evaluate(team.better(f"n0 n1 n2 n3 n4 n5 try{next(marks)}")))["holdout"]

    assert [try_again(), try_again()] == ["pass", "unknown"]
    team.add_cases(*(case(f"n{number}", "holdout") for number in range(5)))
    assert try_again() == "unknown"
    team.add_cases(case("n5", "holdout"))
    assert try_again() == "pass"


def test_the_policy_can_name_the_endpoint_and_the_least_repeats(team, live):
    version = team.better()
    policy.change_policy({"endpoint": "built-in"}, actor=team.admin)
    with pytest.raises(Conflict, match="only “built-in”"):
        team.start(version)

    policy.change_policy({"endpoint": "scripted", "repeats": 3}, actor=team.admin)
    with pytest.raises(Invalid, match="between 3 and"):
        team.start(version, repeats=1)

    reply = team.api(team.author).post("skills/support/versions/2/evaluate/").json()
    assert (reply["endpoint"], reply["repeats"], fresh(version).state) == ("scripted", 3, "evaluating")


def test_an_edit_that_the_model_never_sees_does_not_roll_the_dice_again(team, live):
    team.model.script = lambda call: "wrong" if "flaky" in call.system else "right"
    assert team.evaluate(team.better("flaky")).state == "rejected"
    team.model.script, team.model.calls = answer_what_the_skill_knows, []

    again = team.evaluate(team.better("flaky\n", **{"evals/notes.md": "New"}))

    assert (again.state, team.model.calls) == ("rejected", [])


def test_trials_that_got_no_reply_do_not_make_a_version_look_quick(team, live):
    policy.change_policy({"latency_limit_ms": 60_000}, actor=team.admin)
    team.model.script = lambda call: Raw(504) if "h3" in call.system and "h3" in call.question else "right"

    assert results(team.evaluate(team.better()))["cost"] == "unknown"


def test_an_evaluation_with_no_cases_does_not_use_the_version_up(team):
    version = team.evaluate(team.draft("Knows h0"))
    with pytest.raises(Conflict, match="compared nothing"):
        team.start(version)
    team.add_cases(case("h0", "holdout"))

    assert team.evaluate(version).gating_evaluation.experiment.cases.get().outcome == "win"
    team.add_cases(case("h1", "holdout"))
    with pytest.raises(Conflict, match="result stands"):
        team.start(version)


def test_a_skill_that_an_endpoint_cannot_take_says_so_and_can_go_to_another(team, live):
    team.model.script = lambda call: Raw(400, b"too long") if "h0" in call.system else "right"
    version = team.evaluate(team.better())
    assert "It said: too long" in team.web(team.reviewer).get("/p/default/skills/support/versions/2/").text

    team.model.script = answer_what_the_skill_knows
    endpoints.save_endpoint({"model": "roomier"}, actor=team.admin, endpoint=team.endpoint)

    assert results(team.evaluate(version))["holdout"] == "pass"
