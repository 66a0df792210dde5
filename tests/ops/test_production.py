"""Agents against the real launcher, web server and worker, with nobody at the dashboard."""

import json
import os
import signal
import threading
from collections import Counter
from functools import cache, partial

import httpx2
import psutil
import pytest
from django.conf import settings
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from memoryhub.client import cli
from tests.support.campaigns import knows_topics, topic_case
from tests.support.model import answer_what_the_skill_knows, completion
from tests.support.stack import Stack, is_alive, wait_for
from tests.support.team import case, skill_md

pytestmark = pytest.mark.stack

CASES, CONCURRENCY, ANSWERED_BEFORE_THE_KILL = 20, 4, 12


@pytest.fixture(scope="module")
def shared_stack(tmp_path_factory):
    """Starting one costs more than any of these tests."""
    stack = Stack(tmp_path_factory.mktemp("stack"))
    # None of them asks the built-in model, so it is not started.
    stack.environment["MEMORYHUB_BUILTIN_URL"] = settings.BUILTIN_MODEL_URL
    yield stack
    stack.stop()


@pytest.fixture
def stack(shared_stack):
    if not shared_stack.is_healthy():
        shared_stack.start()
    yield shared_stack
    # pytest shows this when the test fails.
    print(shared_stack.output())


@cache
def headers_of(stack, name):
    role, scope = {"operator": ("admin", "review"), "bot": ("agent", "write")}[name]
    stack.manage("add_user", name, "--role", role)
    return {"Authorization": f"Bearer {stack.manage('add_token', name, '--scope', scope).splitlines()[-1]}"}


def client(stack, name):
    return httpx2.Client(base_url=f"{stack.url}/api/v1/projects/default/", headers=headers_of(stack, name))


@pytest.mark.slow
def test_a_harmful_canary_is_quarantined_and_a_stock_exporter_delivers_a_trace(stack, model):
    v2 = "skills/support/versions/2/"
    with client(stack, "operator") as admin, client(stack, "bot") as bot:
        admin.post("endpoints/", json={"name": "m", "base_url": model.url, "model": "m"})
        bot.post("skills/support/versions/", json={"files": {"SKILL.md": skill_md("Knows s0")}})
        admin.post("adoptions/", json={"versions": [{"skill": "support", "number": 1}], "reason": "In use."})
        admin.post("skills/support/cases/", json={"cases": [case("s0", "safety")]})
        bot.post("skills/support/versions/", json={"files": {"SKILL.md": skill_md("Knows s0 and more")}})
        admin.post(f"{v2}evaluate/", json={"endpoint": "m"})
        wait_for(lambda: admin.get(v2).json()["state"] == "candidate", "the evaluation")
        admin.post(f"reviews/{admin.post(f'{v2}review/').json()['id']}/lock/")
        admin.post(f"{v2}approve/", json={"reason": "Try it.", "waive": ["probes", "holdout", "preference"]})

        def served(percent=None):
            if percent:
                assert admin.post(f"{v2}canary/", json={"percent": percent, "reason": "Ramp."}).status_code == 200
            return [bot.get("skills/support/resolve/", params={"subject": subject}).json() for subject in range(150)]

        at_10, at_25 = served(10), served(25)
        assert {(few["version"], more["version"]) for few, more in zip(at_10, at_25, strict=True)} == {
            (1, 1),
            (1, 2),
            (2, 2),
        }

        for each in at_25:
            bot.post("outcomes/", json={"outcomes": [{"exposure": each["exposure"], "success": each["version"] == 1}]})

        assert {each["version"] for each in served()} == {1}
        [entry] = admin.get("audit/", params={"action": "version.condemn"}).json()["results"]
        assert (entry["actor"], entry["from_state"], entry["to_state"]) == ("MemoryHub", "canary", "quarantined")

        provider = TracerProvider()
        exporter = OTLPSpanExporter(
            f"{bot.base_url}otlp/v1/traces", headers=headers_of(stack, "bot"), compression=Compression.Gzip
        )
        provider.add_span_processor(SimpleSpanProcessor(exporter))  # So each span is a request of its own.
        tracer = provider.get_tracer("agent")
        root = {
            "gen_ai.operation.name": "invoke_agent",
            "memoryhub.exposure": at_10[0]["exposure"],
            "memoryhub.success": True,
        }
        chat = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 12} | {
            f"gen_ai.{side}.messages": json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
            for side, role, text in (("input", "user", "I am a@example.org"), ("output", "assistant", "Hello"))
        }
        with (
            tracer.start_as_current_span("agent", attributes=root),
            tracer.start_as_current_span("chat", attributes=chat),
        ):
            pass
        provider.shutdown()

        streamed = iter([b'{"outcomes"', b": []}"])
        assert bot.post("outcomes/", content=streamed, headers={"Content-Type": "application/json"}).status_code == 200

        [listed] = admin.get("trajectories/").json()["results"]
        run = admin.get(f"trajectories/{listed['id']}/").json()

    assert "DEBUG" not in stack.output()
    assert [(step["role"], step["content"]) for step in run["messages"]] == [
        ("user", "I am [email]"),
        ("assistant", "Hello"),
    ]
    assert (run["success"], run["input_tokens"], run["uses"][0]["version"]) == (True, 12, at_10[0]["version"])


