"""Returning a version to its author, who answers with a new draft."""

import pytest

from memoryhub.accounts.models import Role
from memoryhub.bundles.bundle import Bundle
from memoryhub.lib.errors import Conflict, Forbidden, Invalid
from memoryhub.llm import endpoints
from memoryhub.notices import inbox
from reviews import comments, decisions, pushing, results, without_review
from reviews.blinding import Reader
from reviews.queue import queue
from skills.evaluations import starting
from tests.support.team import fresh, skill_md
from tests.support.team import results as gates_of

V2 = "skills/support/versions/2/"
WHY = "It won by being the wordier one."


def returned(team, version):
    return decisions.request_changes(team.vote(version), actor=team.reviewer, reason=WHY)


def steps(actor):
    return [(item.version.number, item.step) for item in queue(actor)]


def test_its_author_is_told_reads_the_comments_and_answers_with_a_draft(team, candidate):
    other, web = team.add("other", Role.AUTHOR), team.web(team.author)
    comments.add_comment(team.vote(candidate), "Cut this line.", actor=team.reviewer, path="SKILL.md", line=6)

    assert team.api(team.reviewer).post(f"{V2}request-changes/", {"reason": WHY}).json()["state"] == "returned"

    told = [[each.text for each in inbox.notices(who).filter(kind="changes_requested")] for who in (team.author, other)]
    assert told == [["default-reviewer requested changes to support v2."], []]
    assert [steps(who) for who in (team.author, other, team.reviewer)] == [[(2, "revise")], *[[(2, "wait")]] * 2]
    page = web.get(f"/p/default/{V2}").text
    assert WHY in page
    assert "Cut this line." in page

    web.post(f"/p/default/{V2}edit/", {"text": skill_md("Knows p0 s0 h0")})

    assert team.api(team.author).get("skills/support/versions/3/").json()["answers"] == 2
    assert steps(team.author) == [(3, "evaluate")]
    assert "Answers the changes requested on" in web.get("/p/default/skills/support/versions/3/").text
    assert "v3</a> answers it" in web.get(f"/p/default/{V2}").text


def test_a_draft_answers_it_if_it_is_its_author_s_or_was_edited_from_it(team, candidate):
    returned(team, candidate)

    assert team.better("unrelated", by=team.admin).answers is None
    team.web(team.admin).post(f"/p/default/{V2}edit/", {"text": skill_md("Mended by a colleague")})
    assert team.skill.versions.first().answers == candidate
    assert team.better("later").answers is None

    fifth = decisions.request_changes(team.skill.versions.first(), actor=team.reviewer, reason=WHY)
    assert team.better("pushed").answers == fifth


def test_a_push_answers_only_the_returned_version_of_its_own_branch(team, live):
    def push(text, branch):
        return pushing.push(Bundle.from_texts({"SKILL.md": skill_md(text)}), actor=team.author, branch=branch)

    first = decisions.request_changes(push("First", "refunds"), actor=team.reviewer, reason=WHY)

    assert (push("Other", "tone").answers, push("Second", "refunds").answers) == (None, first)


def test_any_author_may_revise_a_machine_s_draft(team, live):
    decisions.request_changes(team.better(by=team.agent), actor=team.reviewer, reason=WHY)

    assert (steps(team.author), steps(team.viewer)) == ([(2, "revise")], [(2, "wait")])
    assert inbox.notices(team.author).filter(kind="changes_requested").count() == 1


def test_it_needs_a_reason_and_stops_a_running_evaluation(team, live):
    evaluation = team.start(draft := team.better())

    with pytest.raises(Invalid, match="reason"):
        decisions.request_changes(draft, actor=team.reviewer, reason=" ")
    assert not draft.comments.exists()
    decisions.request_changes(draft, actor=team.reviewer, reason=WHY)

    assert (team.work(evaluation).status, fresh(draft).state) == ("cancelled", "returned")


def test_it_is_no_way_to_rerun_until_green_or_round_the_review(team, candidate):
    endpoints.save_endpoint({"name": "kinder", "base_url": team.model.url, "model": "scripted-2"}, actor=team.admin)
    before = gates_of(candidate)
    returned(team, candidate)
    again = team.better()
    team.model.calls.clear()

    with pytest.raises(Conflict, match="scripted"):
        starting.evaluate(again, actor=team.author, endpoint_name="kinder")
    with pytest.raises(Conflict, match="returned as v2"):
        without_review.publish_in_emergency(again, actor=team.admin, reason="Now.")
    team.evaluate(again)

    assert (gates_of(again), team.model.calls) == (before, [])


def test_the_reason_reaches_no_reviewer_who_is_still_blind(team, candidate):
    returned(team, candidate)
    tabs = [f"{V2}{tab}" for tab in ("", "changes/", "cases/", "evidence/", "history/")]
    pages = [f"/p/default/{path}" for path in ("", "inbox/", "audit/", "skills/support/", *tabs)]

    def is_told(actor):
        web, api = team.web(actor), team.api(actor)
        replies = [*map(web.get, pages), *map(api.get, (V2, f"{V2}comments/", "audit/", "queue/"))]
        return any(WHY in reply.text for reply in replies)

    assert (is_told(team.admin), is_told(team.author)) == (False, True)


def test_an_author_who_is_a_reviewer_too_reads_what_was_asked(team, live):
    version = team.evaluate(team.better(by=team.admin))
    with pytest.raises(Forbidden, match="Withdraw it"):
        decisions.request_changes(version, actor=team.admin, reason=WHY)

    version = returned(team, version)

    assert [each.text for each in comments.visible_comments(Reader(team.admin), version)] == [WHY]


def test_once_it_is_answered_it_holds_no_case_back_from_the_next_reviewer(team, candidate):
    returned(team, candidate)
    answer = team.vote(team.evaluate(team.better("shorter")), by=team.admin)

    assert results.cases(Reader(team.admin), answer.evaluation).held_for == []
