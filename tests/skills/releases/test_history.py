"""The harness of a past moment or a run: shown, compared, exported, and served again."""

import io
import json
import zipfile
from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.audit.models import Entry
from memoryhub.lib.errors import Conflict, Forbidden
from memoryhub.runs.models import Run
from skills.releases import canaries, history, publishing
from skills.serving import resolving
from tests.support.releases import NAMES, bind, drafts, go_live, served, ship, states


def numbers(reply):
    return {each["skill"]: each["version"] for each in reply.data["results"]}


def test_two_moments_are_compared_and_one_is_exported(team, pair):
    before, api = timezone.now(), team.api(team.viewer)
    members = bind(
        team, [team.draft("Knows s-ask s-answer", name="ask", **{"evals/a.txt": "x"})], remove=[pair[1].skill]
    )
    team.release(members[0])

    assert api.get("audit/live/changes/", {"at": before}).data["results"] == [
        {"skill": "answer", "old": 1, "new": None},
        {"skill": "ask", "old": 1, "new": 2},
    ]
    with zipfile.ZipFile(io.BytesIO(api.get("audit/live/export/", {"at": timezone.now()}).content)) as archive:
        assert archive.namelist() == ["ask/SKILL.md", "harness.json"]
        assert archive.read("ask/SKILL.md") == members[0].bundle().files["SKILL.md"]
        assert json.loads(archive.read("harness.json"))["components"][0]["digest"] == members[0].digest
    assert api.get("audit/live/").status_code == 400


def test_no_moment_holds_half_of_a_release(team, pair):
    ship(team, *NAMES)
    moments = [
        at + timedelta(microseconds=step) for at in Entry.objects.values_list("at", flat=True)[:6] for step in (-1, 0)
    ]

    seen = {tuple(each.version.number for each in history.live_at(at, actor=team.viewer)) for at in moments}

    assert seen == {(1, 1), (2, 2)}


def test_a_run_in_a_canary_was_served_all_of_its_release(team, pair):
    go_live(team, "other")
    canaries.start(team.approve(team.evaluate(bind(team, drafts(team, *NAMES))[0])), actor=team.reviewer, percent=50)
    given = (resolving.resolve("ask", actor=team.agent, subject=str(number)) for number in range(99))
    run = {
        "id": "r",
        "messages": [{"role": "user", "content": "Hi"}],
        "exposure": next(each.exposure for each in given if each.version == 2),
    }
    team.api(team.agent).post("trajectories/", {"trajectories": [run]}, format="json")

    reply = team.api(team.reviewer).get("audit/live/", {"run": Run.objects.get().id})

    assert numbers(reply) == {"answer": 2, "ask": 2, "other": 1}
    assert [each["is_reported"] for each in reply.data["results"]] == [False, True, False]
    assert (
        "Named by the run" in team.web(team.reviewer).get("/p/default/audit/live/", {"run": Run.objects.get().id}).text
    )


def test_the_whole_harness_goes_back_in_one_audited_step(team, pair):
    retired, _ = go_live(team, "retired", "same")
    then = timezone.now()
    members = ship(team, *NAMES)
    later = team.release(drafts(team, "ask", mark="later")[0])
    (added,) = go_live(team, "added")
    publishing.retire(retired.skill, actor=team.reviewer, reason="Old.")
    canary = canaries.start(team.approve(team.evaluate(drafts(team, "same")[0])), actor=team.reviewer, percent=50)
    with pytest.raises(Forbidden):
        history.roll_back_to(then, actor=team.author, reason="Bad day.")
    web, address = team.web(team.reviewer), f"/p/default/audit/live/rollback/?at={then:%Y-%m-%dT%H:%M:%S.%f}"
    assert all(name in web.get(address).text for name in ("added", "retired", "answer"))

    web.post(address, {"reason": "Bad day."})

    assert served(team.agent) == {"ask": 1, "answer": 1, "retired": 1, "same": 1}
    assert states(*members, later, added, canary) == [*["quarantined"] * 4, "approved"]
    step = Entry.objects.get(action="harness.rollback")
    assert (step.note.reason, Entry.objects.filter(at=step.at, action="version.restore").count()) == ("Bad day.", 2)


def test_going_back_to_when_a_skill_was_removed_leaves_its_earlier_release_alone(team, pair):
    ship(team, *NAMES)
    team.release(bind(team, [team.draft("Knows s-answer", name="heir")], remove=[pair[1].skill])[0])
    then = timezone.now()
    team.release(drafts(team, "answer", mark="again")[0])

    history.roll_back_to(then, actor=team.reviewer, reason="Bad day.")

    assert served(team.agent) == {"ask": 2, "heir": 1}


def test_it_never_goes_back_to_a_quarantined_version(team, pair):
    members = ship(team, *NAMES)
    then, api = timezone.now(), team.api(team.reviewer)
    assert api.post("harness/rollback/", {"at": then, "reason": "Why not."}).status_code == 409
    publishing.quarantine(members[0], actor=team.reviewer, reason="Bad.")

    with pytest.raises(Conflict, match="answer v2 was live then, and has been quarantined"):
        history.roll_back_to(then, actor=team.reviewer, reason="Again.")
    with pytest.raises(Conflict, match="Nothing was live"):
        history.roll_back_to(then - timedelta(days=9), actor=team.reviewer, reason="A slip.")


def test_a_skill_that_came_and_went_since_stays_away_for_good(team, pair):
    before = timezone.now()
    (passing,) = go_live(team, "passing")
    members = bind(team, [team.draft("Knows s-ask s-passing", name="ask")], remove=[passing.skill])
    team.release(members[0])

    history.roll_back_to(before, actor=team.reviewer, reason="Back.")

    assert (served(team.agent), states(passing)) == ({"ask": 1, "answer": 1}, ["quarantined"])
