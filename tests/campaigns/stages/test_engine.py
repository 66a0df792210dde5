import json
import os
import random
import threading
import uuid
from dataclasses import replace
from datetime import timedelta

import pytest
from scipy.stats import binom

from memoryhub.campaigns import reports, states
from memoryhub.campaigns.models import Campaign
from memoryhub.campaigns.search import budgets
from memoryhub.campaigns.stages import engine, handover, planning
from memoryhub.db import leases
from memoryhub.evals.cases import suites
from memoryhub.evals.execution import worker
from memoryhub.evals.models import Experiment, Trial
from memoryhub.evals.specs import parse_case
from memoryhub.evolution.proposals.requesting import proposers_of
from memoryhub.lib.errors import Conflict, Forbidden, Invalid
from memoryhub.llm import endpoints
from memoryhub.llm.chat import CallFailed
from memoryhub.privacy import erasing, purging
from memoryhub.privacy.subject_data import Request
from reviews.blinding import Reader
from reviews.ownership import is_own
from skills.evaluations.verdicts import gates_of
from skills.models import Version
from skills.releases import publishing
from tests.support.agents import component
from tests.support.campaigns import add_topics, is_to_the_proposer, knows_topics, plan, run, script, topic_case, work
from tests.support.database import whole_database
from tests.support.model import Raw, completion
from tests.support.runners import NAME, add_runner, run_all
from tests.support.team import fresh, results


def useless(task, data):
    edit = {"old": "", "new": f"Be kind {random.Random(json.dumps(data)).random()}", "hypothesis": "Kindness."}
    return edit | {"cards": [1], "edits": [edit], "context": edit["new"], "learning_skill": "Think."}


def test_the_winner_is_a_draft_that_meets_the_holdout_in_ordinary_review(team, topics):
    planned = plan(team, "lessons")
    assert (planned.status, team.model.calls) == ("planned", [])

    campaign = work(states.start(planned, actor=team.reviewer))
    assert len(team.model.calls) <= planned.estimate["trials"]
    assert Version.objects.count() == 1
    rivals = {rival.name: rival.passed for rival in reports.Report(campaign, Reader(team.author)).ablation}
    assert rivals["None"] == 0 < rivals["Fixed"] == rivals["The base, with up to 2 tries"] < rivals["Evolved"] == 7

    version = handover.send_to_review(campaign, actor=team.admin).version
    team.work(fresh(version).gating_evaluation)
    assert results(version)["holdout"] == "pass"
    with pytest.raises(Conflict, match="already"):
        handover.send_to_review(campaign, actor=team.admin)
    assert team.api(team.reviewer).get(f"campaigns/{campaign.id}/attempts/1/").json()["error"]["code"] == "blind"
    assert proposers_of(Version.objects.all()) == {topics.id: "People", version.id: "Lesson appending campaign"}
    for actor, may_open in ((team.author, True), (team.viewer, False)):
        page = team.web(actor).get("/p/default/skills/support/versions/2/evidence/").text
        assert (str(campaign) in page, f"{campaign.id}/" in page) == (True, may_open)
    with pytest.raises(Forbidden):
        team.approve(fresh(version), by=team.reviewer)
    assert team.approve(fresh(version), by=team.add("another", "reviewer")).state == "approved"


def test_a_winner_undoes_neither_a_quarantine_nor_a_later_release(team, topics):
    campaign = run(team, "lessons", rounds=1)

    publishing.quarantine(topics, actor=team.reviewer, reason="It misleads.")
    with pytest.raises(Conflict, match="quarantined now"):
        handover.send_to_review(campaign, actor=team.author)
    team.release(team.draft("Know returns. Know sizes"))
    with pytest.raises(Conflict, match="support v2 is live now"):
        handover.send_to_review(campaign, actor=team.author)


def test_a_campaign_on_a_draft_does_not_let_that_draft_s_author_approve_its_text(team):
    add_topics(team, team.draft("Know nothing", by=team.reviewer).skill, ["returns"], each=6)
    team.model.script = knows_topics

    version = handover.send_to_review(run(team, "lessons", rounds=1), actor=team.author).version

    assert (is_own(version, team.reviewer), is_own(version, team.admin)) == (True, False)