def test_an_evaluation_survives_kill_9_of_the_worker_and_records_each_trial_once(stack, model):
    killed, order = threading.Event(), iter(range(10_000))

    def script(call):
        if next(order) >= ANSWERED_BEFORE_THE_KILL:
            killed.wait()
        return answer_what_the_skill_knows(call)

    model.script, keys = script, [f"h{number}" for number in range(CASES)]
    with client(stack, "operator") as api:
        api.post("endpoints/", json={"name": "slow", "base_url": model.url, "model": "m", "concurrency": CONCURRENCY})
        api.post("skills/refunds/versions/", json={"files": {"SKILL.md": skill_md(" ".join(keys), "refunds")}})
        api.post("skills/refunds/cases/", json={"cases": [case(key, "holdout") for key in keys]})
        evaluation = "evaluations/{id}/".format(
            **api.post("skills/refunds/versions/1/evaluate/", json={"endpoint": "slow"}).json()
        )
        wait_for(lambda: len(model.calls) == ANSWERED_BEFORE_THE_KILL + CONCURRENCY, "calls to be in flight")
        wait_for(lambda: api.get(evaluation).json()["progress"]["done"] == ANSWERED_BEFORE_THE_KILL, "the replies")

        os.kill(stack.worker_pid(), signal.SIGKILL)
        killed.set()

        wait_for(lambda: api.get(evaluation).json()["status"] == "done", "the evaluation to finish")
        api.post("skills/refunds/versions/1/look-early/")
        holdout, results = api.get(evaluation).json()["holdout"], api.get(f"{evaluation}cases/").json()["results"]
        finishes = api.get("audit/", params={"action": "version.finish"}).json()["results"]

    assert (holdout["n"], holdout["wins"]) == (CASES, CASES)
    assert [each["object"] for each in finishes].count("refunds v1") == 1
    assert [len(result["trials"]) for result in results] == [2] * CASES
    # Only the calls that were in flight are made again.
    asked = Counter(Counter((call.system, call.question) for call in model.calls).values())
    assert asked == {1: 2 * CASES - CONCURRENCY, 2: CONCURRENCY}
    assert "holds" in stack.manage("verify_audit")


