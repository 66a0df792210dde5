"""The checks that need more than an output's text. One that cannot be made is never a pass."""

import json

import pytest
from django.db import connection

from memoryhub.evals.checks.check_types import Facts, check_as_text, check_from_text, describe, grade, parse_check
from memoryhub.evals.execution.imported_results import Upload
from memoryhub.evals.models import Trial
from memoryhub.evals.specs import parse_case
from memoryhub.harness.steps import Step, StepKind
from memoryhub.lib.errors import Invalid
from memoryhub.llm import embeddings
from reviews.imported_results import import_results
from skills.evaluations import stopping
from tests.support.embedder import by_topic
from tests.support.model import Raw
from tests.support.runners import add_runner, run_all, start
from tests.support.team import case, fresh

ABOUT_CATS = {"type": "similar", "value": "a kitten"}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


def verdict(check, output="", steps=(), **facts):
    [result] = grade([parse_check(check)], output, steps, facts=Facts(**facts))
    return result.passed if result.decided else None


def statuses(experiment):
    return dict(experiment.trials.values_list("arm", "status"))


@pytest.mark.parametrize(
    ("value", "threshold", "output", "passed"),
    [
        (2500, None, "It costs $2,510.00.", True),
        (2500, None, "It costs $2,520.", False),
        (19.9, 0, "19.90 euros", True),
        (100, 0.1, "110", True),
        ("1.2 million", 0, "In 2024 it grew 5% to 1,200k.", True),
        (-3, 0, "It is −3 degrees, not 3.", True),
        (3, 0, "It is -3.", False),
        (45, 0, "Order W1 has 30 + 15 days.\nFinal answer: 45", True),
        ("60%", 0, "60% of the 200 passed.", True),
        (45, 0, "期限是45天", True),
        (0, 0.5, "0.4", True),
        (45, None, "I do not know.", False),
    ],
)
def test_a_number_within_a_tolerance(value, threshold, output, passed):
    assert verdict({"type": "numeric-match", "value": value, "threshold": threshold}, output) == passed


@pytest.mark.parametrize(("latency", "verdicts"), [(900, [True, False]), (901, [False, True]), (None, [None, None])])
def test_latency(latency, verdicts):
    assert [
        verdict({"type": type, "threshold": 900}, latency_ms=latency) for type in ("latency", "not-latency")
    ] == verdicts


@pytest.mark.parametrize(
    ("calls", "passed"),
    [
        ([("refund", {"order": "W1"})], True),
        ([("refund", {"order": "W1"}), ("refund", {"order": 1})], False),
        ([("made_up", {})], False),
        ([("ping", {"unreadable": "{"})], False),
        ([], False),
    ],
)
def test_tool_calls_that_fit_their_schema(calls, passed):
    steps = [Step(StepKind.ACTION, *call) for call in calls]
    assert verdict({"type": "is-valid-openai-tools-call"}, "", steps, schemas={"refund": SCHEMA, "ping": {}}) == passed


@pytest.mark.parametrize(
    ("check", "why"),
    [
        ({"type": "latency"}, "milliseconds"),
        (ABOUT_CATS | {"threshold": 80}, "from 0 to 1"),
        ({"type": "contains", "value": "a", "threshold": 1}, "have a threshold"),
        ({"type": "numeric-match", "value": "3 or 4"}, "one number"),
        ({"type": "is-valid-openai-tools-call"}, "has none"),
    ],
)
def test_a_check_that_could_never_be_made_is_refused(check, why):
    with pytest.raises(Invalid, match=why):
        parse_case({"input": "a", "checks": [check]})


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ({"type": "similar", "value": ["a", "b"]}, "Is similar to “a”, “b”, at 0.75"),
        ({"type": "latency", "value": "1500"}, "Takes at most 1,500 ms"),
        ({"type": "numeric-match", "value": 45}, "States the number “45”, within 0.5%"),
    ],
)
def test_it_is_put_in_words_and_survives_a_form(raw, words):
    check = parse_check(raw)
    assert describe(check) == words
    assert check_from_text(check.type, check_as_text(check), threshold=check.threshold) == check