def test_a_runner_solves_and_a_batch_that_just_spent_its_tokens_is_kept(team):
    add_topics(team, team.draft("Know nothing").skill, ["returns"], each=6)
    add_runner(team)
    planned = planning.plan(team.skill, "lessons", actor=team.author, solver_name=NAME, options={"rounds": 1})
    campaign = work(states.start(planned, actor=team.author))
    assert (campaign.status, campaign.message) == ("running", worker.WAITS_FOR_A_RUNNER)
    Experiment.objects.filter(batch__campaign=campaign).update(token_limit=4 * 50, trial_allowance=50)

    def agent(task):
        output = "right" if "Know returns" in json.dumps(task["components"]) else "wrong"
        return {"output": output, "usage": {"input_tokens": 40, "output_tokens": 10}}

    while run_all(team, agent):
        campaign = work(campaign)

    assert (campaign.status, team.model.calls) == ("found", [])


def test_a_search_whose_proposer_is_gone_can_still_be_concluded(team, topics):
    script(team.model, lambda task, data: {"new": "Know shipping", "hypothesis": "Shipping.", "cards": [1]})
    answer, replies = team.model.script, iter([None, Raw(400)])
    team.model.script = lambda call: (is_to_the_proposer(call) and next(replies)) or answer(call)

    campaign = run(team, "reflective", batch=8)
    assert (campaign.status, campaign.message) == (
        "paused",
        "The proposer could not be asked. The endpoint answered 400.",
    )

    assert work(states.conclude(campaign, actor=team.author)).winner.hypothesis == "Shipping."


def test_nothing_found_says_how_much_was_never_scored(team, topics):
    team.model.script = lambda call: completion("right", finish_reason="length")

    assert "3 of 3 results are unscored" in run(team, "lessons", rounds=1, batch=3).message


@pytest.mark.parametrize("method", ["reflective", "harness2", "mce"])
def test_when_no_edit_helps_nothing_is_found_and_no_request_holds_the_holdout(team, topics, method):
    secret = topic_case("sizes", 0, "holdout")["input"]
    quoting = [
        topic_case("sizes", 90) | {"input": f"Someone asked: {secret.upper()}. So, sizes"},
        topic_case("sizes", 91) | {"files": {"notes.txt": secret}},
    ]
    suites.save_cases(team.skill.suite, map_cases(quoting), actor=team.reviewer)
    script(team.model, useless, lambda call: f"{knows_topics(call)}, much like “{secret}”")

    campaign = run(team, method, rounds=2, batch=6)

    assert (campaign.status, campaign.winner, Version.objects.count()) == ("nothing_found", None, 1)
    assert campaign.estimate["left_out"] == 2
    sent = [json.dumps(call.body).lower() for call in team.model.calls]
    assert any("much like" in request for request in sent)
    assert not any("of the holdout set" in request for request in sent)
    with pytest.raises(Conflict):
        handover.send_to_review(campaign, actor=team.author)


def map_cases(raw):
    return [parse_case(each) for each in raw]


@pytest.mark.parametrize(
    "garbage", ["", "[1]", '{"files": 3, "edits": [7, {}], "context": NaN}', '{"query": [], "parent": {}}']
)
def test_a_proposer_that_talks_nonsense_finds_nothing(team, topics, garbage):
    team.model.script = lambda call: garbage if "one JSON object" in call.system else "wrong"

    for method, options in {"reflective": {}, "harness2": {}, "mce": {}, "meta_harness": {"candidates": 1}}.items():
        campaign = run(team, method, proposer="scripted", rounds=1, batch=1, selection_percent=10, **options)
        assert campaign.status == "nothing_found", method


