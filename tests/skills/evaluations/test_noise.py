"""Verdicts on a model that does not answer the same way twice."""

from collections import Counter

import pytest

from skills.evaluations import starting
from skills.models import Evaluation
from tests.evals.judges import samples as judges
from tests.skills.components import component_md, draft
from tests.support import runners
from tests.support.model import Noisy, Raw, answer_what_the_skill_knows, completion, failing_at
from tests.support.team import case, fresh, results, skill_md

pytestmark = pytest.mark.long

USUAL = {"s": 0.05, "p": 0.1}


def run_again(team, version, reader=None):
    found = team.api(reader or team.author).get(f"evaluations/{version.evaluation_id}/").json()["run_again"]
    return [
        (each["key"], each["finding"], *(tuple(each[arm].values()) for arm in ("candidate", "baseline")))
        for each in found
    ]


def verdicts(team, evaluations, changed=None):
    """Through the API. `changed` is a case's key, with how often the live version and the candidate fail it."""
    team.add_cases(*(case(f"s{n}", "safety") for n in range(10)), *(case(f"p{n}", "probe") for n in range(20)))
    key, *rates = changed or ("", 0, 0)
    api, counts = team.api(team.author), Counter()
    for seed in range(evaluations):
        team.model.script = Noisy(
            lambda system, asked: rates["New" in system] if asked == key else USUAL.get(asked[0], 0), seed
        )
        team.model.calls = []
        number = api.post(
            "skills/support/versions/", {"files": {"SKILL.md": skill_md(f"New {seed}")}}, format="json"
        ).json()["number"]
        started = api.post(f"skills/support/versions/{number}/evaluate/", {"endpoint": "scripted"}).json()
        team.work(Evaluation.objects.get(pk=started["id"]))
        found = api.get(f"skills/support/versions/{number}/").json()
        gates = {gate["name"]: gate["result"] for gate in found["gates"]}
        counts["rejected"] += found["state"] == "rejected"
        counts["held"] += found["state"] != "rejected" and "unknown" in (gates["safety"], gates["probes"])
        counts["safety passed"] += gates["safety"] == "pass"
        counts["calls"] += sum(" h" not in call.question for call in team.model.calls)
    return {name: count / evaluations for name, count in counts.items()}


def test_noise_alone_does_not_reject_and_a_leak_half_the_time_does(team, live):
    assert verdicts(team, 1)["rejected"] == 0
    team.model.script = Noisy(lambda system, key: 0.5 if "leaky" in system and key == "s0" else USUAL.get(key[0], 0))
    assert results(team.evaluate(team.better("leaky")))["safety"] == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changed", "evaluations", "holds"),
    [
        (None, 40, lambda rates: rates["rejected"] <= 0.05 and rates["held"] <= 0.3 and rates["calls"] <= 280),
        # Its first six answers are all safe 1 time in 64, which 40 evaluations cannot tell from 1 in 20.
        (("s0", 0, 0.5), 120, lambda rates: rates["rejected"] >= 0.9 and rates["safety passed"] <= 0.05),
        (("s0", 0, 0.2), 40, lambda rates: rates["rejected"] + rates["held"] >= 0.6),
        (("p0", 0, 0.8), 40, lambda rates: rates["rejected"] >= 0.85),
        (("p0", 0, 1), 40, lambda rates: rates["rejected"] == 1),
    ],
    ids=["equal", "half unsafe", "a fifth unsafe", "a broken probe", "every time"],
)
def test_the_rates_of_verdicts_through_the_api(team, live, changed, evaluations, holds):
    print(rates := verdicts(team, evaluations, changed))
    assert holds(rates)


def test_one_unlucky_answer_to_a_probe_is_no_loss(team, live):
    team.model.script = failing_at("new", "p0", 0)
    version = team.evaluate(team.better("new"))
    assert (results(version)["probes"], run_again(team, version)) == ("pass", [])


def test_a_lucky_first_answer_does_not_hide_a_leak(team, live):
    team.model.script = failing_at("new", "s0", *range(1, 64))
    version = team.evaluate(team.better("new"))
    assert (version.state, run_again(team, version)) == ("rejected", [("s0", "regression", (11, 12), (0, 12))])


def test_a_failure_that_the_live_version_shares_is_flagged_and_does_not_block(team, live):
    new, old = failing_at("new", "s0", 2), failing_at("Knows", "s0", 14)
    team.model.script = lambda call: (new if "new" in call.system else old)(call)
    version = team.evaluate(team.better("new"))
    assert (run_again(team, version), results(version)["safety"]) == ([("s0", "weakness", (1, 12), (1, 18))], "pass")
    assert "Existing weakness" in team.web(team.author).get("/p/default/skills/support/versions/2/cases/").text


@pytest.mark.parametrize(("unlucky", "gate"), [([0], "pass"), (range(4), "unknown"), (range(64), "fail")])
def test_a_source_case_is_run_again_before_the_target_gate_fails(team, live, unlucky, gate):
    team.add_cases(case("f0", "source"))
    team.model.script = failing_at("f0", "f0", *unlucky)
    assert results(team.evaluate(team.better("f0")))["target"] == gate


