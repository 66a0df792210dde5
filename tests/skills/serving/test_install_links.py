import hashlib
import io
import logging
import os
import shutil
import subprocess
import zipfile
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from memoryhub.accounts import members
from memoryhub.accounts.models import Token
from memoryhub.audit.models import Entry
from memoryhub.bundles.bundle import Bundle
from memoryhub.lib import logs
from reviews import adoption
from skills.releases import canaries, publishing
from skills.serving import install_links
from skills.versions import submissions
from tests.support.team import SKILL, ProjectClient, skill_md

FOLDER = "/.well-known/agent-skills/"
EVALS = {"evals/answers.txt": "PLANTED", "Evals/more.txt": "PLANTED"}


@pytest.fixture
def issued(team, live):
    return team.api(team.author).post("install-links/", {"name": "Laptops", "skills": [SKILL]}).json()


@pytest.fixture
def url(issued):
    return issued["url"]


def installable(url):
    """The files of each skill in the index, fetched and verified as a client does."""
    found = {}
    for entry in Client().get(f"{url}{FOLDER}index.json").json()["skills"]:
        data = Client().get(url + FOLDER + entry["url"]).content
        assert entry["digest"] == f"sha256:{hashlib.sha256(data).hexdigest()}"
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            found[entry["name"]] = {path: archive.read(path).decode() for path in archive.namelist()}
    return found


def adopt(team, name, text):
    version = submissions.submit(Bundle({"SKILL.md": text}), actor=team.author, name=name)
    adoption.adopt([version], actor=team.reviewer, reason="In use.")


def test_only_the_live_version_is_served_and_never_its_evals(team, live, url):
    first = installable(url)
    second = team.release(team.better("second", **EVALS, **{"references/a.md": "A"}))
    canaries.start(team.approve(team.evaluate(team.better("canary"))), actor=team.reviewer, percent=50)
    team.better("draft")
    team.draft("Never published", name="unpublished")
    adopt(team, "tone", b"---\nname: tone\ndescription: Tone.\nkind: system_prompt\n---\nBe kind.")

    assert installable(url) == {SKILL: {"SKILL.md": second.bundle().skill_md, "references/a.md": "A"}}
    assert [Client().get(f"{url}{FOLDER}{name}.zip").status_code for name in ("unpublished", "tone")] == [404, 404]

    publishing.roll_back(team.skill, actor=team.reviewer, reason="Worse.")
    assert installable(url) == first == {SKILL: {"SKILL.md": skill_md("Knows p0 s0")}}

    publishing.quarantine(live, actor=team.reviewer, reason="Also bad.")
    assert (installable(url), Client().get(f"{url}{FOLDER}{SKILL}.zip").status_code) == ({}, 404)


def test_the_index_reads_a_version_s_files_once_and_no_proxy_may_keep_it(live, url):
    install_links._digest.cache_clear()
    reads = []
    for _ in range(2):
        with CaptureQueriesContext(connection) as queries:
            reply = Client().get(f"{url}{FOLDER}index.json")
        reads.append(sum("skills_file" in query["sql"] for query in queries))

    assert (reads, reply["Cache-Control"]) == ([1, 0], "no-store")


def test_a_link_opens_only_the_skills_that_its_maker_chose(team, live):
    adopt(team, "pricing", skill_md("Secret", "pricing").encode())
    api = team.api(team.author)
    url = api.post("install-links/", {"name": "Laptops", "skills": [SKILL]}).json()["url"]

    assert list(installable(url)) == [SKILL]
    assert Client().get(f"{url}{FOLDER}pricing.zip").status_code == 404
    assert api.get("install-links/").json()["results"][0]["skills"] == [SKILL]
    assert (
        "everyone who can read your repository"
        in team.web(team.author).get("/p/default/settings/install-links/new/").text
    )
    for chosen in ({}, {"skills": []}, {"skills": ["unheard-of"]}):
        assert api.post("install-links/", {"name": "All", **chosen}, format="json").status_code == 400


def test_a_link_is_no_api_token_and_a_token_is_no_link(team, live, url):
    secret = url.rpartition("/")[2]
    token = team.api(team.author).post("tokens/", {"name": "API", "scope": "read"}).json()["secret"]

    assert [ProjectClient("default", each).get("skills/").status_code for each in (token, secret)] == [200, 401]
    assert [Client().get(f"/install/{each}{FOLDER}index.json").status_code for each in (secret, token)] == [200, 404]


