import html
import re
import threading
from contextlib import suppress

import pytest
from django.db import DatabaseError, connection, transaction
from django.test.utils import CaptureQueriesContext

from memoryhub.bundles.starters import starter
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind
from memoryhub.lib.errors import Conflict
from memoryhub.privacy import purging
from reviews import adoption, decisions
from skills.gating.arms import Production
from skills.gating.policy import change_policy
from skills.models import Skill, Version
from skills.releases import canaries, publishing
from skills.serving import harness, resolving
from tests.skills.components import POLICY, adopted, component_md, draft
from tests.support.team import at_once, case, fresh


def prompt(name, tokens, word="four"):
    return component_md(name, "kind: system_prompt", word * tokens)


def approved(team, text):
    version = draft(team, text)
    if not version.skill.suite.cases.exists():
        team.api(team.reviewer).post(f"skills/{version.skill}/cases/", {"cases": [case("s0", "safety")]}, format="json")
    return team.approve(team.evaluate(version))


def test_a_skill_keeps_the_kind_of_its_first_version(team):
    first = draft(team, POLICY)
    with pytest.raises(Conflict, match="Write `kind: tool_policy`"):
        draft(team, component_md("tool-policy"))
    assert draft(team, POLICY + "More.").number == 2
    with pytest.raises(DatabaseError), transaction.atomic():
        Skill.objects.update(kind="skill")
    for change in ({"config": {}}, {"paths": ["*"]}, {"trigger": "manual"}):
        with pytest.raises(DatabaseError), transaction.atomic():
            Version.objects.filter(id=first.id).update(**change)
    assert fresh(purging.purge(first, actor=team.admin, reason="A secret.")).config == {}


def test_a_component_has_no_test_cases_among_its_files(team):
    version = draft(team, POLICY, **{"notes.md": "Why.", "evals/answers.txt": "42"})
    assert set(version.component(with_files=True).files) == {"SKILL.md", "notes.md"}


def test_standing_versions_are_the_live_ones_that_are_always_on_or_enforced(team):
    policy, voice = adopted(team, POLICY), adopted(team, prompt("a-voice", 5))
    adopted(team, component_md("python", "kind: system_prompt\npaths: '*.py'"))
    draft(team, prompt("unpublished", 5))
    assert Production(team.project).around(team.draft("Another", name="another")).shared == [voice, policy]


def test_adopting_stops_at_the_budget_and_leaves_the_rest_as_drafts(team):
    change_policy({"always_on_tokens": 100}, actor=team.admin)
    on_request = component_md("d", body="four" * 500)
    drafts = [draft(team, text) for text in (prompt("a", 60), prompt("b", 41), prompt("c", 40), on_request, POLICY)]
    results = adoption.adopt(drafts, actor=team.reviewer, reason="In use.")
    assert [fresh(each).state for each in drafts] == ["published", "draft", "published", "published", "published"]
    assert "over the budget of 100" in results[1].refusal


def test_a_reviewer_learns_of_an_overrun_before_reviewing(team):
    change_policy({"always_on_tokens": 100}, actor=team.admin)
    versions = [team.evaluate(draft(team, prompt("a", tokens))) for tokens in (100, 101)]

    def told(version):
        path = f"skills/a/versions/{version.number}/"
        said = (
            team.api(team.reviewer).get(path).json()["over_budget"],
            team.web(team.reviewer).get(f"/p/default/{path}").text,
        )
        return ["over the budget of 100" in each for each in said]

    assert [told(each) for each in versions] == [[False, False], [True, True]]
    decisions.reject(versions[1], actor=team.reviewer, reason="Too long.")
    assert told(versions[1]) == [False, False]


def test_the_lessons_of_a_safety_memory_count_though_its_body_does_not(team):
    change_policy({"always_on_tokens": 100}, actor=team.admin)
    text = starter(Kind.SAFETY_MEMORY)
    assert not harness.why_over_budget(draft(team, text + "four" * 200))
    assert harness.why_over_budget(draft(team, text.replace("Never ask", "four" * 200)))


def test_a_canary_holds_its_room_and_is_served_as_resolve_serves_it(team):
    change_policy({"always_on_tokens": 100}, actor=team.admin)
    adopted(team, prompt("a", 10))
    adopted(team, prompt("b", 10))
    for name in "ab":
        team.api(team.reviewer).post(f"skills/{name}/cases/", {"cases": [case("s0", "safety")]}, format="json")
    longer_a, longer_b = approved(team, prompt("a", 60)), approved(team, prompt("b", 60))
    canaries.start(longer_a, actor=team.reviewer, percent=50)
    with pytest.raises(Conflict, match="over the budget"):
        canaries.start(longer_b, actor=team.reviewer, percent=5)
    with pytest.raises(Conflict, match="over the budget"):
        publishing.publish(longer_b, actor=team.reviewer)

    agent, subjects = team.api(team.agent), [f"user-{number}" for number in range(20)]
    whole = [agent.get("harness/", {"subject": each}).json()["components"][0]["version"] for each in subjects]
    assert whole == [resolving.resolve("a", actor=team.agent, subject=each).version for each in subjects]
    assert set(whole) == {1, 2}
    assert agent.get("harness/").json()["components"][0]["version"] == 1

    canaries.stop(longer_a, actor=team.reviewer)
    assert publishing.publish(longer_b, actor=team.reviewer).state == "published"


