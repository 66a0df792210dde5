import json
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from memoryhub.audit.models import Entry
from memoryhub.notices.models import Notice
from memoryhub.runs import rules
from memoryhub.runs.formats.reported import parse_run
from memoryhub.web.pages import link
from skills.models import Attachment, Observation, Use
from skills.production import attaching, imports, intake, outcomes
from skills.releases import canaries, publishing
from skills.versions import renaming
from tests.support.team import SKILL


def raw(run_id, **fields):
    messages = [{"role": "user", "content": f"Help with {run_id}"}, {"role": "assistant", "content": "No."}]
    return {"id": run_id, "messages": messages, "success": False, **fields}


def log(*runs):
    return SimpleUploadedFile("runs.jsonl", "\n".join(map(json.dumps, runs)).encode())


def take(team, *runs, **options):
    return intake.take_runs(map(parse_run, runs), actor=team.author, from_file=True, **options)


def attached():
    return dict(Attachment.objects.values_list("run__external_id", "use__version__number"))


def now():
    return timezone.now().isoformat()


def test_each_run_goes_to_the_version_that_was_live_at_its_time(team, live):
    first = raw("first", started_at=now())
    second_version = team.release(team.better())
    second = raw("second", started_at=now())
    publishing.roll_back(team.skill, actor=team.reviewer, reason="Worse.")
    again = raw("again", started_at=now())
    publishing.quarantine(live, actor=team.reviewer, reason="Also bad.")
    runs = [
        first,
        second,
        again,
        raw("after", started_at=now()),
        raw("before", started_at="2020-01-01"),
        raw("undated"),
    ]

    done = take(team, *runs, skill=team.skill).attachment

    assert (done.attached, done.without_version) == (6, 3)
    assert attached() == {"first": 1, "second": 2, "again": 1, "after": None, "before": None, "undated": None}
    assert second_version.uses.get().success is False


def test_an_undated_log_is_not_blamed_on_the_live_version_unless_that_is_named(team, live):
    author = team.api(team.author)
    reply = author.post("trajectories/", {"file": log(raw("a")), "skill": SKILL}, format="multipart").json()
    assert (reply["attachment"]["attached"], attached()) == (1, {"a": None})

    reply = author.post(f"trajectories/?skill={SKILL}&version=1", {"file": log(raw("a"))}, format="multipart").json()
    assert (reply["duplicates"], attached()) == (1, {"a": 1})
    assert author.post("trajectories/", {"trajectories": [raw("b")], "skill": SKILL}).status_code == 201
    assert attached() == {"a": 1, "b": 1}
    assert "attachment" not in author.post("trajectories/", {"trajectories": [raw("c")]}).json()


@pytest.mark.parametrize(
    ("target", "status"),
    [({"skill": "other"}, 404), ({"skill": SKILL, "version": 2}, 400), ({"version": 1}, 400)],
)
def test_a_wrong_target_stores_nothing(team, live, target, status):
    team.better()
    assert team.api(team.agent).post("trajectories/", {"trajectories": [raw("a")], **target}).status_code == status
    assert not team.project.runs.exists()


def test_a_skill_that_was_never_live_takes_runs(team):
    team.draft("New")
    take(team, raw("a", started_at=now()), skill=team.skill)
    take(team, raw("b"))

    def found(**filters):
        return [run["external_id"] for run in team.api(team.author).get("trajectories/", filters).json()["results"]]

    assert attached() == {"a": None}
    assert (found(skill=SKILL), found(has_skill="true"), found(has_skill="false")) == (["a"], ["a"], ["b"])


def test_no_canary_counts_attached_runs_and_old_incidents_alert_nobody(team, candidate):
    canaries.start(team.approve(candidate), actor=team.reviewer, percent=50)
    notices = Notice.objects.count()
    runs = [raw(f"r{n}", subject=f"u{n}", started_at=now(), safety_incident=True) for n in range(5)]

    take(team, *runs, skill=team.skill)
    outcomes.mark(team.project.runs.first(), True, actor=team.reviewer)

    assert sorted(Use.objects.values_list("version__number", "success")) == [(1, False)] * 4 + [(1, True)]
    assert (Observation.objects.count(), Notice.objects.count()) == (0, notices)