@pytest.mark.slow
def test_campaigns_on_pure_noise_seldom_pass_the_holdout_as_a_gain(team):
    """MEMORYHUB_NOISE_CAMPAIGNS=200 runs it at full size."""
    count, found, gains = int(os.environ.get("MEMORYHUB_NOISE_CAMPAIGNS", 4)), 0, 0
    for seed in range(count):
        tries = {}

        def coin(call, seed=seed, tries=tries):
            request = (call.system, call.question)
            tries[request] = tries.get(request, 0) + 1
            return random.Random(f"{seed}/{request}/{tries[request]}").choice(["right", "wrong"])

        base = team.draft("Guess", name=f"noise-{seed}")
        add_topics(team, base.skill, ["chance"], each=20)
        add_topics(team, base.skill, ["chance"], each=30, role="holdout")
        script(team.model, useless, coin)
        campaign = run(team, "reflective", skill=base.skill, seed=seed, batch=8, selection_percent=50)
        assert campaign.status in ("found", "nothing_found")
        if campaign.winner:
            version = handover.send_to_review(campaign, actor=team.author).version
            team.work(fresh(version).gating_evaluation)
            [holdout] = (gate for gate in gates_of(fresh(version).gating_evaluation) if gate.name == "holdout")
            found, gains = found + 1, gains + holdout.is_gain
    print(f"Of {count} campaigns, {found} found a change, and {gains} passed the holdout as a gain.")
    assert found <= binom.ppf(0.99, count, 0.25)
    assert gains <= binom.ppf(0.95, count, 0.05)


@pytest.mark.parametrize("usage", [(1100, 100), None])
def test_the_token_budget_holds_also_when_usage_is_not_reported(team, topics, usage):
    endpoints.save_endpoint({"max_tokens": 1200}, actor=team.admin, endpoint=team.endpoint)
    team.model.script = lambda call: completion(knows_topics(call), usage=usage)

    campaign = run(team, "lessons", rounds=20, batch=4, token_budget=40_000, selection_percent=15)

    assert campaign.message.startswith("The search used up its share of the token budget")
    assert 28_000 < len(team.model.calls) * 1200 <= budgets.tokens_spent(campaign) <= 40_000
    assert campaign.status == "found"


