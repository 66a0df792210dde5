import io
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from examples import support_agent
from memoryhub.runs.models import Run
from tests.client.conftest import token_of
from tests.skills.components import adopted, component_md
from tests.support.model import Raw
from tests.support.team import SKILL

pytestmark = pytest.mark.stack


@pytest.fixture
def ask(committing_team, live_server, model, monkeypatch):
    """Run the example, and type a verdict."""
    committing_team.go_live()
    model.script = lambda call: "45 days."
    monkeypatch.setenv("MEMORYHUB_URL", live_server.url)
    monkeypatch.setenv("MEMORYHUB_TOKEN", token_of(committing_team.agent))
    monkeypatch.delenv("MEMORYHUB_PROJECT", raising=False)

    def run(typed="", skill=SKILL):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        support_agent.main(["How long?", "--skill", skill, "--customer", "ada", "--base-url", model.url])

    return run


def test_it_answers_with_the_live_skill_and_reports_the_run_and_any_outcome(ask, committing_team, model, capsys):
    for typed in ("y\n", "No\n", ""):
        ask(typed)

    live = committing_team.skill.live
    assert "45 days." in capsys.readouterr().out
    assert model.calls[-1].system == live.instructions
    runs = Run.objects.order_by("started_at")
    assert [run.success for run in runs] == [True, False, None]
    assert {(run.subject, run.input_tokens, run.uses.get().version) for run in runs} == {("ada", 10, live)}


def test_it_waits_for_a_model_that_is_still_loading(ask, model, monkeypatch, capsys):
    replies = iter([Raw(503), Raw(429), "45 days."])
    model.script = lambda call: next(replies)
    monkeypatch.setattr(support_agent, "RETRY_SECONDS", 0)

    ask()

    assert "45 days." in capsys.readouterr().out


def test_it_says_which_side_failed_and_reports_nothing(ask, model):
    with pytest.raises(SystemExit, match="No version of “absent”"):
        ask(skill="absent")
    model.script = lambda call: Raw(401)
    with pytest.raises(SystemExit, match=f"The model at {model.url} did not answer"):
        ask()

    assert not Run.objects.exists()


@pytest.mark.skipif(not shutil.which("node"), reason="It needs Node.")
def test_the_node_agent_follows_the_harness_and_reports_the_run(ask, committing_team, model):
    voice = "kind: system_prompt\nvariables:\n  customer:\n  tone: warm"
    adopted(committing_team, component_md("voice", voice, "Be {{tone}} to {{ customer }}. {{constructor}}"))
    adopted(committing_team, component_md("model", "kind: model\nconfig:\n  model: large\n  top_p: 0.5"))

    def node(*options):
        command = [
            "node",
            Path(support_agent.__file__).with_name("node_agent.mjs"),
            "How long?",
            "--base-url",
            model.url,
        ]
        return subprocess.run([*command, *options], capture_output=True, text=True, timeout=60)

    done = node("--skill", SKILL, "--customer", "$& {{tone}}", "--helped", "no")

    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "45 days."), done.stderr
    call = model.calls[-1]
    assert call.system == "Knows p0 s0\n\nBe warm to $& {{tone}}. {{constructor}}"
    assert (call.body["model"], call.body["top_p"]) == ("large", 0.5)
    run = Run.objects.get()
    assert (run.success, {use.version.skill.name for use in run.uses.all()}) == (False, {SKILL, "voice", "model"})
    refused = node("--skill", "absent")
    assert (refused.returncode, refused.stderr) == (1, "No version of absent is being served.\n")


def test_the_demo_finds_it_in_the_wheel(tmp_path):
    [wheel] = WheelBuilder(str(Path(__file__).parents[1])).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    program = "import django; django.setup(); from memoryhub.ops.demo import traffic as t; print(t.Reply.__module__)"
    environment = {"DJANGO_SETTINGS_MODULE": "memoryhub.settings", "MEMORYHUB_SECRET_KEY": "test"}

    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert ran.stdout == "memoryhub.examples.support_agent\n", ran.stderr