@pytest.mark.parametrize("end", ["revoke", "expire", "leave"])
def test_a_link_stops_working_when_it_ends(team, live, issued, url, end):
    assert list(installable(url)) == [SKILL]

    if end == "revoke":
        assert team.api(team.viewer).delete(f"install-links/{issued['link']['id']}/").status_code == 404
        assert team.api(team.admin).delete(f"install-links/{issued['link']['id']}/").status_code == 204
    elif end == "expire":
        Token.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    else:
        members.remove_member(members.find_member("default-author", actor=team.admin), actor=team.admin)

    assert [Client().get(url + FOLDER + name).status_code for name in ("index.json", f"{SKILL}.zip")] == [404, 404]


def test_an_admin_may_make_a_link_for_an_agent_and_for_no_one_else(team, live):
    api = team.api(team.admin)
    replies = [
        api.post("install-links/", {"name": "CI", "owner": f"default-{role}", "skills": [SKILL]})
        for role in ("agent", "runner", "author")
    ]

    assert [reply.status_code for reply in replies] == [201, 400, 403]


def test_a_link_is_shown_once_and_audited(team, live):
    web, page = team.web(team.author), "/p/default/settings/install-links/"

    shown = web.post(f"{page}new/", {"name": "Laptops", "owner": team.author.id, "skills": SKILL})

    url, link = shown.context["issued"].url, Token.objects.get()
    assert f"DISABLE_TELEMETRY=1 npx skills add {url}<" in shown.text
    api = team.api(team.admin)
    listed = [web.get(page).text, api.get("install-links/").text, api.get("audit/").text]
    assert all("Laptops" in text and url.rpartition("/")[2] not in text for text in listed)
    web.post(f"{page}{link.id}/revoke/")
    assert Client().get(f"{url}{FOLDER}index.json").status_code == 404
    assert {"link.issue", "link.revoke"} <= set(Entry.objects.values_list("action", flat=True))


def test_a_failed_request_does_not_log_the_secret(live, url, caplog):
    client = Client(raise_request_exception=False, enforce_csrf_checks=True)
    caplog.handler.setFormatter(logs.Plain())

    def outage(*_):
        raise ConnectionError

    with caplog.at_level(logging.INFO, "django.request"):
        assert client.post(f"{url}{FOLDER}index.json").status_code == 405
        with connection.execute_wrapper(outage):
            assert client.get(f"{url}{FOLDER}index.json").status_code == 500

    assert caplog.text.count("/install/[secret]/") == 2
    assert url.rpartition("/")[2] not in caplog.text


@pytest.fixture
def skills_cli(tmp_path):
    """Runs the real `skills` command in an empty folder, with a home of its own."""
    if (command := shutil.which("skills")) is None:
        pytest.skip("Put the `skills` command (npm install skills) and Node 22 on the PATH to run this test.")
    (tmp_path / "home").mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home"), "DISABLE_TELEMETRY": "1"}
    options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 120}
    return lambda *arguments: subprocess.run([command, *arguments], check=True, **options)


def test_the_skills_command_installs_and_follows_a_rollback(skills_cli, committing_team, live_server, tmp_path):
    team, installed = committing_team, tmp_path / ".agents/skills"
    team.go_live()
    second = team.release(team.better("second", **EVALS, **{"references/退货 1.md": "三十天"}))
    team.better("draft")
    adopt(team, "nameless", b"---\ndescription: Has no name.\n---\nText")
    adopt(team, "wide", skill_md("退货", "wide").encode("utf-16"))
    adopt(team, "marked", skill_md("Text", "marked").encode("utf-8-sig"))
    adopt(team, "wordy", f"---\nname: wordy\ndescription: {'a😀' * 500}\n---\nText".encode())
    every_skill = [skill.name for skill in team.project.skills.all()]
    url = team.api(team.author).post("install-links/", {"name": "Test", "skills": every_skill}).json()["url"]

    def files():
        folder = installed / SKILL
        return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}

    skills_cli("add", url.replace("http://testserver", live_server.url), "--agent", "codex", "--yes")

    assert sorted(path.name for path in installed.iterdir()) == ["marked", "nameless", SKILL, "wide", "wordy"]
    assert (installed / "marked/SKILL.md").read_bytes() == skill_md("Text", "marked").encode()
    assert files() == {"SKILL.md": second.bundle().skill_md, "references/退货 1.md": "三十天"}

    publishing.roll_back(team.skill, actor=team.reviewer, reason="Worse.")
    skills_cli("update", "--project", "--yes")

    assert files() == {"SKILL.md": skill_md("Knows p0 s0")}
