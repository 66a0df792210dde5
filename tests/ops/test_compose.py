"""What `docker-compose.yml` describes, with no Docker: its commands and health checks, as plain processes."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psycopg
import pytest
import yaml
from django.conf import settings
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis as RedisClient

from tests.support.model import answer_what_the_skill_knows
from tests.support.postgres import database_url
from tests.support.redis import Redis
from tests.support.stack import PATIENCE_SECONDS, Stack, wait_for
from tests.support.team import case, skill_md

pytestmark = pytest.mark.stack

FILE = Path(__file__).parents[2] / "docker-compose.yml"
SECRETS = {"MEMORYHUB_SECRET_KEY": "0123456789abcdef" * 4, "POSTGRES_PASSWORD": "a-database-password"}
METRICS_TOKEN, A_MINUTE = "a-token-for-metrics", 100


def compose(**variables):
    if not shutil.which("docker-compose"):
        pytest.skip("Install docker-compose 2 or newer to run this test. It needs no Docker engine.")
    command = [shutil.which("docker-compose"), "--file", FILE, "--env-file", "/dev/null", "config"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(missing):
    refused = compose(**{name: value for name, value in SECRETS.items() if name != missing})

    assert (bool(refused.returncode), missing in refused.stderr) == (True, True)


def test_the_deployment_checks_are_clean_behind_tls(idle_stack):
    idle_stack.environment |= {
        "DATABASE_URL": "postgresql:///unused",
        "MEMORYHUB_HTTPS": "1",
        "MEMORYHUB_OIDC_ISSUER": "https://127.0.0.1:9",
        "MEMORYHUB_OIDC_CLIENT_ID": "memoryhub",
    }

    assert "no issues (0 silenced)" in idle_stack.manage("check", "--deploy")


class Container(Stack):
    """A service's process, with a data folder of its own."""

    def __init__(self, folder, service, addresses):
        folder.mkdir()
        super().__init__(folder)
        self.service = service
        self.environment |= service["environment"] | addresses

    def launch(self):
        command = [word.replace("0.0.0.0", "127.0.0.1") for word in self.service["command"]]
        command += ["--port", str(self.port)] if command[0] == "web" else []
        with self._log.open("a") as log:
            self.launcher = self.spawn(*command, stdout=log, stderr=log)

    def passes_its_check(self):
        kind, *words = self.service["healthcheck"]["test"]
        command = words[0].replace("$$", "$") if kind == "CMD-SHELL" else shlex.join([sys.executable, *words[1:]])
        command = command.replace(":8000", f":{self.port}")
        return subprocess.run(command, shell=True, env=self.environment, capture_output=True).returncode == 0


@pytest.fixture
def deployment(db, tmp_path):
    """Each container by name. PostgreSQL is the tests' own server, with a new database."""
    checked = compose(**SECRETS, MEMORYHUB_METRICS_TOKEN=METRICS_TOKEN, MEMORYHUB_RESOLVES_A_MINUTE=str(A_MINUTE))
    assert (checked.returncode, checked.stderr) == (0, "")
    services, redis = yaml.safe_load(checked.stdout)["services"], Redis()
    name = f"{settings.DATABASES['default']['NAME']}_compose"
    addresses = {
        "DATABASE_URL": database_url(name),
        "CELERY_BROKER_URL": f"redis://127.0.0.1:{redis.port}/0",
        "MEMORYHUB_LEDGER": str(tmp_path / "ledger"),
        "MEMORYHUB_BUILTIN_URL": settings.BUILTIN_MODEL_URL,
        "MEMORYHUB_EMBEDDER": "off",
    }
    with ExitStack() as stack:
        server = stack.enter_context(psycopg.connect(database_url(), autocommit=True))
        server.execute(f'CREATE DATABASE "{name}"')
        stack.callback(server.execute, f'DROP DATABASE "{name}" WITH (FORCE)')
        redis.start()
        stack.callback(redis.kill)
        migrate = Container(tmp_path / "migrate", services["migrate"], addresses)
        migrate.launch()
        assert migrate.launcher.wait(PATIENCE_SECONDS) == 0, migrate.output()
        containers = {
            f"{service}-{number}": Container(tmp_path / f"{service}-{number}", services[service], addresses)
            for service in ("web", "worker", "beat")
            for number in range(1, services[service].get("deploy", {}).get("replicas", 1) + 1)
        }
        for container in containers.values():
            assert not container.passes_its_check()
            container.launch()
            stack.callback(lambda container=container: print(container.stop(), container.output()))
        yield containers


@pytest.mark.slow
def test_several_web_processes_and_workers_share_postgresql_and_redis(deployment, model):
    web, model.script = deployment["web-1"], answer_what_the_skill_knows
    for name, container in deployment.items():
        wait_for(container.passes_its_check, name)
    web.manage("add_user", "operator", "--role", "admin")
    token = web.manage("add_token", "operator", "--scope", "review").split()[-1]
    # A connection for each request, so that they spread over the processes.
    headers = {"Authorization": f"Bearer {token}", "Connection": "close"}

    with httpx2.Client(base_url=f"{web.url}/api/v1/projects/default/", headers=headers, timeout=60) as api:

        def server():
            return api.get("status/").json()["server"]

        wait_for(lambda: (now := server())["ok"] and now["workers"] == 2, "the status to be good")
        deployment["worker-1"].launcher.kill()
        api.post("endpoints/", json={"name": "m", "base_url": model.url, "model": "m"})
        api.post("skills/support/versions/", json={"files": {"SKILL.md": skill_md("Knows s0")}})
        api.post("skills/support/cases/", json={"cases": [case("s0", "safety")]})
        started = api.post("skills/support/versions/1/evaluate/", json={"endpoint": "m"}).json()
        wait_for(lambda: api.get(f"evaluations/{started['id']}/").json()["status"] == "done", "the evaluation")

        # Nothing is live, so each is a 404 until the limit. A minute may turn on the way.
        resolves = [api.get("skills/support/resolve/") for _ in range(2 * A_MINUTE + 1)]
        refused = [reply for reply in resolves if reply.status_code == 429]
        assert refused
        assert all(0 < int(reply.headers["Retry-After"]) <= 60 for reply in refused)
        assert RedisClient.from_url(web.environment["CELERY_BROKER_URL"]).keys("memoryhub:rates:*:resolve-*")

        wait_for(lambda: server()["workers"] == 1, "the dead worker to be missed")
        wait_for(lambda: not deployment["worker-1"].passes_its_check(), "its health check to fail")
        assert deployment["worker-2"].passes_its_check()
        scraped = api.get(f"{web.url}/metrics", headers={"Authorization": f"Bearer {METRICS_TOKEN}"}).text

    samples = [sample for family in text_string_to_metric_families(scraped) for sample in family.samples]
    counts = [each for each in samples if each.name == "memoryhub_requests_total" and "resolve" in each.labels["route"]]
    assert sum(each.value for each in counts) == len(resolves)
    assert len(list(web.home.glob("run/metrics-*/counter_*"))) > 1
    logged = "".join(container.output() for container in deployment.values())
    assert all(json.loads(line)["level"] != "error" for line in logged.splitlines())
    assert not re.search("|".join([token, METRICS_TOKEN, *SECRETS.values()]), logged)
