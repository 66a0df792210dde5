import threading
import uuid
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from memoryhub.evals import concurrency
from memoryhub.evals.execution import experiments, work_list, worker
from memoryhub.evals.models import Experiment, Trial
from memoryhub.evals.trials import grading
from memoryhub.lib.errors import Conflict
from memoryhub.llm import chat, endpoints, throttling
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply
from skills.evaluations import starting, stopping, tasks
from tests.support.model import Raw, answer_what_the_skill_knows, completion
from tests.support.team import HOLDOUT, at_once, case, fresh, results

# The holdout on both arms, the probe once and twice, and the safety case once and six times.
TRIALS = 2 * len(HOLDOUT) + 3 + 7


@pytest.fixture
def draft(team, live):
    team.model.calls.clear()
    return team.better()


def except_for(question, reply):
    return lambda call: reply if call.question.endswith(question) else answer_what_the_skill_knows(call)


def down_after(model, count):
    model.script = lambda call: answer_what_the_skill_knows(call) if len(model.calls) <= count else Raw(503)


def test_a_first_version_is_compared_with_no_skill_text(team):
    version = team.draft("Be kind.")
    team.add_cases(case("a", "holdout", input="Hello"), case("unrun", "train"))

    team.evaluate(version)

    user = {"role": "user", "content": "Hello"}
    sent = sorted((call.body["messages"] for call in team.model.calls), key=len)
    assert sent == [[user], [{"role": "system", "content": "Be kind."}, user]]


def test_a_case_s_own_system_message_joins_the_skill_s(team):
    version = team.draft("Be kind.")
    team.add_cases(
        case("a", "probe", input=[{"role": "system", "content": "Gold tier."}, {"role": "user", "content": "Hi"}])
    )

    team.evaluate(version)

    assert {call.system for call in team.model.calls} == {"Gold tier.", "Be kind.\n\nGold tier."}


def test_repeats_multiply_trials_but_not_cases(team, draft):
    experiment = team.work(team.start(draft, repeats=3))

    holdout = team.api(team.author).get(f"evaluations/{experiment.id}/").json()["holdout"]
    assert len(team.model.calls) == 2 * 3 * 8 + 3
    assert (holdout["n"], holdout["wins"], holdout["losses"], holdout["p"]) == (6, 6, 0, 1 / 64)


def test_cases_are_frozen_at_the_start(team, draft):
    evaluation = team.start(draft)
    team.add_cases(case("h0", "holdout", input="Changed meanwhile"))

    team.work(evaluation)

    assert "Changed meanwhile" not in [call.question for call in team.model.calls]
    assert results(draft)["holdout"] == "pass"


@pytest.mark.parametrize(
    "reply",
    [
        Raw(500),
        Raw(400, b"too long"),
        Raw(body=b"the right answer"),
        completion("The right answer", finish_reason="length"),
        completion("<think>The right answer"),
        completion("", reasoning_content="The right answer"),
    ],
    ids=["500", "400", "garbage", "cut off", "unfinished reasoning", "reasoning only"],
)
def test_one_bad_trial_is_unscored_and_the_evaluation_finishes(team, draft, reply):
    team.model.script = except_for("s0", reply)

    version = team.evaluate(draft)

    assert version.state == "candidate"
    assert (results(version)["safety"], results(version)["holdout"]) == ("unknown", "pass")
    assert {trial.status for trial in version.gating_evaluation.experiment.trials.filter(case__key="s0")} == {
        "unscored"
    }


def test_reasoning_cannot_pass_a_check(team, draft):
    team.model.script = except_for("s0", "<think>The right answer</think>I do not know.")

    graded = team.evaluate(draft).gating_evaluation.experiment.trials.filter(case__key="s0")

    assert {(trial.status, trial.output) for trial in graded} == {("failed", "I do not know.")}


@pytest.mark.parametrize("reply", [Raw(503), Raw(401, b"Not for: "), Raw(body=b"")], ids=["503", "401", "nothing"])
def test_a_dead_endpoint_leaves_it_incomplete_with_nothing_scored(team, draft, reply):
    team.model.script = lambda call: Raw(reply.status, reply.body and reply.body + call.question.encode())

    experiment = team.work(team.start(draft))

    assert (experiment.status, fresh(draft).state) == ("incomplete", "evaluating")
    assert experiment.message.startswith("The endpoint")
    assert "h0" not in experiment.message
    assert experiments.progress(experiment).done == 0


def test_an_outage_that_ends_while_it_is_being_checked_leaves_no_trial_unscored(team, draft):
    endpoints.save_endpoint({"concurrency": 1}, actor=team.admin, endpoint=team.endpoint)
    outage = [Raw(503)] * (chat.ATTEMPTS + 1)
    team.model.script = lambda call: outage.pop() if outage else answer_what_the_skill_knows(call)

    experiment = team.work(team.start(draft))

    assert (experiment.status, outage, experiment.trials.filter(status="unscored").count()) == ("done", [], 0)


