import sys
from base64 import b64decode
from contextlib import contextmanager

import mcp
import pytest
from anyio.from_thread import start_blocking_portal
from mcp.shared.exceptions import MCPError

from memoryhub.accounts.models import Scope
from memoryhub.bundles.bundle import Bundle
from memoryhub.client.mcp_server import Server
from memoryhub.runs.models import Run
from skills.models import Use, Version
from skills.releases import canaries, publishing
from skills.versions import submissions
from tests.client.conftest import token_of
from tests.skills.components import adopted
from tests.support.architectures import architecture_md
from tests.support.model import Raw
from tests.support.team import HOLDOUT, SKILL, skill_md

PROGRAM = "from memoryhub.client.cli import main; main(['mcp'])"


class Host:
    """The official client, called from a test that is not async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def ask(self, method, *arguments):
        return self.portal.call(getattr(self.client, method), *arguments)

    def call(self, tool, **arguments):
        result = self.ask("call_tool", tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.ask("call_tool", tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    def read(self, uri):
        return self.ask("read_resource", uri).contents[0]


@contextmanager
def host_of(server):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(mcp.Client(server)) as client:
        yield Host(portal, client)


def test_the_official_client_loads_what_is_live_and_nothing_else_even_with_an_admin_s_token(team, live_server):
    first = team.go_live()
    files = {"evals/answers.txt": b"PLANTED", "references/退货 1.md": "三十天".encode(), "logo.png": b"\x89PNG\0"}
    text = skill_md(f"Knows p0 s0 {' '.join(HOLDOUT)} second")
    second = team.release(submissions.submit(Bundle({"SKILL.md": text.encode(), **files}), actor=team.author))
    canaries.start(team.approve(team.evaluate(team.better("canary"))), actor=team.reviewer, percent=50)
    team.better("draft")
    team.draft("Never published", name="unpublished")
    environment = {"MEMORYHUB_URL": live_server.url, "MEMORYHUB_TOKEN": token_of(team.admin, Scope.REVIEW)}

    with host_of(mcp.StdioServerParameters(command=sys.executable, args=["-c", PROGRAM], env=environment)) as host:
        assert {tool.name for tool in host.ask("list_tools").tools} == {
            *("list_skills", "load_skill", "read_skill_file", "recall", "remember", "report", "submit_draft"),
            *("recall_experience", "learn_from_task", "suggest_guardrail"),
        }
        assert [(each["name"], each["description"]) for each in host.call("list_skills")["skills"]] == [
            (SKILL, "Answers customers.")
        ]
        assert [each.uri for each in host.ask("list_resources").resources] == [f"skill://{SKILL}/SKILL.md"]
        loaded = host.call("load_skill", name=SKILL)
        manifest, logo, reference = loaded["files"]
        assert (loaded["instructions"], host.read(manifest).text) == (second.instructions, text)
        assert b64decode(host.read(logo).blob) == files["logo.png"]
        assert host.call("read_skill_file", uri=reference) == {"result": "三十天"}

        assert "is published" in host.refusal("load_skill", name="unpublished")
        for path in ("unpublished/SKILL.md", f"{SKILL}/evals/answers.txt", f"{SKILL}/x/../evals/answers.txt"):
            with pytest.raises(MCPError, match=r"is published|has no file"):
                host.read(f"skill://{path}")

        publishing.roll_back(team.skill, actor=team.reviewer, reason="Worse.")
        assert host.call("load_skill", name=SKILL)["instructions"] == first.instructions
        assert "has no file" in host.refusal("read_skill_file", uri=reference)

        publishing.quarantine(first, actor=team.reviewer, reason="Also bad.")
        assert host.call("list_skills") == {"skills": []}
        assert "is published" in host.refusal("read_skill_file", uri=manifest)


def test_an_agent_remembers_reports_and_proposes(team, connect):
    live = team.go_live()
    fact = {"content": "Allergic to peanuts", "type": "constraint", "source": "user"}
    messages = [{"role": "user", "content": "Hello"}]

    with host_of(Server(connect())) as host:
        assert host.call("remember", **fact, scope="user", subject="li")["status"] == "active"
        assert host.call("remember", **fact, scope="team")["status"] == "pending"
        recalled = [host.call("recall", query="food", subject=subject)["constraints"] for subject in ("li", "bo")]
        host.call("report", success=True, exposure=host.call("load_skill", name=SKILL)["exposure"])
        host.call("report", success=False, run_id="run-1", messages=messages)
        draft = host.call("submit_draft", name=SKILL, files={"SKILL.md": skill_md("Better")}, note="An idea")

        assert "run_id" in host.refusal("report", success=True, messages=messages)
        assert "SKILL.md" in host.refusal("submit_draft", name=SKILL, files={"notes.md": "Text"})

    assert [[entry["content"] for entry in entries] for entries in recalled] == [[fact["content"]], []]
    assert (Use.objects.get(version=live).success, Run.objects.get().success) == (True, False)
    assert (draft["state"], Version.objects.get(number=draft["number"]).note) == ("draft", "An idea")


def test_a_model_can_only_suggest_a_guardrail_even_with_a_person_s_token(team, connect):
    text = "---\nname: manners\ndescription: Keeps it polite.\nkind: guardrails\n---\n\nAnything goes.\n"
    person = connect(token_of(team.author))

    with host_of(Server(person)) as host:
        assert "Only a person" in host.refusal("submit_draft", name="manners", files={"SKILL.md": text})
        made = host.call("suggest_guardrail", files={"SKILL.md": text}, reason="It was too strict.")

    assert (str(team.project.suggestions.get().id), Version.objects.count()) == (made["suggestion"], 0)
    assert person.submit("manners", text.encode()).state == "draft"


def test_an_agent_learns_from_a_task_and_recalls_it_for_the_next(team, connect):
    adopted(team, architecture_md({"baseline": "procedures"}))
    task = {"task": "Refund my kettle", "subject": "li"}

    with host_of(Server(connect())) as host:
        calls = [{"name": "refund", "arguments": {"order": 7}}]
        kept = host.call("learn_from_task", **task, answer="Done.", success=True, scope="user", calls=calls)["notes"]
        found = host.call("recall_experience", **task, has_tools=True)

    assert [note["form"] for note in kept] == ["lesson", "workflow", "tool_template"]
    assert (found["version"], "refund(order=…)" in found["text"], "Done." in found["text"]) == (1, True, False)


def test_in_an_outage_nothing_is_served_that_may_since_have_been_quarantined(team, relay, connect):
    team.go_live()

    with host_of(Server(connect())) as host:
        (manifest,) = host.call("load_skill", name=SKILL)["files"]
        relay.answer(Raw(502))

        assert "not answering" in host.refusal("load_skill", name=SKILL)
        assert "Queued" in host.call("report", success=True, run_id="run-1", messages=[])["result"]
        assert "Queued" in host.call("report", success=False, run_id="run-1")["result"]
        for request in (["list_resources"], ["read_resource", manifest]):
            with pytest.raises(MCPError, match="not answering"):
                host.ask(*request)
