"""`kill -9` of each process in turn, under load, on both brokers. `make test-slow` runs it."""

import itertools
import json
import re
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

import httpx2
import psutil
import pytest
from django.conf import settings

from tests.support.model import Raw, answer_what_the_skill_knows
from tests.support.redis import Redis
from tests.support.stack import PATIENCE_SECONDS, is_alive, wait_for
from tests.support.team import PASSWORD, case, skill_md

pytestmark = [pytest.mark.slow, pytest.mark.stack]

CASES = 20


@pytest.fixture(params=["pgmq", "redis"])
def redis(request, idle_stack):
    if request.param == "pgmq":
        yield None
        return
    server = Redis()
    server.start()
    idle_stack.environment["CELERY_BROKER_URL"] = f"redis://127.0.0.1:{server.port}/0"
    yield server
    server.kill()


class Agent:
    """It sends each write, under one key, until the server has acknowledged it."""

    def __init__(self, api):
        self.api, self.acknowledged, self.resent, self.stopping = api, Counter(), 0, threading.Event()

    def send(self, method, path, body=None):
        headers, deadline = {"Idempotency-Key": uuid4().hex}, time.monotonic() + 2 * PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(httpx2.TransportError):
                reply = self.api.request(method, path, json=body, headers=headers)
                if reply.status_code < 500 and reply.status_code != 429:
                    assert reply.is_success, reply.text
                    return reply.json()
            self.resent += 1
            time.sleep(0.2)
        raise AssertionError(f"{path} was never acknowledged.")

    def keep_writing(self, kind, write):
        for number in itertools.takewhile(lambda _: not self.stopping.is_set(), itertools.count()):
            write(number)
            self.acknowledged[kind] += 1
            time.sleep(0.05)

    def comment(self, number):
        self.send("POST", "skills/support/versions/1/comments/", {"text": f"Comment {number}"})

    def report(self, number):
        run = {"id": f"run-{number}", "messages": [{"role": "user", "content": f"Question {number}"}], "success": True}
        assert self.send("POST", "trajectories/", {"trajectories": [run]})["created"] == 1

    def remember(self, number):
        entry = {
            "content": "Likes tea",
            "type": "assertion",
            "source": "user",
            "scope": "user",
            "subject": f"u{number}",
        }
        self.send("POST", "memories/", {"memories": [entry]})

    def evaluate(self, number):
        text = skill_md(f"Knows s0, edition {number}")
        version = self.send("POST", "skills/support/versions/", {"files": {"SKILL.md": text}})["number"]
        started = self.send("POST", f"skills/support/versions/{version}/evaluate/", {"endpoint": "m"})
        while self.send("GET", f"evaluations/{started['id']}/")["status"] != "done":
            time.sleep(0.5)

    def release(self, number):
        parts = [{"skill": f"part-{number}-{side}", "number": 1} for side in "ab"]
        for name in (part["skill"] for part in parts):
            self.send("POST", f"skills/{name}/versions/", {"files": {"SKILL.md": skill_md("A part", name)}})
        self.send("POST", "releases/", {"versions": parts})
        time.sleep(1)

    def play(self, number):
        edit = {"version": 1, "text": skill_md(f"Try {number}", "toy"), "message": "Hello", "endpoint": "m"}
        exchange = self.send("POST", "skills/toy/playground/", edit)
        while self.send("GET", f"skills/toy/playground/{exchange['id']}/")["status"] != "done":
            time.sleep(0.5)

    def chart(self, number):
        """It counts totals, as the worker does."""
        time.sleep(0.5)
        return sum(day["successes"] for day in self.send("GET", "metrics/success/")["rows"])

    def wait_for_more(self):
        before = self.acknowledged.copy()
        wait_for(lambda: all(self.acknowledged[kind] > before[kind] for kind in WRITES), "each kind of write")


WRITES = ("comment", "report", "remember", "evaluate", "release", "play", "chart")


def kill(pid):
    process = psutil.Process(pid)
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            each.send_signal(signal.SIGKILL)


