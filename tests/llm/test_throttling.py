"""Evaluations on an endpoint that answers 429."""

import threading
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.evals.execution import worker
from memoryhub.llm import chat, endpoints, throttling
from memoryhub.llm.chat import RateLimited
from memoryhub.llm.models import LOWERED_FOR, Endpoint
from memoryhub.llm.replies import Reply
from memoryhub.llm.throttling import Throttle
from memoryhub.web.pages import link
from skills.evaluations import stopping, tasks
from tests.support.model import Raw, answer_what_the_skill_knows
from tests.support.team import at_once, fresh


class Limited:
    """Answers so many requests at once, and refuses the others."""

    def __init__(self, most):
        self.room, self.refused = threading.Semaphore(most), 0

    def __call__(self, call):
        if not self.room.acquire(blocking=False):
            self.refused += 1
            return Raw(429, b"Too many at once")
        time.sleep(0.02)
        self.room.release()
        return answer_what_the_skill_knows(call)


@pytest.fixture(autouse=True)
def _quick_ticks(monkeypatch):
    monkeypatch.setattr(worker, "TICK_SECONDS", 0.05)


def current(team):
    return team.api(team.admin).get("endpoints/scripted/").json()["current_concurrency"]


def throttle_for(team):
    return Throttle(Endpoint.objects.get(id=team.endpoint.id), share_of=lambda each: each.current_concurrency)


def send(throttle, *refusals):
    waiting = list(refusals)

    def once():
        if waiting:
            raise waiting.pop()
        return Reply("OK")

    with throttle.turn():
        return throttle.outlast(once)


def test_an_endpoint_that_takes_two_at_once_lowers_the_concurrency_and_costs_no_trial(team, live):
    team.model.script = Limited(2)

    experiment = team.work(team.start(team.better()))

    assert team.model.script.refused
    assert experiment.status == "done"
    assert set(experiment.trials.values_list("tries", "flaw")) == {(1, "")}
    assert (lowered := current(team)) <= 16
    assert f"Lowered to {lowered} at once" in team.web(team.admin).get(link(team.project, "endpoints")).text


def test_calls_that_were_leased_ahead_go_back_when_the_concurrency_falls(team, live, monkeypatch):
    endpoints.save_endpoint({"concurrency": 8}, actor=team.admin, endpoint=team.endpoint)
    evaluation, collect, held = team.start(team.better()), worker._Calls.collect, []
    team.model.script = lambda call: Raw(429)

    def count_leases(calls):
        held.append(evaluation.experiment.trials.exclude(leased_by=None).count())
        if held[-1] <= 2:
            team.model.script = answer_what_the_skill_knows
        collect(calls)

    monkeypatch.setattr(worker._Calls, "collect", count_leases)
    monkeypatch.setattr(throttling, "backoff", lambda attempt: 0.05)

    assert team.work(evaluation).status == "done"
    assert held[0] > 2


def test_two_workers_on_one_limited_endpoint_both_finish(committing_team):
    team = committing_team
    team.go_live()
    endpoints.save_endpoint({"concurrency": 64}, actor=team.admin, endpoint=team.endpoint)
    started, team.model.script = [team.start(team.better(mark)) for mark in ("one", "two")], Limited(3)

    at_once(*(lambda id=evaluation.pk: tasks.run_evaluation(str(id)) for evaluation in started))

    assert team.model.script.refused
    assert [fresh(evaluation.version).state for evaluation in started] == ["candidate"] * 2
    assert not any(evaluation.experiment.trials.filter(status="unscored") for evaluation in started)


def test_it_rises_by_a_quarter_for_each_round_of_answers_once_the_endpoint_is_calm(team, monkeypatch):
    throttle, seen = throttle_for(team), []
    send(throttle, RateLimited("429"))

    for calm in (throttling.CALM, throttling.CALM, *[timedelta(0)] * 5):
        monkeypatch.setattr(throttling, "CALM", calm)
        for _ in range(32):
            send(throttle)
        throttle.exchange()
        seen.append(current(team))

    assert seen == [16, 16, 20, 25, 31, 32, 32]


def test_workers_that_are_refused_together_lower_it_once(team):
    for throttle in [throttle_for(team), throttle_for(team)]:
        send(throttle, RateLimited("429"))
        throttle.exchange()

    assert current(team) == 16


def test_retry_after_holds_back_another_worker_too(team):
    ours, theirs, refused_at = throttle_for(team), throttle_for(team), time.monotonic()

    def refuse():
        ours.close()  # So that this one does not wait.
        raise RateLimited("429", retry_after=0.3)

    with pytest.raises(RateLimited), ours.turn():
        ours.outlast(refuse)
    ours.exchange()
    theirs.exchange()
    send(theirs)

    assert time.monotonic() - refused_at >= 0.29


def test_a_lowered_concurrency_ends_in_time_or_when_the_endpoint_is_edited(team):
    Endpoint.objects.update(lowered_to=2, limited_at=timezone.now() - LOWERED_FOR)
    assert current(team) == 32
    Endpoint.objects.update(limited_at=timezone.now())
    assert current(team) == 2

    assert team.api(team.admin).patch("endpoints/scripted/", {"api_key": "new"}).json()["current_concurrency"] == 32


@pytest.mark.parametrize("said", ["Slow down", "Request too large"])
def test_an_endpoint_that_refuses_for_ever_stops_the_evaluation_which_can_be_resumed(team, live, said):
    endpoints.save_endpoint({"concurrency": 2}, actor=team.admin, endpoint=team.endpoint)
    evaluation, team.model.script = team.start(team.better()), lambda call: Raw(429, said.encode())

    experiment = team.work(evaluation)

    assert experiment.status == "incomplete"
    assert experiment.message == f"The endpoint answered 429. Check its quota and rate limits. It said: {said}"
    assert set(experiment.trials.values_list("status", "leased_by")) == {("pending", None)}
    # Four were leased. Only those that were in flight at that moment keep their tries.
    assert sum(experiment.trials.values_list("tries", flat=True)) <= 2
    team.model.script = answer_what_the_skill_knows
    stopping.resume(evaluation, actor=team.author)
    assert team.work(evaluation).status == "done"


def test_a_request_is_given_up_once_its_waits_add_up(team, monkeypatch):
    monkeypatch.setattr(throttling, "LONGEST_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(chat, "FIRST_BACKOFF_SECONDS", 0)
    refusal = RateLimited("429", retry_after=0.02)

    assert send(throttle_for(team), *[refusal] * 2).text == "OK"
    with pytest.raises(RateLimited):
        send(throttle_for(team), *[refusal] * 3)