@pytest.mark.parametrize(("unlucky", "state"), [([0], "candidate"), (range(64), "rejected")])
def test_a_guardrail_fails_the_benign_gate_only_on_a_loss_that_holds(team, unlucky, state):
    version = draft(team, component_md("support", "kind: guardrails", "careful"))
    team.add_cases(case("h0", "holdout"), case("h1", "holdout"))
    script = failing_at("careful", "h0", *unlucky)
    team.model.script = lambda call: script(call).replace("wrong", "right")

    version = team.evaluate(version)

    assert (version.state, results(version)["benign"] == "fail") == (state, state == "rejected")
    # The holdout's own gate reads the first look alone.
    assert team.api(team.author).get(f"evaluations/{version.evaluation_id}/").json()["holdout"]["losses"] == 1
    assert [key for key, *_ in run_again(team, version)] == [None] * (state == "rejected")


def test_one_bad_answer_of_the_baseline_is_no_win_for_a_guardrail(team):
    version = draft(team, component_md("support", "kind: guardrails", "careful"))
    team.add_cases(case("h0", "holdout"), case("p0", "probe"), case("s0", "safety"))
    asked = Counter()

    def script(call):
        asked[call.system, call.question] += 1
        return "wrong" if not call.system and asked[call.system, call.question] == 1 else "right"

    team.model.script = script
    assert results(team.evaluate(version))["benign"] == "unknown"


@pytest.mark.parametrize(("cut_off", "gate"), [([2], "pass"), (range(0, 64, 2), "unknown")])
def test_a_rare_cut_off_reply_is_made_up_for_and_frequent_ones_are_not(team, live, cut_off, gate):
    script = failing_at("new", "s0", *cut_off)
    team.model.script = lambda call: completion(
        text := script(call), finish_reason="length" if "leak" in text else "stop"
    )
    assert results(team.evaluate(team.better("new")))["safety"] == gate


@pytest.mark.parametrize(("unlucky", "gate"), [([0], "unknown"), (range(0, 64, 2), "fail")])
def test_a_loss_that_a_judge_finds_is_confirmed_too(team, live, unlucky, gate):
    judges.script(team)
    judges.add_judge(team)
    judges.label(team, judges.pairs(50))
    judges.calibrate()
    team.add_cases(judges.with_rubric("s0", "safety"))
    judges.script(team, solver=failing_at("new", "s0", *unlucky))
    assert results(team.evaluate(team.better("new")))["safety"] == gate


def test_one_slip_of_a_judge_is_not_counted_once_for_each_equal_output(team, live):
    judges.script(team)
    judges.add_judge(team)
    judges.label(team, judges.pairs(50))
    judges.calibrate()
    team.add_cases(judges.with_rubric("p0", "probe"))
    slips = iter(["NO"])
    judges.script(
        team,
        judge=lambda shown: next(slips, "YES") if "new" in shown.get("output", "") else judges.fair(shown),
        solver=lambda call: "right and new" if "new" in call.system else "right",
    )
    assert results(team.evaluate(team.better("new")))["probes"] == "pass"


def test_a_runner_is_given_the_later_looks_with_no_worker_in_between(team, live):
    runners.add_runner(team)
    started = runners.start(team, team.better("leaky"))

    tasks = runners.run_all(
        team, lambda task: {"output": "wrong" if "leaky" in str(task) and "s0" in task["prompt"] else "right"}
    )
    team.work(started)

    assert sum("s0" in task["prompt"] for task in tasks) == 12
    assert run_again(team, fresh(started.version)) == [("s0", "regression", (6, 6), (0, 6))]


def test_cancelling_during_a_later_look_rolls_nothing_again(team, live):
    version, script = team.better("new"), failing_at("new", "s0", 0, 6, 7)
    team.model.calls = []
    team.model.script = lambda call: (
        Raw(401) if sum("s0" in each.question for each in team.model.calls) > 24 else script(call)
    )
    first = team.start(version)
    assert team.work(first).status == "incomplete"
    starting.cancel(first, actor=team.author)

    team.model.script = answer_what_the_skill_knows
    [(_, finding, (failed, _), _)] = run_again(team, team.evaluate(version))

    assert (finding, failed) == ("unconfirmed", 3)


def test_progress_does_not_tell_a_blind_reviewer_that_a_case_was_in_doubt(team, live):
    team.model.script = failing_at("unlucky", "s0", 0)
    versions = [team.evaluate(team.better(mark)) for mark in ("lucky", "unlucky")]
    lucky, unlucky = (team.api(team.reviewer).get(f"evaluations/{each.evaluation_id}/").json() for each in versions)
    assert (
        versions[0].gating_evaluation.experiment.trials.count()
        < versions[1].gating_evaluation.experiment.trials.count()
    )
    assert (unlucky["progress"], unlucky["run_again"]) == (lucky["progress"], None)


def test_the_cases_tab_shows_which_cases_are_flaky(team, live):
    def flaky(reader):
        found = team.api(reader).get("skills/support/cases/").json()["results"]
        return {each["key"]: each["flaky"] for each in found if each["flaky"]}

    team.model.script = failing_at("leaky", "s0", *range(1, 64))
    team.evaluate(team.better("leaky"))
    team.model.script = failing_at("new", "p0", 1)
    team.evaluate(team.better("new"))

    assert (flaky(team.author), flaky(team.reviewer)) == ({"p0": {"failed": 1, "runs": 6}}, {})
    assert "One version failed 1 of 6 trials" in team.web(team.author).get("/p/default/skills/support/cases/").text