def test_one_wrong_step_is_undone_by_its_batch_and_what_runs_reported_stays(team, live):
    own = raw("own")
    own["messages"][0]["skills"] = [{"name": SKILL, "version": 1}]
    take(team, raw("right"), skill=team.skill, version=1)
    take(team, own, raw("wrong"), raw("fine", success=True))
    author = team.api(team.author)

    done = author.post("trajectories/attach/?outcome=failure", {"skill": SKILL, "version": 1}).json()
    assert (done["attached"], done["unchanged"], attached()) == (1, 2, {"right": 1, "wrong": 1})
    assert author.post(f"trajectories/detach/?batch={done['batch']}", {"skill": SKILL}).json() == {"detached": 1}
    assert attached() == {"right": 1}
    assert author.post("trajectories/detach/", {"skill": SKILL, "all": True}).json() == {"detached": 1}
    assert Use.objects.get().run.external_id == "own"
    actions = Entry.objects.filter(object_id=team.skill.id, action__startswith="trajectories.").order_by("sequence")
    assert [entry.action.split(".")[1] for entry in actions] == ["attach", "attach", "detach", "detach"]


@pytest.mark.parametrize("query", ["", "?q=", "?outcom=failure", "?outcome=bad"])
def test_a_missing_or_misspelt_filter_attaches_nothing(team, live, query):
    take(team, raw("a"))
    address, author = f"trajectories/attach/{query}", team.api(team.author)
    assert author.post(address, {"skill": SKILL}).status_code == 400
    assert not attached()

    chosen = {"skill": SKILL, "trajectories": [team.project.runs.get().id]}
    assert team.api(team.agent).post("trajectories/attach/", chosen).status_code == 403
    assert author.post("trajectories/attach/", chosen).json()["attached"] == 1


def test_a_run_that_expired_and_came_again_counts_once(team, live):
    run = raw("a", started_at=(timezone.now() + timedelta(seconds=1)).isoformat())
    take(team, run, skill=team.skill)
    team.project.runs.all().delete()
    take(team, run, skill=team.skill)

    assert Use.objects.get().run == team.project.runs.get()
    assert attaching.detach(team.project.runs.all(), team.skill, actor=team.author) == 1
    assert not Use.objects.exists()


def test_pages_attach_at_upload_by_ticks_and_by_filter_and_detach(team, live):
    rules.change_rules({"held_aside_percent": 0}, actor=team.admin)
    web, attach = team.web(team.author), link(team.project, "attach-runs")
    report = web.post(link(team.project, "upload-runs"), {"uploads": log(raw("a")), "skill": SKILL}).url
    imports.work_on(imports.own_imports(team.author).get().id)
    assert f"1 run attached to {SKILL}. 1 of them to no version" in web.get(report).text
    assert f"?batch={Attachment.objects.get().batch}" in web.get(report).text
    take(team, raw("b"), raw("c", success=True), raw("d"))

    web.post(f"{attach}?ticked=1&runs={team.project.runs.get(external_id='b').id}", {"skill": SKILL})
    assert web.post(f"{attach}?ticked=1", {"skill": SKILL}).status_code == 400
    assert web.post(f"{attach}?score=nonsense", {"skill": SKILL}).status_code == 400
    listed = web.post(f"{attach}?outcome=success", {"skill": SKILL, "version": 1}).url
    assert attached() == {"a": None, "b": None, "c": 1}

    web.post(link(team.project, "detach-runs") + "?" + listed.partition("?")[2], {"skill": SKILL})
    assert attached() == {"a": None, "b": None}


def test_a_renamed_skill_keeps_the_runs_that_name_it_or_were_attached(team, live):
    naming = raw("naming")
    naming["messages"][0]["skills"] = [SKILL]
    take(team, naming, raw("earlier", attached_to=SKILL))
    renaming.rename(team.skill, name="helpdesk", actor=team.reviewer)
    take(team, raw("later", attached_to=SKILL))

    for name in (SKILL, "helpdesk"):
        runs = team.project.runs.filter(attaching.runs_of_skill(team.project, name))
        assert [attaching.skills_of(run) for run in runs] == [["helpdesk"]] * 3
