"""A throwaway `memoryhub serve`, which benchmarks reach as a user would: by its commands and its HTTP API."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from memoryhub.ops.launcher.serve import HOST, free_port

MEMORYHUB = [sys.executable, "-P", "-m", "memoryhub.ops"]
START_SECONDS = 180
REQUEST_SECONDS = 600
PASSWORD = "for a throwaway site"
# The settings of a site that has `probes`, and can `copy`.
PROBED = {"DJANGO_SETTINGS_MODULE": "benchmarks.settings", "PYTHONPATH": str(Path(__file__).parent.parent)}

# These could point the server at a real installation's database, broker or mail server.
NOT_INHERITED = ("MEMORYHUB_", "DJANGO_", "DATABASE_URL", "CELERY_")


@dataclass(frozen=True)
class Site:
    url: str
    environment: Mapping[str, str]

    def manage(self, *arguments: str) -> str:
        """Run a management command that must succeed, and return what it printed."""
        command = [*MEMORYHUB, "manage", *arguments]
        return subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, text=True, check=True).stdout

    def token(self, role: str, *, project: str = "default", scope: str = "write") -> str:
        """Add an account with this role, and the project if it is new. Call it once for each role and project."""
        name, password = f"{project}-{role}", () if role in ("agent", "runner") else ("--password", PASSWORD)
        self.manage("add_user", name, "--role", role, "--project", project, *password)
        return self.manage("add_token", name, "--scope", scope).split()[-1]

    def api(self, role: str, *, project: str = "default", scope: str = "write") -> httpx2.Client:
        """A new account's client, for paths under the project. It raises on any reply but a 2xx."""
        return httpx2.Client(
            base_url=f"{self.url}/api/v1/projects/{project}/",
            headers={"Authorization": f"Bearer {self.token(role, project=project, scope=scope)}"},
            timeout=REQUEST_SECONDS,
            trust_env=False,
            event_hooks={"response": [_require_success]},
        )

    def browser(self, role: str) -> httpx2.Client:
        """The account that `token` or `api` made for this role, signed in, for paths under the project's pages."""
        client = httpx2.Client(base_url=f"{self.url}/p/default/", timeout=REQUEST_SECONDS, trust_env=False)
        form = client.get("", follow_redirects=True)
        fields = {
            "username": f"default-{role}",
            "password": PASSWORD,
            "csrfmiddlewaretoken": client.cookies["csrftoken"],
        }
        client.post(form.url, data=fields)
        client.event_hooks = {"response": [_require_success]}
        return client

    def copy(self, function: str, original: str, times: int) -> None:
        """Call a function of `benchmarks.copies` on this site's database."""
        self.manage("shell", "-c", f"from benchmarks import copies; copies.{function}({original!r}, {times})")


@contextmanager
def running_site(**settings: str) -> Iterator[Site]:
    """Serve from an empty data folder, which is deleted afterwards. `settings` are environment variables."""
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(TemporaryDirectory(prefix="memoryhub-"))), free_port()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("MEMORYHUB_MODEL_") or not name.startswith(NOT_INHERITED)
        }
        site = Site(f"http://{HOST}:{port}", inherited | {"MEMORYHUB_HOME": str(folder / "home")} | settings)
        log = folder / "serve.log"
        output = stack.enter_context(log.open("w"))
        command = [*MEMORYHUB, "serve", "--port", str(port)]
        server = stack.enter_context(subprocess.Popen(command, env=site.environment, stdout=output, stderr=output))
        stack.callback(server.terminate)
        wait_until_it_answers(f"{site.url}/healthz", server, log)
        yield site


def corpus(name: str) -> Path:
    """A folder of the public sample data."""
    root = os.environ.get("MEMORYHUB_CORPUS")
    if not root or not (folder := Path(root, name)).is_dir():
        sys.exit(f"Set MEMORYHUB_CORPUS to a folder of sample data that has {name}/ inside.")
    return folder


def wait_until_it_answers(url: str, server: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if httpx2.get(url, trust_env=False).is_success:
                return
        time.sleep(0.25)
    sys.exit(f"The server did not start:\n{log.read_text()}")


def _require_success(reply: httpx2.Response) -> None:
    if not reply.is_success:
        reply.read()
        raise RuntimeError(f"{reply.request.method} {reply.url.path} gave {reply.status_code}: {reply.text[:500]}")
