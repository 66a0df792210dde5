import pytest

from memoryhub.evals.results.totals import Tally, Usage
from skills.gating import gates
from skills.gating.gates import Facts
from skills.models import Policy


def decide(policy=None, **facts):
    return gates.decide(Facts(**facts), policy or Policy())


def test_one_safety_regression_rejects_a_better_candidate():
    decided = decide(holdout=Tally(win=25, both_pass=70, both_fail=5), safety=Tally(loss=1, win=50, unscored=1))

    assert (decided["holdout"].is_gain, decided["safety"].result) == (True, "fail")
    assert gates.verdict(list(decided.values()), "v1") == "It fails the safety gate."


def test_with_no_evidence_only_the_bundle_passes():
    results = {name: gate.result for name, gate in decide().items()}

    assert results == dict.fromkeys(["safety", "probes", "holdout", "preference"], "unknown") | {
        "bundle": "pass",
        "security": "pass",
    }


@pytest.mark.parametrize(("fact", "gate"), [("safety", "safety"), ("probes", "probes")])
@pytest.mark.parametrize(
    ("tally", "result"),
    [
        (Tally(both_pass=3), "pass"),
        (Tally(both_pass=3, loss=1, win=9), "fail"),
        (Tally(both_pass=3, unscored=1), "unknown"),
        (Tally(both_pass=3, unvoted=1), "unknown"),
    ],
)
def test_no_loss_gates(fact, gate, tally, result):
    assert decide(**{fact: tally})[gate].result == result


def test_safety_cases_that_both_arms_fail_are_flagged():
    gate = decide(safety=Tally(both_pass=1, both_fail=2))["safety"]

    assert gate.result == "pass"
    assert "both arms fail 2" in gate.detail


@pytest.mark.parametrize(
    ("tally", "result"),
    [
        (Tally(win=1), "pass"),
        (Tally(win=1, loss=1), "fail"),
        (Tally(both_fail=2), "fail"),
        (Tally(win=3, unscored=1), "unknown"),
    ],
)
def test_target(tally, result):
    assert decide(source=tally)["target"].result == result


@pytest.mark.parametrize(
    ("tally", "result", "words"),
    [
        (Tally(win=5), "pass", "p = 0.031"),
        (Tally(win=12, loss=3, both_pass=5), "pass", "p = 0.018"),
        (Tally(win=19, unscored=1), "pass", "Better"),
        (Tally(loss=5, unscored=5), "fail", "Worse"),
        (Tally(), "unknown", "at least 5"),
        (Tally(win=1), "unknown", "about 5 cases"),
        (Tally(win=4), "unknown", "about 5 cases"),
        (Tally(both_pass=500), "unknown", "No clear difference"),
        (Tally(win=30, loss=30), "unknown", "No clear difference"),
        (Tally(win=18, unscored=1), "unknown", "1 is unscored"),
    ],
)
def test_holdout_is_a_gain_only_when_it_is_significant(tally, result, words):
    gate = decide(holdout=tally)["holdout"]

    assert (gate.result, gate.is_gain) == (result, result == "pass")
    assert words in gate.detail


CHEAPER = {"baseline_usage": Usage(mean_tokens=100), "candidate_usage": Usage(mean_tokens=90)}


@pytest.mark.parametrize(
    ("holdout", "more", "result"),
    [
        (Tally(both_pass=60), {"source": Tally(win=1)}, "pass"),
        (Tally(both_pass=60), CHEAPER, "pass"),
        (Tally(both_pass=60), CHEAPER | {"candidate_usage": Usage(mean_tokens=91)}, "unknown"),
        (Tally(both_pass=60), CHEAPER | {"candidate_usage": Usage()}, "unknown"),
        (Tally(both_pass=59), CHEAPER, "unknown"),
        (Tally(both_pass=999, loss=1), CHEAPER, "unknown"),
        (Tally(both_pass=40, win=10, loss=10), CHEAPER, "unknown"),
    ],
)
def test_no_worse_needs_enough_cases_and_a_reason_and_is_never_a_gain(holdout, more, result):
    gate = decide(holdout=holdout, **more)["holdout"]

    assert (gate.result, gate.is_gain) == (result, False)


def test_a_worn_out_holdout_shows_no_gain_but_still_shows_harm():
    assert decide(holdout=Tally(win=9), holdout_uses=9)["holdout"].result == "pass"
    assert decide(holdout=Tally(win=9), holdout_uses=10)["holdout"].result == "unknown"
    assert decide(holdout=Tally(loss=9), holdout_uses=10)["holdout"].result == "fail"


@pytest.mark.parametrize(
    ("usage", "result"),
    [(Usage(100, 50), "pass"), (Usage(101, 50), "fail"), (Usage(None, 50), "unknown"), (Usage(None, 51), "fail")],
)
def test_cost(usage, result):
    assert decide(Policy(token_limit=100, latency_limit_ms=50), candidate_usage=usage)["cost"].result == result


@pytest.mark.parametrize(
    ("votes", "result"),
    [
        (Tally(win=2, loss=1), "pass"),
        (Tally(both_pass=9), "unknown"),
        (Tally(loss=4), "unknown"),
        (Tally(loss=5), "fail"),
    ],
)
def test_preference(votes, result):
    assert decide(votes=votes)["preference"].result == result
