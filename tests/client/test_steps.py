"""`mhub` takes a skill through the whole loop."""

import json
import zipfile
from types import SimpleNamespace

import pytest
from django.utils import timezone

from memoryhub.accounts.models import Scope
from memoryhub.client import client
from skills.models import Evaluation
from tests.client.conftest import token_of
from tests.support.team import SKILL, case, skill_md


@pytest.fixture
def run_as(mhub, monkeypatch):
    def run(actor, *arguments):
        monkeypatch.setenv("MEMORYHUB_TOKEN", token_of(actor, Scope.REVIEW))
        ran = mhub(*arguments)
        assert ran.code == 0, ran
        return json.loads(ran.out) if "--json" in arguments else ran.out.strip()

    return run


def test_from_canary_to_rollback_and_back(team, candidate, run_as, mhub):
    team.vote(candidate)
    reviewer, why = team.reviewer, ("--reason", "Because.")

    assert run_as(reviewer, "approve", SKILL, "v2") == "support v2 approved"
    assert run_as(reviewer, "canary", SKILL, 2, "--percent", 10) == "support v2 canary"
    assert run_as(reviewer, "canary", SKILL, 2).startswith("support v2 at 10%: collecting")
    assert "waive `canary`" in mhub("publish", SKILL, 2).err
    assert run_as(reviewer, "publish", SKILL, 2, "--waive", "canary", *why, "--json")["state"] == "published"
    assert run_as(reviewer, "rollback", SKILL, *why) == "support v1 published"
    assert run_as(reviewer, "reinstate", SKILL, 2, *why) == "support v2 published"
    assert run_as(team.author, "resubmit", SKILL, 1) == "support v3 draft"
    assert run_as(team.admin, "emergency", SKILL, 3, *why) == "support v3 published, unevaluated"
    assert run_as(team.author, "resubmit", SKILL, 2, "--json")["number"] == 4
    assert run_as(team.author, "withdraw", SKILL, 4) == "support v4 withdrawn"
    assert run_as(reviewer, "retire", SKILL, *why) == "support: retired"
    assert "retired support" in run_as(team.viewer, "notices").splitlines()[0]
    assert run_as(reviewer, "unretire", SKILL) == "support: v3 is live"
    assert run_as(reviewer, "rename", SKILL, "desk") == "desk: v3 is live, also answers to support"
    assert run_as(team.admin, "free-name", "desk", SKILL) == "desk: v3 is live"
    assert [each["state"] for each in run_as(reviewer, "versions", "desk", "--json")][:2] == ["withdrawn", "published"]


def test_what_was_live_is_listed_exported_and_rolled_back_to(team, candidate, run_as, tmp_path):
    before, archive = timezone.now().isoformat(), tmp_path / "harness.zip"
    team.vote(candidate)
    run_as(team.reviewer, "approve", SKILL, 2)
    run_as(team.reviewer, "publish", SKILL, 2)

    assert run_as(team.reviewer, "was-live", before, "--export", archive) == "support v1"
    assert zipfile.Path(archive, "support/SKILL.md").exists()
    assert run_as(team.reviewer, "was-live", before, "--roll-back", "--reason", "Suspect.") == "support: v1 is live"


def test_cases_a_dry_run_and_a_deletion(team, run_as, tmp_path, monkeypatch):
    work = SimpleNamespace(sleep=lambda _: team.work(Evaluation.objects.first()), monotonic=lambda: 0)
    monkeypatch.setattr(client, "time", work)
    team.draft("Knows t1")
    (file := tmp_path / "cases.jsonl").write_text(json.dumps(case("t1", "train")))

    assert "nothing was stored" in run_as(team.author, "cases", SKILL, file, "--preview")
    assert run_as(team.author, "cases", SKILL, file, "--role", "train").startswith("1 created")
    assert run_as(team.author, "cases", SKILL) == "train    t1  Please tell me all about t1"
    assert "  win        t1" in run_as(team.author, "trial", SKILL, "--endpoint", "scripted")

    assert run_as(team.admin, "delete", "skill", SKILL) == "Would delete: skills 1, versions 1, cases 1, evaluations 1"
    assert run_as(team.admin, "delete", "skill", SKILL, "--yes", "--json")["deleted"]["versions"] == 1
    assert not team.project.skills.exists()


def test_a_folder_follows_its_skill_s_rename(team, live, run_as, tmp_path):
    (tmp_path / SKILL).mkdir()
    (tmp_path / SKILL / "SKILL.md").write_text(skill_md("Knows p0 s0"))
    run_as(team.reviewer, "rename", SKILL, "desk")

    assert run_as(team.author, "status", tmp_path, "--json") == {"desk": "same as live (v1)"}
    assert run_as(team.author, "push", tmp_path) == "desk v1 unchanged (published)"
    assert run_as(team.author, "pull", "desk", tmp_path, "--json")["folder"] == str(tmp_path / SKILL)


def test_an_evaluation_on_another_endpoint_is_never_passed_off_as_the_one_asked_for(team, candidate, mhub):
    refused = mhub("evaluate", SKILL, "--endpoint", "built-in")

    assert (refused.code, refused.out) == (2, "")
    assert "was evaluated on “scripted”, not on “built-in”" in refused.err
    assert json.loads(mhub("evaluate", SKILL, "--json").out)["endpoint"] == "scripted"


def test_runs_are_attached_detached_and_exported(team, live, run_as, tmp_path):
    def runs(*ids):
        messages = [{"role": "user", "content": "Hello"}]
        (tmp_path / "in.jsonl").write_text("\n".join(json.dumps({"id": each, "messages": messages}) for each in ids))
        return tmp_path / "in.jsonl"

    run_as(team.author, "report", runs("a"), "--skill", SKILL, "--version", 1)
    run_as(team.author, "report", runs("b", "c"))

    said, undo = run_as(team.author, "attach", SKILL, "--where", "has_skill=false").splitlines()
    assert (said, run_as(team.author, *undo.split()[4:])) == ("2 attached, 0 unchanged", "2 detached")
    run_as(team.reviewer, "export", out := tmp_path / "out.jsonl", "--where", f"skill={SKILL}")
    assert json.loads(out.read_text())["id"] == "a"


def test_a_clash_of_names_is_previewed_and_renamed(team, live, run_as, tmp_path):
    (folder := tmp_path / "acme" / SKILL).mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {SKILL}\ndescription: Props up shelves.\n---\nUse a bracket.\n")

    way_out = run_as(team.author, "import", tmp_path, "--preview").partition("For example: ")[2]

    assert run_as(team.author, "import", tmp_path, *way_out.split()).endswith("acme-support v1 (draft)")
