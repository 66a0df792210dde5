import json
import os
import re
import zipfile

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection, transaction
from django.db.migrations.recorder import MigrationRecorder

from memoryhub.accounts import tokens
from memoryhub.accounts.models import User
from memoryhub.audit import checkpoints, withdrawals
from memoryhub.audit.models import Entry
from memoryhub.llm import endpoints
from memoryhub.memory.models import Memory
from memoryhub.privacy import erasing
from memoryhub.privacy.subject_data import Request
from memoryhub.runs.formats.reported import parse_run
from skills.production import intake
from skills.releases import publishing
from tests.memory.writes import write
from tests.support.database import empty_database, whole_database
from tests.support.routes import furnish

pytestmark = pytest.mark.long


@pytest.fixture
def home(tmp_path, monkeypatch, settings):
    """A data folder whose own key is the one in use."""
    monkeypatch.setenv("MEMORYHUB_HOME", str(tmp_path))
    (tmp_path / "secret_key").write_text(settings.SECRET_KEY)
    settings.SECRET_KEY = settings.SECRET_KEY
    return tmp_path


def back_up(home, *options):
    call_command("backup", home / "backup.zip", *options)
    return home / "backup.zip"


def lose_everything(home):
    connection.check_constraints()
    empty_database()
    settings.SECRET_KEY = "that of a new data folder"
    (home / "secret_key").write_text(settings.SECRET_KEY)


def rewritten(backup, change):
    with zipfile.ZipFile(backup) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members["manifest.json"] = json.loads(members["manifest.json"])
    change(members)
    with zipfile.ZipFile(path := backup.with_name("changed.zip"), "w") as new:
        for name, content in (members | {"manifest.json": json.dumps(members["manifest.json"])}).items():
            new.writestr(name, content)
    return path


def test_a_restore_gives_back_every_row_the_chain_and_the_key(team, candidate, home):
    furnish(team, team.admin)
    checkpoints.sign_head()
    api, before, key = team.api(team.agent), sorted(whole_database()), settings.SECRET_KEY
    backup = back_up(home)
    assert backup.stat().st_mode & 0o077 == 0
    with pytest.raises(CommandError, match="has users already"):
        call_command("restore", backup)
    lose_everything(home)

    call_command("restore", backup)

    assert sorted(whole_database()) == before
    assert (home / "secret_key").read_text().strip() == key
    assert checkpoints.verify().signed_up_to
    assert api.post("memories/recall/", {"subject": "顾客-1", "query": "Oslo"}).json()["memories"]
    team.draft("New rows find free ids")
    with pytest.raises(DatabaseError), transaction.atomic():
        Entry.objects.update(action="")


def test_a_restore_replays_later_erasures(team, home):
    run = {"id": "late", "subject": "customer-70413", "messages": [{"role": "user", "content": "Hi"}]}
    write(team, "Is allergic to walnuts", subject="customer-70413")
    write(team, "Lives in Oslo", subject="customer-2")
    intake.take_runs(
        [parse_run({"id": "anon", "messages": [{"role": "user", "content": "I am Zebulon Quist"}]})], actor=team.agent
    )
    backup = back_up(home)
    intake.take_runs([parse_run(run)], actor=team.agent)
    erasing.erase(Request(subject="customer-70413", search=["Zebulon Quist"]), actor=team.admin, reason="They asked.")
    erasing.list_erasures()
    checkpoints.sign_head()
    assert not any(word in erasing.path().read_text() for word in ("70413", "Zebulon"))
    lose_everything(home)

    call_command("restore", backup)
    call_command("replay_ledger", erasing.path().parent)

    assert not any(word in row for row in whole_database() for word in ("walnuts", "Zebulon", "customer-70413"))
    assert (Memory.objects.get().content, team.project.erasures.count()) == ("Lives in Oslo", 1)
    assert intake.take_runs([parse_run(run)], actor=team.agent).erased == 1
    assert checkpoints.verify().holds
    assert len(list(checkpoints.path().parent.glob("checkpoints-before-*"))) == 1


def test_a_restore_into_a_new_folder_replays_the_old_folder_s_withdrawals(team, candidate, home, settings, capsys):
    team.publish(candidate)
    api, backup = team.api(team.agent), back_up(home)
    publishing.roll_back(team.skill, actor=team.reviewer, reason="Worse.")
    withdrawals.list_withdrawals()
    lose_everything(home)
    old, settings.LEDGER = settings.LEDGER, str(home / "new ledger")

    call_command("restore", backup, "--ledger", old)

    assert "version.quarantine" in (home / "new ledger/withdrawals.jsonl").read_text()
    assert "Other changes replayed: 2." in capsys.readouterr().out
    assert api.get("skills/support/resolve/").json()["version"] == 1
    assert checkpoints.verify().holds


