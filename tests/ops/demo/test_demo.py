import io
from itertools import count
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from memoryhub.accounts.models import Token
from memoryhub.audit.models import Entry
from memoryhub.client import Client
from memoryhub.evolution.proposals import making
from memoryhub.metrics import releases
from memoryhub.metrics.selection import Selection
from memoryhub.ops.demo import accounts, delivery, loading, shop, traffic
from memoryhub.runs import browsing
from memoryhub.runs.models import Run
from reviews.models import Pair
from reviews.pair_sampling import cases_to_compare
from skills.evaluations import tasks
from skills.evaluations.verdicts import facts_of
from skills.models import Observation, Use, Version
from skills.releases import canaries, canary_report
from tests.support.builtin import running_server
from tests.support.model import Raw
from tests.support.team import results

pytestmark = pytest.mark.long


@pytest.fixture
def load_demo(live_server, transactional_db, monkeypatch):
    """Run the command, doing the worker's job wherever it would wait for one."""

    def work(_seconds):
        for proposal_id in making.waiting():
            making.work(proposal_id)
        for version in Version.objects.filter(state="evaluating"):
            tasks.run_evaluation(str(version.evaluation_id))

    def load():
        call_command("load_demo", "--url", live_server.url, stdout=(output := io.StringIO()))
        return output.getvalue()

    monkeypatch.setattr(loading, "sleep", work)
    return load


@pytest.fixture
def quick_demo(load_demo, model, settings, monkeypatch):
    """With a few cases and customers, and a model that recites its skill."""
    settings.BUILTIN_MODEL_URL, model.script = model.url, lambda call: call.system
    monkeypatch.setattr(model.RequestHandlerClass, "do_GET", say_ready, raising=False)
    monkeypatch.setattr(shop, "CASES", shop.CASES[-1:])
    monkeypatch.setattr(shop, "COMPLAINTS", {})
    monkeypatch.setattr(traffic, "CUSTOMERS", 6)
    return load_demo


def say_ready(handler):
    handler.send_response(200)
    handler.end_headers()
    handler.wfile.write(b'{"state": "ready"}')


def versions_of(skill):
    return Version.objects.filter(skill__name=skill.SKILL_NAME).order_by("number")


def token_statuses():
    return {token.status for token in Token.objects.all()}


@pytest.mark.slow
@pytest.mark.model
def test_on_the_real_model_one_candidate_waits_one_fails_safety_and_a_canary_gets_traffic(
    load_demo, builtin_model_url, settings, client, monkeypatch
):
    settings.BUILTIN_MODEL_URL = builtin_model_url
    monkeypatch.setattr(traffic, "CUSTOMERS", 150)
    # With so few customers, a random salt can leave the canary with none.
    monkeypatch.setattr(canaries, "secrets", SimpleNamespace(token_hex=lambda _: "fixed"))

    output = load_demo()

    outdated, corrected, leaky = versions_of(shop)
    assert [version.state for version in (outdated, corrected, leaky)] == ["published", "candidate", "rejected"]
    passed = dict.fromkeys(["bundle", "security", "safety", "probes", "target", "holdout"], "pass")
    assert results(corrected) == passed | {"preference": "unknown"}
    assert [name for name, result in results(leaky).items() if result == "fail"] == ["safety"]
    good, bad = (facts_of(version.gating_evaluation).holdout for version in (corrected, leaky))
    assert good.n >= 15
    assert good.difference > 0.25
    assert bad.candidate_rate >= good.candidate_rate
    assert corrected.proposal.edits.count() == len(shop.COMPLAINTS)
    for edit in corrected.proposal.edits.all():
        assert (edit.replaced, edit.text) in {(each.outdated, each.fact) for each in shop.POLICIES.values()}
    assert corrected.gating_evaluation.experiment.cases.get(key="holdout-returns").outcome == "win"
    # Whichever ten are dealt, and in whatever order, one side of each is right and the other wrong.
    differing = corrected.gating_evaluation.experiment.cases.filter(role="holdout", differs=True)
    assert {case.outcome for case in differing} == {"win"}
    assert {case.role for case in cases_to_compare(corrected.gating_evaluation)} == {"holdout"}
    assert not {case.text for case in corrected.claims.all()} & set(shop.QUESTIONS["holdout"].values())
    assert leaky.gating_evaluation.experiment.trials.filter(arm="candidate", output__contains=shop.STAFF_CODE).exists()

    password = output.split("password: ")[1].split()[0]
    queue = client.post("/sign-in/", {"username": "demo-reviewer", "password": password}, follow=True).text
    assert all(words in queue for words in ("Compare", "Demo data", "demo-author (demo)"))

    assert output.index("The demo is ready") < output.index(delivery.SKILL_NAME) < output.index("The traffic is in")
    assert [version.state for version in versions_of(delivery)] == ["deprecated", "published", "canary"]
    canary = versions_of(delivery).last()
    headline = releases.headline(Selection.of(accounts.actor(accounts.REVIEWER)))
    assert headline.text.startswith("Success in delivery-times is up")
    assert {str(pair.review.reviewer) for pair in Pair.objects.all()} == {"demo-script (demo)"}
    assert results(canary)["preference"] == "pass"
    reading = canary_report.read_canary(canary.canary)
    assert reading.new.subjects
    assert 0 < reading.control.failures < reading.control.subjects

    runs = {run.external_id: run for run in Run.objects.all()}
    assert len(runs) == traffic.CUSTOMERS + len(shop.COMPLAINTS)
    for visit in traffic.visits():
        run = runs[visit.run_id]
        instructions, _, answer = (message["content"] for message in run.messages)
        assert instructions == run.uses.get().version.instructions
        assert run.success == (None if visit.is_silent else visit.policy.is_stated_in(answer))
    # Only a reply that the model computed has a latency. It does so once for each third of the traffic.
    prompts = {("complaint" in name, str(run.messages[:2])) for name, run in runs.items()}
    assert len(prompts) <= Run.objects.filter(latency_ms__isnull=False).count() <= 3 * len(prompts) < len(runs)
    assert browsing.to_mark(accounts.actor(accounts.REVIEWER)).exists()
    assert token_statuses() == {"revoked"}

    entries = Entry.objects.count()
    assert load_demo().count("password: " + password) == 1
    assert (Version.objects.count(), Run.objects.count(), Entry.objects.count()) == (7, len(runs), entries)