def test_an_evaluation_outlasts_a_worker_that_is_told_to_stop(stack, model):
    stopped, keys = threading.Event(), [f"h{number}" for number in range(CONCURRENCY)]
    model.script = lambda call: stopped.wait() and answer_what_the_skill_knows(call)
    with client(stack, "operator") as api:
        api.post("endpoints/", json={"name": "held", "base_url": model.url, "model": "m", "concurrency": 1})
        api.post("skills/returns/versions/", json={"files": {"SKILL.md": skill_md(" ".join(keys), "returns")}})
        api.post("skills/returns/cases/", json={"cases": [case(key, "holdout") for key in keys]})
        started = api.post("skills/returns/versions/1/evaluate/", json={"endpoint": "held"}).json()
        wait_for(lambda: model.calls, "a call to be in flight")

        os.kill(stack.worker_pid(), signal.SIGTERM)
        # Long enough for a worker that waits for nothing to leave its main thread.
        threading.Timer(4, stopped.set).start()

        status = partial(api.get, f"evaluations/{started['id']}/")
        wait_for(lambda: status().json()["status"] != "running", "the evaluation to end")
        assert status().json()["status"] == "done"


@pytest.mark.slow
def test_a_campaign_survives_kill_9_in_mid_round_and_keeps_to_its_budget(stack, model, monkeypatch, capsys):
    killed, order, budget = threading.Event(), iter(range(10_000)), 40_000

    def script(call):
        if next(order) >= ANSWERED_BEFORE_THE_KILL:
            killed.wait()
        return completion(knows_topics(call), usage=(900, 100))

    def mhub(*arguments):
        return cli.main(list(arguments)), capsys.readouterr().out

    model.script = script
    monkeypatch.setenv("MEMORYHUB_URL", stack.url)
    monkeypatch.setenv("MEMORYHUB_TOKEN", headers_of(stack, "operator")["Authorization"].split()[1])
    monkeypatch.setattr("memoryhub.client.commands.campaigns.POLL_SECONDS", 0.2)
    with client(stack, "operator") as api:
        endpoint = {"name": "topical", "base_url": model.url, "model": "m", "concurrency": CONCURRENCY}
        api.post("endpoints/", json=endpoint)
        api.post("skills/topics/versions/", json={"files": {"SKILL.md": skill_md("Guess", "topics")}})
        api.post("skills/topics/cases/", json={"cases": [topic_case("sizes", number) for number in range(30)]})
        options = ["--solver=topical", "--rounds=9", "--batch=8", "--selection-percent=10", f"--token-budget={budget}"]
        _, said = mhub("plan", "topics", "lessons", *options)
        assert (said.startswith("Estimate"), model.calls) == (True, [])
        campaign = said.split()[-2]
        mhub("campaign", campaign, "start")
        wait_for(lambda: len(model.calls) == ANSWERED_BEFORE_THE_KILL + CONCURRENCY, "the probe to be under way")

        os.kill(stack.worker_pid(), signal.SIGKILL)
        killed.set()

        code, said = mhub("campaign", campaign, "--wait")
        spent = api.get(f"campaigns/{campaign}/report/").json()["tokens_spent"]
        searched = sum(
            batch["stage"] == "probe" for batch in api.get(f"campaigns/{campaign}/batches/").json()["results"]
        )

    assert (code, searched) == (0, 1), said
    assert "used up its share of the token budget" in said
    assert len(model.calls) * 1000 <= spent <= budget
    # Of the first round's 16 trials, only those that were in flight are made again.
    asked = Counter((call.system, call.question) for call in model.calls[: 16 + CONCURRENCY])
    assert Counter(asked.values()) == {1: 16 - CONCURRENCY, 2: CONCURRENCY}


@pytest.mark.slow
def test_killed_children_come_back_and_none_outlives_a_killed_launcher(stack):
    for words in [("celery", "worker"), ("granian",), ("--listen_addresses=",)]:
        victim = psutil.Process(stack.pid_of(*words))
        os.kill(victim.pid, signal.SIGKILL)
        wait_for(lambda victim=victim: not victim.is_running(), "the launcher to notice")
        assert stack.pid_of(*words) != victim.pid
    wait_for(stack.is_healthy, "the site to come back")

    processes = stack.processes()
    stack.launcher.kill()
    wait_for(lambda: not any(map(is_alive, processes)), "the orphans to end")
    assert not stack.is_healthy()