@pytest.fixture
def embedder(embedding_server):
    """One server is both: a model that talks of cats when it has the skill, and an embedder."""
    embedding_server.script = lambda call: (
        by_topic(call) if "input" in call.body else (call.system and "A cat.") or "Tea."
    )
    return embedding_server


def about_cats(team):
    version = team.draft("Talk of cats.")
    team.add_cases(case("a", "holdout", checks=[ABOUT_CATS]))
    return version


def test_similar_is_graded_outside_any_transaction_also_when_outputs_are_reused(committing_team, embedder, monkeypatch):
    team, in_a_transaction, embed = committing_team, [], embeddings.Embedder.embed
    monkeypatch.setattr("skills.evaluations.starting.enqueue", lambda _: None)
    monkeypatch.setattr(
        embeddings.Embedder,
        "embed",
        lambda *given: in_a_transaction.append(connection.in_atomic_block) or embed(*given),
    )
    version = team.evaluate(about_cats(team))
    assert statuses(version.gating_evaluation.experiment) == {"baseline": "failed", "candidate": "passed"}

    team.add_cases(case("a", "holdout", checks=[ABOUT_CATS | {"value": "coffee"}]))

    assert statuses(team.work(team.start(version))) == {"baseline": "passed", "candidate": "failed"}
    assert (in_a_transaction, sum("messages" in call.body for call in embedder.calls)) == ([False] * 4, 2)


def test_with_no_embedder_similar_is_unscored(team):
    experiment = team.work(team.start(about_cats(team)))
    assert set(statuses(experiment).values()) == {"unscored"}
    assert "needs an embedder" in experiment.trials.first().flaw


def test_an_embedder_that_is_down_halts_the_evaluation_and_costs_no_output(team, embedder, monkeypatch):
    monkeypatch.setattr(embeddings, "REST_SECONDS", 0)
    team.endpoint.concurrency, working = 1, embedder.script
    team.endpoint.save()
    embedder.script = lambda call: Raw(500) if "input" in call.body else working(call)
    evaluation = team.start(about_cats(team))
    assert (team.work(evaluation).status, "embedder" in evaluation.experiment.message) == ("incomplete", True)

    embedder.script = working
    stopping.resume(evaluation, actor=team.author)

    assert statuses(team.work(evaluation)) == {"baseline": "failed", "candidate": "passed"}
    assert sum("messages" in call.body for call in embedder.calls) == 2


def test_on_a_runner(team, embedder):
    add_runner(team)
    version = about_cats(team)
    tools = [{"name": "refund", "parameters": SCHEMA, "result": "Done"}]
    team.add_cases(
        case("b", "holdout", checks=[{"type": "latency", "threshold": 900}]),
        case("c", "holdout", checks=[{"type": "is-valid-openai-tools-call"}], tools=tools),
    )
    evaluation = start(team, version)
    steps = [{"name": "Bash", "arguments": {}}, {"name": "refund", "arguments": {"order": "W1"}}]

    assert len(run_all(team, lambda task: {"output": "A cat.", "steps": steps})) == 6

    assert team.work(evaluation).status == "done"
    assert set(Trial.objects.values_list("case__key", "status")) == {
        ("a", "passed"),
        ("b", "unscored"),
        ("c", "passed"),
    }


def test_on_imported_results(team, embedder):

    version = about_cats(team)
    rows = [{"key": "a", "arm": "baseline", "output": "Tea."}, {"key": "a", "arm": "candidate", "output": "A cat."}]

    evaluation = import_results(version, Upload("\n".join(map(json.dumps, rows)).encode()), actor=team.reviewer)

    assert embedder.calls == []
    assert statuses(team.work(evaluation)) == {"baseline": "failed", "candidate": "passed"}
    assert fresh(version).state == "candidate"


def test_similar_with_the_real_embedder(team, builtin_embedder):
    version = team.draft("Returns close after 45 days.")
    team.add_cases(case("a", "holdout", checks=[{"type": "similar", "value": "The return window is 45 days."}]))
    team.model.script = lambda call: "You have a 45 day window for returns." if call.system else "I like trains."
    assert statuses(team.work(team.start(version))) == {"baseline": "failed", "candidate": "passed"}