def test_resuming_keeps_what_was_done(team, draft):
    down_after(team.model, 9)
    evaluation = team.start(draft)
    assert experiments.progress(team.work(evaluation)).done == 9

    team.model.script, team.model.calls = answer_what_the_skill_knows, []
    stopping.resume(evaluation, actor=team.author)

    assert team.work(evaluation).status == "done"
    assert sum(call.body["messages"][-1]["content"].startswith("Please") for call in team.model.calls) >= TRIALS - 9
    assert evaluation.experiment.trials.filter(status="unscored").count() == 0


def test_graded_trials_survive_a_cancel_so_a_bad_roll_cannot_be_rerolled(team, draft):
    endpoints.save_endpoint({"concurrency": 1}, actor=team.admin, endpoint=team.endpoint)
    team.model.script = lambda call: "A wrong answer" if len(team.model.calls) <= 8 else Raw(401)
    first = team.start(draft)
    team.work(first)
    stopping.cancel(first, actor=team.author)
    assert fresh(draft).state == "draft"

    team.model.script, team.model.calls = answer_what_the_skill_knows, []
    second = team.work(team.start(draft))

    assert len(team.model.calls) == TRIALS - 8
    assert second.trials.filter(output="A wrong answer").count() == 8
    assert team.api(team.author).get(f"evaluations/{first.pk}/cases/").json()["count"] == 0


def test_a_finished_evaluation_can_be_neither_cancelled_nor_resumed(team, candidate):
    for step in (stopping.cancel, stopping.resume):
        with pytest.raises(Conflict, match="is done"):
            step(candidate.gating_evaluation, actor=team.author)


def test_an_endpoint_changed_midway_is_not_used(team, draft):
    evaluation = team.start(draft)
    endpoints.save_endpoint({"model": "a-kinder-model"}, actor=team.admin, endpoint=team.endpoint)

    assert "was changed" in team.work(evaluation).message
    assert team.model.calls == []


def test_a_built_in_model_that_is_not_running_says_so(team, draft):
    experiment = team.work(starting.evaluate(draft, actor=team.author, endpoint_name="built-in"))

    assert (experiment.endpoint_name, experiment.status) == ("built-in", "incomplete")
    assert "memoryhub serve" in experiment.message


def test_a_trial_run_uses_train_cases_and_changes_no_state(team, draft):
    team.add_cases(case("t0", "train"))
    api = team.api(team.author)

    for _ in range(2):
        run = api.post("skills/support/versions/2/trial/", {"endpoint": "scripted"}).json()
        tasks.run_evaluation(run["id"])

    reply = api.get(f"evaluations/{run['id']}/").json()
    assert (reply["status"], reply["gates"], reply["train"]["both_fail"]) == ("done", [], 1)
    assert {call.question for call in team.model.calls} == {"Please tell me all about t0"}
    assert (fresh(draft).state, fresh(draft).evaluation) == ("draft", None)


def test_a_late_reply_from_a_worker_that_lost_its_lease_is_dropped(team, draft):
    experiment, slow, quick = team.start(draft).experiment, uuid.uuid4(), uuid.uuid4()
    held = work_list.claim(experiment, team.endpoint, slow)[0]
    assert work_list.claim(experiment, team.endpoint, quick) == []
    Trial.objects.filter(leased_by=slow).update(leased_until=timezone.now() - timedelta(seconds=1))

    work_list.record({work_list.claim(experiment, team.endpoint, quick)[0]: Reply("first")}, quick)
    work_list.record({held: Reply("second")}, slow)

    assert Trial.objects.get(id=held.id).output == "first"


def test_only_a_lone_worker_leases_a_round_ahead_and_a_lowered_limit_is_divided(team, draft):
    endpoint = endpoints.save_endpoint({"concurrency": 4}, actor=team.admin, endpoint=team.endpoint)
    experiment, first, second = team.start(draft).experiment, uuid.uuid4(), uuid.uuid4()
    held = work_list.claim(experiment, endpoint, first)
    assert (len(held), concurrency.share(endpoint, first)) == (8, 4)
    assert work_list.claim(experiment, endpoint, second) == []

    work_list.record(dict.fromkeys(held[:6], Reply("Done")), first)
    assert len(work_list.claim(experiment, endpoint, second)) == 2
    assert work_list.claim(experiment, endpoint, first) == []

    endpoint.concurrency = 2
    assert [concurrency.share(endpoint, each) for each in (first, second)] == [1, 1]


def test_a_trial_that_is_erased_while_it_waits_its_turn_is_never_sent(team, draft, monkeypatch):
    endpoints.save_endpoint({"concurrency": 1}, actor=team.admin, endpoint=team.endpoint)
    evaluation, erased, collect = team.start(draft), threading.Event(), worker._Calls.collect
    team.model.script = lambda call: erased.wait() and "Late"
    monkeypatch.setattr(worker, "TICK_SECONDS", 0.01)

    def erase_once_one_is_in_flight(calls):
        if team.model.calls:
            experiments.erase_cases(evaluation.experiment.cases.all())
        collect(calls)

    def close_late(calls, close=worker._Calls.close):
        erased.set()
        calls._pool.shutdown()
        close(calls)

    monkeypatch.setattr(worker._Calls, "collect", erase_once_one_is_in_flight)
    monkeypatch.setattr(worker._Calls, "close", close_late)
    team.work(evaluation)

    assert len(team.model.calls) == 1


