import shutil
import subprocess
import threading
from contextlib import ExitStack
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import httpx2
import pytest

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Scope
from memoryhub.accounts.tokens import issue_token
from memoryhub.client import Client, cli, transport
from memoryhub.client.offline import outage
from tests.support.model import Raw

HANG_UP = object()


class Relay(ThreadingHTTPServer):
    """A proxy in front of the real server, to play the network's faults."""

    request_queue_size = 64

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.upstream = f"http://127.0.0.1:{self.server_port}", upstream
        # Takes a function that forwards the request, and returns a `Raw` or HANG_UP.
        self.script = lambda forward: forward()
        self.requests = []
        # The `path` and `headers` of the request that a script is being asked about.
        self.current = threading.local()

    def answer(self, reply):
        self.script = lambda forward: reply

    def next_requests(self, *scripts):
        remaining = iter(scripts)
        self.script = lambda forward: next(remaining, lambda forward: forward())(forward)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self.headers)
        self.server.current.path, self.server.current.headers = self.path, self.headers

        def forward():
            headers = dict(self.headers)
            reply = self.server.upstream.request(self.command, self.path, headers=headers, content=body)
            passed_on = {name: value for name, value in reply.headers.items() if name == "ignored-fields"}
            return Raw(reply.status_code, reply.content, headers=passed_on)

        if (reply := self.server.script(forward)) is not HANG_UP:
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Ran(NamedTuple):
    code: int
    out: str
    err: str


def token_of(actor, scope=Scope.WRITE):
    return issue_token(actor.user, name="test", scope=scope, actor=Actor.console(actor.project))[1]


@cache
def sandbox_fault():
    """Why no sandbox works on this machine, or nothing."""
    # Asked of bubblewrap itself, so that a fault of the runner's fails its tests and does not skip them.
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed."
    line = ["bwrap", "--unshare-user", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    tried = subprocess.run(line, capture_output=True, text=True)
    return f"bubblewrap does not work here. {tried.stderr}" if tried.returncode else ""


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture(autouse=True)
def _ledger_apart(_own_folders, settings, tmp_path_factory):
    """Here `tmp_path` is the client's folder, whose files the tests count."""
    settings.LEDGER = str(tmp_path_factory.mktemp("ledger"))


@pytest.fixture
def team(committing_team):
    return committing_team


@pytest.fixture
def relay(live_server, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(outage, "RETRY_SECONDS", 0.05)
    with httpx2.Client(base_url=live_server.url, timeout=60) as upstream, Relay(upstream) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def agent_token(team):
    return token_of(team.agent)


@pytest.fixture
def connect(relay, agent_token):
    with ExitStack() as stack:
        yield lambda token=agent_token, **options: stack.enter_context(Client(relay.url, token, "default", **options))


@pytest.fixture
def mhub(team, relay, monkeypatch, capsys):
    """Run the command, with an author's token."""
    monkeypatch.setenv("MEMORYHUB_URL", relay.url)
    monkeypatch.setenv("MEMORYHUB_TOKEN", token_of(team.author))
    monkeypatch.delenv("MEMORYHUB_PROJECT", raising=False)
    return lambda *arguments: Ran(cli.main([str(each) for each in arguments]), *capsys.readouterr())