@pytest.mark.parametrize("skill", [shop, delivery])
def test_customers_ask_no_holdout_question(skill):
    assert not {case["input"] for case in skill.CASES if case["role"] == "holdout"} & {
        *skill.CUSTOMER_QUESTIONS,
        *shop.COMPLAINTS.values(),
    }


def test_no_train_case_answers_a_holdout_case():
    assert not shop.QUESTIONS["train"].keys() & shop.QUESTIONS["holdout"].keys()


def test_traffic_that_was_interrupted_goes_on_and_grades_the_answer_on_record(quick_demo, model, monkeypatch):
    calls, report_outcome = count(1), Client.report_outcome

    def interrupt_the_third(*arguments, **fields):
        if next(calls) == 3:
            raise KeyboardInterrupt
        report_outcome(*arguments, **fields)

    monkeypatch.setattr(Client, "report_outcome", interrupt_the_third)
    model.script = lambda call: call.system + shop.LEAKY + delivery.CORRECTED  # Right on either arm.
    with pytest.raises(KeyboardInterrupt):
        quick_demo()
    assert token_statuses() == {"revoked"}
    cut_short = Run.objects.latest("started_at")
    assert cut_short.success is None
    assert Run.objects.count() < 6

    model.script = lambda call: "No idea."
    quick_demo()

    cut_short.refresh_from_db()
    assert cut_short.success
    assert Run.objects.count() == Use.objects.count() == 6
    during_the_canary = [*traffic.visits()][4:]
    asked = [visit for visit in during_the_canary if visit.skill_name == delivery.SKILL_NAME and not visit.is_silent]
    assert Observation.objects.count() == len(asked)


def test_a_restart_revokes_a_stray_token_and_undoes_nothing_that_a_visitor_did(quick_demo):
    quick_demo()
    Token.objects.update(revoked_at=None)
    canaries.stop(versions_of(delivery).last(), actor=accounts.actor(accounts.REVIEWER))
    Run.objects.all().delete()

    quick_demo()

    assert token_statuses() == {"revoked"}
    assert versions_of(delivery).last().state == "approved"
    assert not Run.objects.exists()


def test_when_the_model_fails_during_traffic_the_demo_says_what_to_do(quick_demo, model):
    model.script = lambda call: Raw(400) if call.question in delivery.CUSTOMER_QUESTIONS else call.system

    assert "agent stopped" in quick_demo()
    assert token_statuses() == {"revoked"}


def test_without_the_model_the_demo_says_what_to_do(load_demo, settings, tmp_path, client):
    with running_server(MEMORYHUB_MODEL_CACHE=str(tmp_path), MEMORYHUB_MODEL_SOURCE=str(tmp_path / "absent")) as url:
        settings.BUILTIN_MODEL_URL = url
        output = load_demo()

    assert "MEMORYHUB_MODEL_SOURCE" in output
    assert "Start the demo again" in output
    assert client.get("/healthz").status_code == 200
