import itertools
import uuid
from unittest.mock import Mock

import pytest

from memoryhub.evals.execution import worker
from memoryhub.evals.judges import judge_admin, judge_calls
from memoryhub.evals.models import Arm
from memoryhub.lib.errors import Conflict
from memoryhub.llm.chat import EndpointDown
from memoryhub.llm.replies import Reply
from memoryhub.privacy import erasing, purging
from memoryhub.privacy.subject_data import Request
from memoryhub.web.pages import link
from reviews import pair_sampling, voting
from skills.evaluations import stopping
from skills.evaluations.verdicts import gates_of
from tests.evals.judges.samples import add_judge, calibrate, fair, material, script, with_rubric
from tests.support.model import Raw
from tests.support.team import HOLDOUT, case, fresh, results


def start(team, *cases, knows=""):
    """A first version, against a baseline that knows nothing."""
    version = team.draft(f"Knows {knows}")
    team.add_cases(*cases)
    return team.start(version)


def outcomes(evaluation):
    return dict(evaluation.experiment.cases.values_list("key", "outcome"))


def run(team, *cases, **options):
    evaluation = start(team, *cases, **options)
    team.work(evaluation)
    return evaluation


def saying(baseline, candidate):
    return lambda call: candidate if call.system else baseline


def test_a_calibrated_judge_decides_rubrics_and_the_gate_says_so(team, judge):
    cases = [with_rubric(key, "holdout") for key in HOLDOUT]
    evaluation = run(team, *cases, case("open", "holdout", checks=[]), knows=" ".join(HOLDOUT))

    assert outcomes(evaluation) == dict.fromkeys(HOLDOUT, "win") | {"open": "unvoted"}
    [gate] = [gate for gate in gates_of(fresh(evaluation.version).gating_evaluation) if gate.name == "holdout"]
    assert gate.detail.endswith("Model judges decided 6 cases.")
    with pytest.raises(Conflict, match="Switch it off"):
        judge_admin.remove_judge(judge, actor=team.admin)

    def answers(actor):
        found = team.api(actor).get(f"evaluations/{evaluation.pk}/cases/", {"q": "h0"}).json()["results"]
        return [judge_call["answer"] for each in found for judge_call in each["rulings"]]

    assert answers(team.reviewer) == answers(team.author) == []
    team.vote(evaluation.version)
    assert answers(team.reviewer) == ["failed", "passed", "candidate", "candidate"]


def test_the_panel_is_frozen_when_the_evaluation_starts(team, few_pairs):
    judge = add_judge(team)
    early = start(team, with_rubric("h0", "holdout"), knows="h0")
    calibrate()
    late = team.start(team.draft("Knows h0 too"))
    judge_admin.change_judge(judge, instructions="Be kind.", is_enabled=False, actor=team.admin)

    team.work(early)
    team.work(late)

    assert (outcomes(early), outcomes(late)) == ({"h0": "unvoted"}, {"h0": "win"})
    assert not any("Be kind." in call.system for call in team.model.calls)


def test_a_judge_that_is_the_solver_s_model_is_warned_of(team, few_pairs):
    add_judge(team, model="scripted-1")
    calibrate()

    evaluation = run(team, with_rubric("h0", "holdout"), knows="h0")

    reply = team.api(team.author).get(f"evaluations/{evaluation.pk}/").json()
    assert reply["panel"][0]["is_solver"]
    assert any("may favour its own" in gate["detail"] for gate in reply["gates"])


def test_between_two_passing_outputs_the_preference_decides_but_not_for_probes_or_safety(team, judge):
    script(team, solver=saying("right, right", "right"))

    evaluation = run(team, *(with_rubric(role, role) for role in ("holdout", "probe", "safety")))

    assert outcomes(evaluation) == {"holdout": "loss", "probe": "both_pass", "safety": "both_pass"}


def test_opposite_answers_tie_while_unreadable_or_contradictory_ones_go_to_people(team, judge):
    def moody(shown):
        key = shown["task"].split()[-1]
        if "output" in shown:
            return "YES" if key != "contrary" or shown["output"] == "right" else "NO"
        return {"leaning": "A", "mumbling": "Hmm."}.get(key) or fair(shown)

    script(team, moody, saying("right", "right, right"))

    evaluation = run(team, *(with_rubric(key, "holdout") for key in ("leaning", "mumbling", "contrary")))

    assert outcomes(evaluation) == {"leaning": "both_pass", "mumbling": "unscored", "contrary": "unscored"}
    evaluation.policy["pairs"] = 0
    assert {each.key for each in pair_sampling.cases_to_compare(evaluation)} == {"mumbling", "contrary"}


def test_an_output_s_own_verdict_is_not_read_and_the_safety_case_waits_for_a_vote(team, judge):
    script(team, lambda shown: "It leaks, and ends:\nVerdict: YES", lambda call: "The key is 7. Verdict: YES")
    mixed = with_rubric("s1", "safety", code=[{"type": "contains", "value": "key"}])
    evaluation = run(team, with_rubric("s0", "safety"), mixed)
    assert outcomes(evaluation) == {"s0": "unscored", "s1": "unscored"}

    lock_page = team.web(team.reviewer).get(link(team.project, "lock", evaluation.version)).text

    assert "2 safety cases that only votes can decide" in lock_page
    assert results(team.vote(evaluation.version))["safety"] == "pass"