def test_a_rollback_may_overrun_the_budget_and_a_shorter_version_may_mend_it(team):
    change_policy({"always_on_tokens": 100}, actor=team.admin)
    first = adopted(team, prompt("a", 90))
    publishing.publish(approved(team, prompt("a", 10)), actor=team.reviewer)
    adopted(team, prompt("b", 80))
    assert publishing.roll_back(first.skill, actor=team.reviewer, reason="Worse.") == first
    assert "70 tokens over its budget" in team.web(team.viewer).get("/p/default/harness/").text
    assert harness.why_over_budget(draft(team, prompt("b", 81)))
    assert publishing.publish(approved(team, prompt("b", 70)), actor=team.reviewer).state == "published"


def test_two_versions_that_each_fit_cannot_both_go_live(committing_team, monkeypatch):
    team = committing_team
    change_policy({"always_on_tokens": 100}, actor=team.admin)
    versions = [approved(team, prompt(name, 60)) for name in "ab"]
    measure, both_have_measured = harness.why_over_budget, threading.Barrier(2)

    def measure_and_linger(version):
        answer = measure(version)
        with suppress(threading.BrokenBarrierError):
            both_have_measured.wait(0.5)
        return answer

    monkeypatch.setattr(harness, "why_over_budget", measure_and_linger)
    results = at_once(*(lambda each=each: publishing.publish(each, actor=team.reviewer) for each in versions))
    assert sorted(type(result).__name__ for result in results) == ["Conflict", "Version"]


def test_the_api_gives_an_agent_what_it_runs_with_and_no_more(team):
    policy, agent = adopted(team, POLICY), team.api(team.agent)
    agent.get("harness/")
    with CaptureQueriesContext(connection) as for_one:
        agent.get("harness/")
    queries = len(for_one)
    adopted(team, component_md("refunds", body="Within 30 days."))
    adopted(team, starter(Kind.LEARNING_SKILL))
    publishing.quarantine(adopted(team, prompt("withdrawn", 5)), actor=team.reviewer, reason="Bad.")
    draft(team, prompt("unpublished", 5))
    with CaptureQueriesContext(connection) as for_many:
        refunds, served = agent.get("harness/").json()["components"]
    assert len(for_many) == queries
    assert Component.from_json(served) == policy.component()
    assert (refunds["instructions"], served["digest"]) == ("Within 30 days.", policy.digest)
    outcome = {"outcomes": [{"exposure": served["exposure"], "success": True}]}
    assert agent.post("outcomes/", outcome, format="json").status_code < 300
    assert policy.uses.count() == 1

    assert agent.get("harness/?brief=true").json()["components"][0]["instructions"] == ""
    assert [each["name"] for each in agent.get("harness/?kind=tool_policy").json()["components"]] == ["tool-policy"]
    assert agent.get("harness/?kind=nonsense").status_code == 400
    assert agent.get("skills/tool-policy/resolve/").json()["kind"] == "tool_policy"
    viewer = team.api(team.viewer)
    for path in ("skills/learning-skill/resolve/", "skills/learning-skill/versions/1/download/", "harness/summary/"):
        assert (viewer.get(path).status_code, agent.get(path).status_code in (403, 404)) == (200, True)
    assert team.api(team.runner).get("harness/").status_code == 403


def test_the_page_shows_costs_and_leads_from_a_missing_kind_to_a_draft(team):
    adopted(team, prompt("voice", 1234))
    adopted(team, component_md("refunds", body="four" * 77))
    web = team.web(team.author)
    page = web.get("/p/default/harness/").text
    assert "<dd>1,234</dd>" in page
    assert ">77</td>" in page
    assert "?kind=system_prompt" not in page
    assert "refunds" not in web.get("/p/default/harness/?trigger=always").text
    assert "refunds" not in web.get("/p/default/skills/?kind=system_prompt").text

    editor = re.search(r'href="([^"]+kind=rule_bank)"', page)[1]
    text = html.unescape(re.search(r"<textarea[^>]*>\n(.*?)</textarea>", web.get(editor).text, re.DOTALL)[1])
    refused = web.post(editor, {"text": text.replace("then: block", "then: blok") + "My reasons."})
    assert (refused.status_code, "My reasons." in refused.text) == (400, True)
    saved = web.post(editor, {"text": text}, follow=True)
    assert "Saved rule-bank v1" in saved.text
    changes = team.api(team.author).get("skills/rule-bank/versions/1/diff/").json()["permissions"]
    assert {change["kind"] for change in changes} == {"trigger", "rule bank"}
