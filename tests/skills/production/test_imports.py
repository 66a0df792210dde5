"""Files of runs that are uploaded in the browser, and stored by a worker."""

import gzip
import json
import uuid
import zipfile
from datetime import timedelta

import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from memoryhub.accounts.models import Membership
from memoryhub.lib import limits
from memoryhub.lib.errors import OUR_FAULT
from memoryhub.ops.backup import archive
from memoryhub.privacy import erasing
from memoryhub.privacy.subject_data import Request
from memoryhub.runs import spooling, storing
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.models import Import, ImportPart
from memoryhub.web.pages import link
from skills.production import imports, intake, tasks

EMAIL = "mia@example.com"


def log(*ids, **fields):
    runs = ({"id": each, "messages": [{"role": "user", "content": f"我是 {EMAIL}"}], **fields} for each in ids)
    return "\n".join(json.dumps(run, ensure_ascii=False) for run in runs).encode()


def start(team, *contents):
    return imports.start([SimpleUploadedFile("runs", content) for content in contents], actor=team.author)


def finish(job):
    tasks.import_runs(str(job.id))
    job.refresh_from_db()
    return job


def page(team, job, by=None, **headers):
    return team.web(by or team.author).get(link(team.project, "import-of-runs", job.id), headers=headers)


def test_an_upload_waits_for_a_worker_and_its_page_then_says_what_was_stored(team):
    web, runs = team.web(team.author), link(team.project, "runs")
    files = [SimpleUploadedFile("a", log("a", "b", colour="red")), SimpleUploadedFile("b", gzip.compress(log("b")))]

    waiting = web.post(link(team.project, "upload-runs"), {"uploads": files}, follow=True)
    assert "Waiting for a worker." in waiting.text
    assert "is being imported" in web.get(runs).text
    assert not team.project.runs.exists()

    job = finish(Import.objects.get())
    assert "2 new, 0 extended, 1 seen before. Not kept, or not understood: colour." in page(team, job).text
    assert page(team, job, HX_Request="true").headers["HX-Refresh"] == "true"
    assert "Your last upload" not in web.get(runs).text
    assert [run.opening for run in team.project.runs.all()] == ["我是 [email]"] * 2
    assert not ImportPart.objects.exists()
    assert page(team, job, by=team.admin).status_code == 404


def test_a_file_of_many_parts_comes_back_whole(team):
    job = start(team, log("a") + b"\n" * limits.MIB + log("b"))

    assert job.parts.count() == 2
    assert finish(job).counts["created"] == 2


def test_progress_is_told_after_each_batch_and_shown(team, monkeypatch):
    monkeypatch.setattr(spooling, "RUNS_AT_ONCE", 2)
    told, job = [], start(team, log("a"))

    intake.take_runs(read_runs(log(*"abc")), actor=team.author, progress=lambda *counts: told.append(counts))
    Import.objects.update(stored=2, total=3)

    assert told == [(0, 3), (2, 3), (3, 3)]
    assert "2 of 3 runs" in page(team, job, HX_Request="true").text


def test_a_bad_file_gets_the_error_that_the_api_gives_and_nothing_is_stored(team):
    bad = log("b") + b"\n{oops"
    said = team.api(team.author).post("trajectories/", {"file": SimpleUploadedFile("b", bad)}, format="multipart")

    job = finish(start(team, log("a"), bad))

    assert job.problem == f"File 2: {said.json()['error']['message']}"
    assert "File 2: Line 2, column 2 is not valid JSON" in page(team, job).text
    assert "could not be imported" in team.web(team.author).get(link(team.project, "runs")).text
    assert not team.project.runs.exists()
    assert not ImportPart.objects.exists()


def test_an_error_of_our_own_ends_it(team, monkeypatch):
    monkeypatch.setattr(storing, "save", lambda rows: 1 / 0)

    assert finish(start(team, log("a"))).problem == OUR_FAULT
    assert not ImportPart.objects.exists()


def test_it_is_refused_if_its_owner_has_lost_the_right_meanwhile(team):
    job = start(team, log("a"))
    Membership.objects.filter(user=team.author.user).update(role="viewer")

    assert "may not send runs" in finish(job).problem


def test_a_waiting_file_is_encrypted_and_in_no_backup(team, tmp_path):
    stored = start(team, log("a")).parts.get().encrypted

    archive.write(tmp_path / "backup.zip", settings.SECRET_KEY, with_key=True)

    assert EMAIL not in stored
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert not any(stored.encode() in backup.read(name) for name in backup.namelist())


def test_an_erasure_drops_the_files_that_wait_and_the_names_that_reports_quote(team):
    done, waiting = finish(start(team, log("a", Mia=1))), start(team, log("b", task="Mia's order"))
    assert done.ignored == ["mia"]

    erasing.erase(Request(subject="mia"), actor=team.admin, reason="They asked.")

    assert not ImportPart.objects.exists()
    assert (finish(waiting).problem, finish(done).ignored) == (imports.FILES_GONE, [])
    assert not team.project.runs.filter(external_id="b").exists()


def test_a_worker_that_lost_its_lease_stores_nothing_and_a_doubled_message_does_no_harm(team, monkeypatch):
    job, save = start(team, log("a")), storing.save
    with monkeypatch.context() as patch:
        patch.setattr(storing, "save", lambda rows: save(rows) or Import.objects.update(leased_by=uuid.uuid4()))
        assert finish(job).finished_at is None
    assert not team.project.runs.exists()

    assert imports.sweep() == [job.id]
    assert finish(finish(job)).counts["created"] == 1
    assert imports.sweep() == []


def test_files_that_keep_killing_their_worker_are_given_up(team):
    job = start(team, log("a"))
    Import.objects.update(tries=imports.MOST_TRIES)

    assert "Upload them in parts" in finish(job).problem
    assert not ImportPart.objects.exists()


@pytest.mark.parametrize(("hours", "left"), [(23, 1), (25, 0)])
def test_a_report_is_kept_for_a_day(team, hours, left):
    finish(start(team, log("a")))
    Import.objects.update(finished_at=timezone.now() - timedelta(hours=hours))

    tasks.sweep_imports()

    assert Import.objects.count() == left