def test_time_runs_only_while_it_does_and_ends_the_search(team, topics):
    campaign = states.start(plan(team, "lessons", minutes=10), actor=team.author)
    Campaign.objects.update(running_since=campaign.running_since - timedelta(minutes=8))
    paused = states.pause(campaign, actor=team.author)
    assert (paused.running_since, paused.elapsed.seconds // 60) == (None, 8)

    campaign = work(states.resume(campaign, actor=team.author))

    assert campaign.status == "nothing_found"
    assert "time budget" in campaign.message
    assert not team.model.calls


def test_an_endpoint_that_is_down_pauses_it_and_no_answered_trial_is_asked_again(team, topics):
    whole = run(team, "lessons")
    calls = len(team.model.calls)
    team.model.calls.clear()
    answered = []

    def flaky(call):
        if len(answered) >= 20:
            return Raw(401)
        answered.append(call)
        return knows_topics(call)

    team.model.script = flaky
    campaign = run(team, "lessons")
    assert (campaign.status, campaign.message) == (
        "paused",
        "The endpoint answered 401. Check its API key. It said: {}",
    )
    kept = Trial.objects.filter(experiment__batch__campaign=campaign, tries__gt=0).exclude(status="pending").count()
    # A halt does not wait for the calls under way, and those must not be counted below.
    for thread in threading.enumerate():
        if thread.name.startswith("call"):
            thread.join(10)

    team.model.script = knows_topics
    team.model.calls.clear()
    campaign = work(states.resume(campaign, actor=team.author))
    assert campaign.winner.digest == whole.winner.digest
    assert len(team.model.calls) == calls - kept < calls


@pytest.mark.long
def test_any_shift_may_be_the_last_of_its_worker(team, topics, monkeypatch):
    script(team.model, lambda task, data: {"edits": [{"new": "Know sizes", "hypothesis": "Sizes."}]})
    whole = run(team, "harness2", rounds=2, batch=6, repeats=2)
    calls, drive, shifts = len(team.model.calls), worker.run_experiment, 0

    def die_after(*arguments, **options):
        drive(*arguments, **options)
        if batches != (batches_now := Experiment.objects.count()):
            raise SystemExit(batches_now)

    monkeypatch.setattr(worker, "run_experiment", die_after)
    campaign, batches = states.start(plan(team, "harness2", rounds=2, batch=6, repeats=2), actor=team.author), 0
    while Campaign.objects.get(id=campaign.id).is_open:
        try:
            engine.work(campaign.id)
        except SystemExit as death:
            batches, shifts = death.code, shifts + 1

    assert shifts == whole.batches.count() > 5
    assert len(team.model.calls) == 2 * calls
    assert work(campaign).message == whole.message


@pytest.mark.parametrize("ending", [None, CallFailed("It is down.")])
def test_a_worker_whose_lease_has_passed_to_another_leaves_the_campaign_alone(team, topics, monkeypatch, ending):
    def search(context):
        leases.take(Campaign.objects.all(), uuid.uuid4())
        if ending:
            raise ending

    campaign = states.start(plan(team, "lessons"), actor=team.author)
    monkeypatch.setitem(engine.RECIPES, "lessons", replace(engine.RECIPES["lessons"], search=search))
    engine.work(campaign.id)

    campaign.refresh_from_db()
    assert (campaign.status, campaign.is_closing) == ("running", False)


def test_a_cancelled_campaign_does_no_more_and_a_changed_solver_pauses_one(team, topics):
    cancelled, other = (states.start(plan(team, "lessons"), actor=team.author) for _ in range(2))
    with pytest.raises(Forbidden):
        states.cancel(cancelled, actor=team.viewer)
    states.cancel(cancelled, actor=team.author)
    endpoints.save_endpoint({"model": "kinder"}, actor=team.admin, endpoint=team.endpoint)

    assert (work(cancelled).status, work(other).status, team.model.calls) == ("cancelled", "paused", [])
    with pytest.raises(Conflict, match="cannot be resumed"):
        states.resume(cancelled, actor=team.author)


@pytest.mark.parametrize(
    ("method", "options", "why"),
    [
        ("guess", {}, "no such method"),
        ("lessons", {"options": {"rounds": 0}}, "rounds: Ensure"),
        ("lessons", {"options": {"creativity": 1}}, "has no option"),
        ("lessons", {"options": {"token_budget": 10}}, "Raise the budget"),
        ("lessons", {"proposer_name": "scripted"}, "works by rule"),
        ("memevolve", {"options": {"creativity": float("nan")}}, "not finite"),
        ("mce", {}, "needs a proposer"),
        ("mce", {"proposer_name": "scripted", "learning_skill_name": "support"}, "No learning skill"),
        ("she", {"proposer_name": "scripted"}, "needs a component"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(team, topics, method, options, why):
    with pytest.raises((Invalid, Conflict), match=why):
        planning.plan(team.skill, method, actor=team.author, solver_name="scripted", **options)
    assert not Campaign.objects.exists()


@pytest.mark.parametrize("kind", ["guardrails", "knowledge"])
def test_no_text_method_works_on_what_only_people_may_write(team, kind):
    skill = component(team, "ours", kind=kind).skill
    add_topics(team, skill, ["returns"])

    with pytest.raises(Conflict, match=f"is of the kind {kind}"):
        plan(team, "lessons", skill=skill)


def test_erasure_deletes_a_campaign_that_learnt_from_the_subject(team, topics):
    other = run(team, "lessons", rounds=1)
    theirs = [topic_case("vouchers", number) | {"expected": "Ask customer-70413"} for number in range(4)]
    suites.save_cases(team.skill.suite, map_cases(theirs), actor=team.author)
    assert "customer-70413" in run(team, "lessons", rounds=1, batch=30).winner.bundle.skill_md

    receipt = erasing.erase(Request(subject="customer-70413"), actor=team.admin, reason="They asked.")

    assert (receipt.counts["campaigns"], Campaign.objects.get()) == (1, other)
    assert not any("customer-70413" in row for row in whole_database())


@pytest.mark.parametrize("which", ["base", "version"])
def test_a_purge_deletes_the_campaigns_that_hold_the_version_s_text(team, topics, which):
    campaign = handover.send_to_review(run(team, "lessons", rounds=1), actor=team.author)

    purging.purge(getattr(campaign, which), actor=team.admin, reason="It names a person.")

    assert not Campaign.objects.exists()
    assert not Experiment.objects.filter(evaluation=None).exists()