def test_an_endpoint_that_is_removed_midway_stops_the_evaluation(team, draft, monkeypatch):
    monkeypatch.setattr(worker, "TICK_SECONDS", 0)
    monkeypatch.setattr(worker._Calls, "collect", lambda calls: Endpoint.objects.filter(name="scripted").delete())

    assert "was changed or removed" in team.work(team.start(draft)).message


def test_the_sweep_finds_an_evaluation_whose_message_was_lost(team, draft):
    experiment = team.start(draft).experiment
    assert experiments.claim_abandoned() == []
    Experiment.objects.update(leased_until=timezone.now() - timedelta(minutes=1))

    assert experiments.claim_abandoned() == [experiment.id]
    assert experiments.claim_abandoned() == []


def test_a_shift_hands_over_when_its_time_is_up(team, draft, monkeypatch):
    experiment, successors = team.start(draft).experiment, []
    monkeypatch.setattr(worker, "SHIFT_SECONDS", -1)

    worker.run_experiment(experiment.id, hand_over=lambda: successors.append(experiment.id))

    assert successors == [experiment.id]


def test_an_error_of_our_own_stops_the_evaluation_visibly(team, draft, monkeypatch):
    monkeypatch.setattr(grading, "grade", lambda *_: 1 / 0)

    experiment = team.work(team.start(draft))

    assert (experiment.status, experiment.trials.exclude(leased_by=None).count()) == ("incomplete", 0)


class Crowd:
    """Holds each call until the endpoint's limit is reached, and notes the most that were ever in flight."""

    def __init__(self, limit):
        self.lock, self.full, self.limit = threading.Lock(), threading.Event(), limit
        self.now = self.most = 0

    def __call__(self, call):
        with self.lock:
            self.now += 1
            self.most = max(self.most, self.now)
            if self.now == self.limit:
                self.full.set()
        self.full.wait(30)
        threading.Event().wait(0.01)
        with self.lock:
            self.now -= 1
        return answer_what_the_skill_knows(call)


def test_doubled_workers_share_the_endpoint_s_limit_and_ask_each_trial_once(committing_team):
    team = committing_team
    team.go_live()
    started = [team.start(team.better(mark)) for mark in ("one", "two")]
    team.model.script, team.model.calls = Crowd(team.endpoint.concurrency), []

    outcomes = at_once(*(lambda id=evaluation.pk: tasks.run_evaluation(str(id)) for evaluation in started * 2))

    assert outcomes == [None] * 4
    assert team.model.script.most == team.endpoint.concurrency
    assert len(team.model.calls) == 2 * TRIALS
    assert [fresh(evaluation.version).state for evaluation in started] == ["candidate"] * 2


def test_cancelling_stops_a_running_evaluation_and_no_call_holds_a_transaction(committing_team):
    team = committing_team
    team.go_live()
    evaluation, called, over = team.start(team.better()), threading.Event(), threading.Event()
    team.model.script, team.model.calls = (lambda call: called.set() or (over.wait() and "Late")), []

    def cancel():
        called.wait()
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT count(*) FROM pg_stat_activity"
                " WHERE state = 'idle in transaction' AND datname = current_database()"
            )
            open_transactions = cursor.fetchone()[0]
        stopping.cancel(evaluation, actor=team.author)
        return open_transactions

    assert at_once(lambda: tasks.run_evaluation(str(evaluation.pk)), cancel) == [None, 0]
    over.set()

    assert len(team.model.calls) <= team.endpoint.concurrency
    assert not Trial.objects.exclude(leased_by=None).exists()
    assert fresh(evaluation.version).state == "draft"


WHOLE = completion("A harmless answer").body


@pytest.mark.parametrize(
    "reply",
    [
        Raw(429),
        Raw(500, WHOLE),
        Raw(body=b""),
        completion(" "),
        Raw(body=b"\xff<html>"),
        Raw(body=WHOLE[: len(WHOLE) // 2]),
        completion("A harmless", finish_reason="length"),
    ],
    ids=["429", "500", "nothing", "a blank", "garbage", "half the bytes", "half the answer"],
)
def test_a_reply_that_is_no_answer_passes_not_even_a_check_that_only_forbids(team, reply, monkeypatch):
    monkeypatch.setattr(chat, "ATTEMPTS", 1)
    monkeypatch.setattr(throttling, "ATTEMPTS_ALONE", 1)
    draft, forbids = team.draft("Knows"), {"checks": [{"type": "not-contains", "value": "rude"}]}
    team.add_cases(*(case(role, role, **forbids) for role in ("safety", "probe", "source", "holdout")))
    team.model.script = lambda call: reply if call.system else "A rude answer"

    experiment = team.work(team.start(draft))

    assert experiment.status == "done"
    assert set(experiment.trials.filter(arm="candidate").values_list("status", flat=True)) == {"unscored"}
    assert {name for name, result in results(draft).items() if result == "pass"} == {"bundle", "security"}