def test_a_backup_from_before_a_migration_is_brought_forward(team, home):
    def without_sessions(members):
        manifest = members["manifest.json"]
        manifest["migrations"].remove("sessions.0001_initial")
        del manifest["columns"]["django_session"]

    backup = rewritten(back_up(home), without_sessions)
    lose_everything(home)

    call_command("restore", backup)

    assert MigrationRecorder.Migration.objects.latest("id").app == "sessions"
    assert team.web(team.admin).get("/p/default/").status_code == 200


def test_a_backup_that_cannot_be_restored_changes_nothing(team, home):
    keyless = back_up(home, "--without-key").rename(home / "keyless.zip")
    backup = back_up(home)
    (cut := home / "cut.zip").write_bytes(backup.read_bytes()[:-100])
    lose_everything(home)

    def changed(change):
        return lambda: rewritten(backup, change)

    for make, why in [
        (lambda: keyless, "another secret key"),
        (lambda: cut, "is damaged"),
        (lambda: home / "missing.zip", "Cannot read"),
        (changed(lambda members: members.update({"tables/llm_endpoint.tsv": b""})), "has 0 rows of"),
        (changed(lambda members: members.update({"tables/skills_skill.tsv": b"x\n"})), "is damaged"),
        (changed(lambda members: members["manifest.json"].update(format=2)), "later release"),
        (changed(lambda members: members["manifest.json"]["migrations"].append("skills.0999")), "skills.0999"),
    ]:
        with pytest.raises(CommandError, match=why):
            call_command("restore", make())
        assert (User.objects.count(), (home / "secret_key").read_text()) == (0, "that of a new data folder")


def test_someone_else_s_table_in_the_database_is_neither_copied_nor_emptied(team, home):
    cursor = connection.cursor()
    cursor.execute("CREATE TABLE audit_of_the_shop AS SELECT 'kept' AS word")
    with zipfile.ZipFile(backup := back_up(home)) as archive:
        copied = json.loads(archive.read("manifest.json"))["rows"]
    cursor.execute("UPDATE audit_of_the_shop SET word = 'changed since'")
    lose_everything(home)

    call_command("restore", backup)

    assert cursor.execute("SELECT word FROM audit_of_the_shop").fetchall() == [("changed since",)]
    left_out = {"audit_of_the_shop", "django_migrations", "trajectories_importpart"}
    assert set(connection.introspection.table_names()) - set(copied) == left_out


def test_a_backup_replaces_only_a_file_and_leaves_no_table_out(db, home):
    os.mkfifo(home / "pipe")
    for target, why in [(home / "pipe", "Name a file"), (home / "secret_key" / "backup.zip", "Cannot write")]:
        with pytest.raises(CommandError, match=why):
            call_command("backup", target)

    MigrationRecorder(connection).record_applied("skills", "0999_later")
    with pytest.raises(CommandError, match="later release"):
        back_up(home)


def test_a_restore_names_the_tokens_and_keys_that_no_longer_work(
    team, home, django_capture_on_commit_callbacks, capsys
):
    def issue(name):
        return tokens.issue_token(team.agent.user, name=name, scope="write", actor=team.admin)

    with django_capture_on_commit_callbacks(execute=True):
        (leaked, _), _ = issue("leaked"), issue("untouched")
        backup = back_up(home)
        (_, secret), (brief, _) = issue("newer"), issue("brief")
        tokens.revoke_token(leaked, actor=team.admin)
        tokens.revoke_token(brief, actor=team.admin)
        endpoints.save_endpoint({"api_key": "rotated"}, actor=team.admin, endpoint=team.endpoint)
    lose_everything(home)

    call_command("restore", backup)

    newer, key, revoked = (line for line in capsys.readouterr().out.splitlines() if line.startswith("- "))
    assert f"{secret[:8]}… of default-agent (“newer”) in default: it was made after the backup" in newer
    assert "API key of the endpoint “scripted”" in key
    assert "(“leaked”) in default: it has been taken away" in revoked
    assert not {secret, "rotated"} & set(re.findall(r"[\w-]+", (home / "ledger/credentials.jsonl").read_text()))