def test_no_acknowledged_write_is_lost_or_doubled_and_rollback_needs_only_the_database(idle_stack, redis, model):
    stack = idle_stack
    stack.environment |= {"MEMORYHUB_BUILTIN_URL": settings.BUILTIN_MODEL_URL, "MEMORYHUB_EMBEDDER": "off"}
    model.script = lambda call: time.sleep(0.1) or answer_what_the_skill_knows(call)
    stack.start()
    stack.manage("add_user", "operator", "--role", "admin")
    token = stack.manage("add_token", "operator", "--scope", "review").split()[-1]
    headers = {"Authorization": f"Bearer {token}"}
    with httpx2.Client(base_url=f"{stack.url}/api/v1/projects/default/", headers=headers, timeout=60) as api:
        agent = Agent(api)
        agent.send("PATCH", "", {"solo_mode": True})
        agent.send("POST", "endpoints/", {"name": "m", "base_url": model.url, "model": "m"})
        agent.send("POST", "skills/support/versions/", {"files": {"SKILL.md": skill_md("Knows s0")}})
        agent.send("POST", "skills/toy/versions/", {"files": {"SKILL.md": skill_md("Plays", "toy")}})
        agent.send("POST", "adoptions/", {"versions": [{"skill": "support", "number": 1}], "reason": "In use."})
        agent.send(
            "POST", "skills/support/cases/", {"cases": [case(f"h{number}", "holdout") for number in range(CASES)]}
        )

        with ThreadPoolExecutor(len(WRITES)) as pool:
            writers = [pool.submit(agent.keep_writing, kind, getattr(agent, kind)) for kind in WRITES]
            try:
                for words in [("granian",), ("celery", "worker"), "broker", ("--listen_addresses=",), "everything"]:
                    agent.wait_for_more()
                    if words == "everything":
                        processes = [psutil.Process(stack.launcher.pid), *stack.processes()]
                        kill(stack.launcher.pid)
                        wait_for(lambda processes=processes: not any(map(is_alive, processes)), "them to end")
                        stack.start()
                    elif words != "broker":
                        kill(stack.pid_of(*words))
                    elif redis:  # Otherwise the broker is the database, which is next.
                        redis.kill()
                        time.sleep(3)
                        redis.start()
                agent.wait_for_more()
            finally:
                agent.stopping.set()
                for writer in writers:
                    writer.result()

        def count(path, **query):
            return api.get(path, params=query).json()["count"]

        stored = {
            "comment": count("skills/support/versions/1/comments/"),
            "report": count("trajectories/"),
            "remember": count("memories/"),
            "evaluate": count("skills/support/versions/") - 1,
            "release": count("releases/"),
        }
        print(f"Acknowledged {dict(agent.acknowledged)}, with {agent.resent} requests sent again.")
        assert stored == {kind: agent.acknowledged[kind] for kind in stored}
        assert agent.chart(0) == stored["report"]
        assert {len(each["versions"]) for each in api.get("releases/").json()["results"]} == {2}
        assert agent.resent
        for action in ("version.evaluate", "version.finish"):
            assert count("audit/", action=action) == 1 + stored["evaluate"]
        assert "holds" in stack.manage("verify_audit")

        v2 = "skills/support/versions/2/"
        agent.send("POST", f"reviews/{agent.send('POST', f'{v2}review/')['id']}/lock/")
        agent.send("POST", f"{v2}approve/", {"reason": "Go.", "waive": ["safety", "probes", "holdout", "preference"]})
        agent.send("POST", f"{v2}publish/", {"reason": "Go."})
        model.script = lambda call: Raw(503)
        frozen = [psutil.Process(stack.pid_of("celery", role)) for role in ("worker", "beat")]
        for process in frozen:
            process.suspend()
        if redis:
            redis.kill()
        assert api.post("skills/support/rollback/", json={"reason": "Harm."}).json()["number"] == 1
        assert api.get("skills/support/resolve/").json()["version"] == 1
        for process in frozen:
            process.resume()


def test_an_import_whose_worker_is_killed_midway_stores_each_run_once(idle_stack):
    stack, runs = idle_stack, 6000
    stack.environment |= {"MEMORYHUB_BUILTIN_URL": settings.BUILTIN_MODEL_URL, "MEMORYHUB_EMBEDDER": "off"}
    stack.start()
    stack.manage("add_user", "operator", "--role", "admin", "--password", PASSWORD)
    headers = {"Authorization": f"Bearer {stack.manage('add_token', 'operator').split()[-1]}"}
    said = ([{"role": "user", "content": f"Question {run}, part {part}"} for part in range(20)] for run in range(runs))
    data = "\n".join(json.dumps({"id": f"run-{run}", "messages": messages}) for run, messages in enumerate(said))
    with httpx2.Client(base_url=stack.url, timeout=60) as web:

        def submit(path, fields, **options):
            form = web.get(path, follow_redirects=True)
            return web.post(form.url, data=fields | {"csrfmiddlewaretoken": web.cookies["csrftoken"]}, **options)

        def stored():
            return web.get("/api/v1/projects/default/trajectories/", headers=headers).json()["count"]

        submit("/p/default/", {"username": "operator", "password": PASSWORD})
        job = submit("/p/default/runs/upload/", {}, files={"uploads": ("runs.jsonl", data)}).headers["Location"]
        wait_for(lambda: re.search(r"storing: [1-9]", web.get(job).text), "some runs to be written")
        kill(stack.worker_pid())
        assert stored() == 0

        wait_for(lambda: "<progress" not in web.get(job).text, "the import to end")
        assert f"{runs:,} new, 0 extended, 0 seen before." in web.get(job).text
        assert stored() == runs
