"""Retiring a skill, and bringing it back."""

import pytest

from memoryhub.lib.errors import Conflict
from reviews import without_review
from reviews.queue import queue
from skills.gating.staleness import why_stale
from skills.models import Version
from skills.releases import canaries, publishing
from skills.serving import install_links
from tests.support.team import at_once, fresh

SKILL = "skills/support/"


def retire(team):
    return publishing.retire(team.skill, actor=team.reviewer, reason="The shop has closed.")


def test_a_retired_skill_is_served_nowhere_and_comes_back_as_it_was(team, candidate):
    team.publish(candidate)
    agent, reviewer = team.api(team.agent), team.api(team.reviewer)
    link = install_links.issue_link(team.admin.user, skills=["support"], site="", name="all", actor=team.admin).token

    def what_is_served():
        paths = ("resolve/", "resolve/?version=1", "resolve/?version=2", "versions/1/download/", "versions/2/download/")
        return (
            [agent.get(SKILL + path).status_code for path in paths],
            [(each["name"], each["version"]) for each in agent.get("harness/").json()["components"]],
            [each["digest"] for each in install_links.index(link)["skills"]],
        )

    before = what_is_served()
    assert before[:2] == ([200] * 5, [("support", 2)])
    assert team.api(team.author).post(f"{SKILL}retire/", {"reason": "Unused."}).status_code == 403
    assert reviewer.post(f"{SKILL}retire/").status_code == 400

    assert reviewer.post(f"{SKILL}retire/", {"reason": "Unused."}).json()["is_retired"]
    assert what_is_served() == ([404] * 5, [], [])

    assert reviewer.post(f"{SKILL}unretire/").json()["live"] == 2
    assert what_is_served() == before
    actions = [each["action"] for each in reviewer.get(f"{SKILL}timeline/").json()["results"]]
    assert actions[:4] == ["skill.unretire", "version.unretire", "skill.retire", "version.retire"]


def test_its_waiting_versions_leave_the_queue_and_return_with_their_approval(team, candidate):
    canaries.start(team.approve(candidate), actor=team.reviewer, percent=50)
    draft = team.better("third")

    retire(team)

    assert (queue(team.reviewer), fresh(candidate).state) == ([], "approved")
    for step in (
        lambda: team.better("fourth"),
        lambda: team.start(draft),
        lambda: publishing.publish(candidate, actor=team.reviewer),
        lambda: without_review.publish_in_emergency(draft, actor=team.admin, reason="Now."),
    ):
        with pytest.raises(Conflict, match="is retired"):
            step()
    publishing.bring_back(team.skill, actor=team.reviewer)
    assert (len(queue(team.reviewer)), why_stale(fresh(candidate))) == (2, "")


def test_a_version_that_was_quarantined_meanwhile_does_not_come_back(team, candidate):
    team.publish(candidate)
    retire(team)
    publishing.quarantine(candidate, actor=team.reviewer, reason="It misled people.")
    assert team.skill.live is None

    assert publishing.bring_back(team.skill, actor=team.reviewer).live.number == 1


def test_whatever_races_with_retiring_nothing_is_left_live(committing_team):
    team = committing_team
    team.go_live()
    approved, draft = team.approve(team.evaluate(team.better())), team.better("third")

    retired, *others = at_once(
        lambda: retire(team),
        lambda: publishing.publish(approved, actor=team.reviewer),
        lambda: without_review.publish_in_emergency(draft, actor=team.admin, reason="Now."),
        lambda: publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad."),
    )

    assert retired.is_retired
    assert all(isinstance(each, Version | Conflict) for each in others), others
    assert [Version.objects.filter(state=state).count() for state in ("published", "retired")] == [0, 1]
