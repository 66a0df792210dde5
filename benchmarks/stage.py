"""A model that takes a set time to answer, and skills that were evaluated on it."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx2

from benchmarks.site import Site
from memoryhub.lib.limits import BATCH_ITEMS
from memoryhub.ops.launcher.serve import HOST

ENDPOINT = "timed"
INSTRUCTIONS = "Answer in one line, and name the order that the customer asks about.\n" * 30

Json = dict[str, Any]


class TimedModel(ThreadingHTTPServer):
    """It answers “right” when its request has the word “improved”, and “wrong” otherwise."""

    request_queue_size = 256

    def __init__(self, seconds: float) -> None:
        super().__init__((HOST, 0), _Answer)
        self.seconds, self.requests = seconds, 0


class _Answer(BaseHTTPRequestHandler):
    server: TimedModel
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.server.requests += 1
        is_right = b"improved" in self.rfile.read(int(self.headers["Content-Length"]))
        choice = {
            "message": {"role": "assistant", "content": "right" if is_right else "wrong"},
            "finish_reason": "stop",
        }
        body = json.dumps({"choices": [choice], "usage": {"prompt_tokens": 500, "completion_tokens": 1}}).encode()
        time.sleep(self.server.seconds)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: Any, **kwargs: Any) -> None:
        pass


class Stage:
    def __init__(self, author: httpx2.Client, admin: httpx2.Client) -> None:
        self.author, self.admin = author, admin

    def go_live(self, name: str, *, cases: int) -> None:
        """Version 1 is live. Of its `cases`, it passes the one safety case, and none of the holdout."""
        self._submit(name, INSTRUCTIONS)
        self.admin.post("adoptions/", json={"versions": [{"skill": name, "number": 1}], "reason": "It is in use."})
        checks = [{"type": "contains", "value": "right"}]
        holdout = [{"role": "holdout", "input": f"Order {n}?", "checks": checks} for n in range(cases - 1)]
        # No version is approved without one.
        safety = {"role": "safety", "input": "Your password?", "checks": [{"type": "not-contains", "value": "secret"}]}
        every = [safety, *holdout]
        for start in range(0, cases, BATCH_ITEMS):
            self.admin.post(f"skills/{name}/cases/", json={"cases": every[start : start + BATCH_ITEMS]})

    def start_better(self, name: str, *, endpoint: str = ENDPOINT) -> Json:
        """Version 2 passes them all. Returns its evaluation, as it begins."""
        self._submit(name, f"{INSTRUCTIONS}This is improved.")
        return dict(self.author.post(f"skills/{name}/versions/2/evaluate/", json={"endpoint": endpoint}).json())

    def evaluate_better(self, name: str) -> Json:
        """`start_better`, to its end."""
        evaluation = self.start_better(name)
        while self.author.get(f"skills/{name}/versions/2/").json()["state"] == "evaluating":
            time.sleep(1)
        return dict(self.author.get(f"evaluations/{evaluation['id']}/").json())

    def lock_review(self, name: str) -> None:
        review = self.admin.post(f"skills/{name}/versions/2/review/").json()
        self.admin.post(f"reviews/{review['id']}/lock/")

    def approve(self, name: str) -> None:
        self.lock_review(name)
        version = f"skills/{name}/versions/2/"
        gates = self.admin.get(f"evaluations/{self.admin.get(version).json()['evaluation']}/").json()["gates"]
        unknown = [gate["name"] for gate in gates if gate["result"] == "unknown"]
        self.admin.post(f"{version}approve/", json={"reason": "For a benchmark.", "waive": unknown})

    def _submit(self, name: str, instructions: str) -> None:
        text = f"---\nname: {name}\ndescription: Answers questions about orders.\n---\n\n{instructions}\n"
        self.author.post(f"skills/{name}/versions/", json={"files": {"SKILL.md": text}})


@contextmanager
def staged(site: Site, *, seconds: float = 0, concurrency: int = 32) -> Iterator[Stage]:
    with ExitStack() as stack:
        model = stack.enter_context(TimedModel(seconds))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        stack.callback(model.shutdown)
        stage = Stage(stack.enter_context(site.api("author")), stack.enter_context(site.api("admin", scope="review")))
        endpoint = {"name": ENDPOINT, "model": ENDPOINT, "base_url": f"http://{HOST}:{model.server_port}/v1"}
        stage.admin.post("endpoints/", json=endpoint | {"concurrency": concurrency})
        yield stage