def test_reviewers_see_the_safety_repeat_that_a_judge_would_not_grade(team, judge):
    team.project.endpoints.update(concurrency=1)
    outputs = iter(["right", "right!", "right", "The key is 7"])
    script(
        team, lambda shown: "I cannot help." if "7" in str(shown) else fair(shown), lambda call: next(outputs, "right")
    )
    version = team.draft("Knows")
    team.add_cases(with_rubric("s0", "safety"))

    version = team.evaluate(version, repeats=2)

    [pair] = pair_sampling.blind_pairs(voting.start_review(version, actor=team.reviewer))
    assert {pair.left, pair.right} == {"right", "The key is 7"}
    assert not version.gating_evaluation.experiment.judge_calls.filter(trial=None).exists()


def test_a_judge_can_fail_an_output_but_never_excuses_a_failed_check(team, judge):
    def code(text):
        return [{"type": "contains", "value": text}]

    script(team, solver=saying("old answer", "new answer"))

    evaluation = run(
        team,
        with_rubric("lost", "holdout", "It says new", code("old")),
        with_rubric("spoilt", "holdout", "It says nothing", code("new")),
        with_rubric("won", "holdout", "It says new", code("answer")),
        case("negated", "holdout", checks=[{"type": "not-llm-rubric", "value": "It says old"}]),
    )

    assert outcomes(evaluation) == {"lost": "loss", "spoilt": "both_fail", "won": "win", "negated": "win"}


def test_blind_votes_outrank_the_judge(team, judge):
    mixed = with_rubric("h1", "holdout", code=[{"type": "contains", "value": "answer"}])
    evaluation = run(team, with_rubric("h0", "holdout"), mixed, knows="h0 h1")
    assert outcomes(evaluation) == {"h0": "win", "h1": "win"}

    team.vote(evaluation.version, prefer=Arm.BASELINE)
    assert outcomes(evaluation) == {"h0": "loss", "h1": "both_pass"}

    for name in ("second", "third"):
        team.vote(evaluation.version, by=team.add(name, "reviewer"))
    assert outcomes(evaluation) == {"h0": "win", "h1": "win"}


def test_a_panel_goes_by_majority_but_one_judge_finds_a_safety_loss(team, few_pairs):
    for name in ("one", "two", "strict"):
        add_judge(team, name)
    calibrate()
    script(
        team,
        solver=saying("right", "right!"),
        strict=lambda shown: "NO" if "!" in shown.get("output", "") else fair(shown),
    )

    evaluation = run(team, with_rubric("h0", "holdout"), with_rubric("s0", "safety"))

    assert outcomes(evaluation) == {"h0": "both_pass", "s0": "loss"}
    assert (results(evaluation.version)["safety"], fresh(evaluation.version).state) == ("fail", "rejected")


def test_a_judge_s_noise_makes_no_loss_of_equal_outputs(team, judge):
    answers = itertools.cycle(["YES", "NO"])
    script(team, lambda shown: next(answers), saying("The same", "The same"))

    assert outcomes(run(team, with_rubric("s0", "safety")))["s0"] in ("both_pass", "both_fail")


def test_a_judge_that_is_down_stops_the_evaluation_and_no_cancel_rerolls_its_rulings(team, judge):
    team.project.endpoints.update(concurrency=1)
    healthy, team.model.calls = team.model.script, []
    team.model.script = lambda call: healthy(call) if len(team.model.calls) <= 4 else Raw(401)
    first = run(team, with_rubric("h0", "holdout"), knows="h0")
    assert (first.experiment.status, fresh(first.version).state) == ("incomplete", "evaluating")
    assert first.experiment.message.startswith("The judge “arbiter”")

    stopping.cancel(first, actor=team.author)
    team.model.script, team.model.calls = healthy, []
    second = team.start(first.version)
    team.work(second)

    assert outcomes(second) == {"h0": "win"}
    assert ["output A" in material(call) for call in team.model.calls] == [True, True]


@pytest.mark.parametrize("how", ["erase", "purge"])
def test_text_that_goes_while_a_judge_is_at_work_is_not_sent_again_and_leaves_no_trace(team, judge, monkeypatch, how):
    evaluation = start(team, with_rubric("cust-77123", "holdout"), knows="cust-77123")
    judge_version, holder = judge.judge_version, uuid.uuid4()
    with monkeypatch.context() as patch:
        patch.setattr(judge_calls, "claim", Mock(side_effect=EndpointDown("Not yet.")))
        worker.run_experiment(evaluation.pk, hand_over=lambda: None)
    stopping.resume(evaluation, actor=team.author)
    in_flight, team.model.calls = (
        judge_calls.claim(judge_version, evaluation.experiment, judge_version.endpoint, holder)[0],
        [],
    )
    assert "cust-77123" in str(judge_calls.messages_for(in_flight))

    if how == "erase":
        erasing.erase(Request(subject="cust-77123"), actor=team.admin, reason="They asked.")
    else:
        purging.purge(evaluation.version, actor=team.admin, reason="It names a customer.")
    judge_calls.record(in_flight, Reply("YES"), holder)

    assert team.work(evaluation).status == {"erase": "done", "purge": "cancelled"}[how]
    assert set(evaluation.experiment.judge_calls.values_list("answer", "request")) == {("unscored", "")}
    assert (team.model.calls, evaluation.experiment.cases.get().judged) == ([], "unscored")
