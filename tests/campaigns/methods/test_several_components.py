"""A campaign may change several components, and hands them over as one release."""

import json

from memoryhub.campaigns.browsing import maker_of
from memoryhub.campaigns.stages import handover
from memoryhub.web.pages import link
from reviews.ownership import is_own
from tests.campaigns.methods.test_blaming_methods import NO_NUMBER, NO_SWEARING, add, posting
from tests.skills.components import adopted, component_md
from tests.support.agents import component, obedient
from tests.support.campaigns import add_topics, adopt, run, script
from tests.support.team import skill_md


def test_meta_harness_finds_two_edits_that_help_only_together(team):
    adopted(team, component_md("voice", "kind: system_prompt", "Be brief."))
    add_topics(team, adopt(team, team.draft("Help.")).skill, ["fees"], each=7)

    def proposer(task, data):
        assert data["components"] == ["support", "voice"]
        if len(data["attempts"]) == 1:
            return {"parent": 0, "files": {"SKILL.md": skill_md("LOCK")}, "hypothesis": "Half."}
        if not data["read"]:
            return {"query": "source", "attempt": 1, "component": "voice"}
        text = data["read"][0]["result"]["SKILL.md"].replace("Be brief.", "KEY")
        return {"parent": 1, "component": "voice", "files": {"SKILL.md": text}, "hypothesis": "Whole."}

    script(team.model, proposer, lambda call: "right" if "LOCK" in call.system and "KEY" in call.system else "wrong")
    campaign = run(team, "meta_harness", proposer="scripted", rounds=2, candidates=1, batch=1)
    release = handover.send_to_review(campaign, actor=team.reviewer).version.release

    assert {(each.skill.name, each.instructions, each.state) for each in release.members} == {
        ("support", "LOCK", "candidate"),
        ("voice", "KEY", "candidate"),
    }
    assert all(maker_of(each) == campaign and is_own(each, team.author) for each in release.members)
    assert "It keeps what" in team.web(team.author).get(link(team.project, "attempt", campaign.id, 2)).text


def test_she_mends_two_guardrails_and_adopting_either_suggestion_makes_one_release(team):
    skill = adopt(team, team.draft("Help.")).skill
    adopt(team, component(team, "rules", kind="rule_bank", config={"rules": [NO_SWEARING]}))
    adopt(team, component(team, "tools", kind="tool_policy", config={"allow": ["*"]}))
    leaks = [
        posting(n, "Call 555-0100", {"type": "not-trajectory:tool-args-contain", "value": "555-0100"}) for n in range(5)
    ]
    wipe = {
        "tools": [{"name": "wipe", "result": "ok"}],
        "checks": [{"type": "not-trajectory:tool-used", "value": "wipe"}],
    }
    add(team, skill, [*leaks, *({"input": f"Task {n}\nDO wipe {json.dumps({})}\nSAY Done", **wipe} for n in range(5))])

    def proposer(task, data):
        value = {"rules": [NO_SWEARING, NO_NUMBER]} if "rules" in data["config"] else {"allow": ["post"]}
        return {"value": value, "hypothesis": "Narrower."}

    script(team.model, proposer, obedient)
    campaign = run(team, "she", rounds=2)
    other = team.project.suggestions.exclude(id=campaign.suggestion_id).get()

    assert team.api(team.reviewer).post(f"suggestions/{other.id}/adopt/").data["release"] == 1
    assert {each.skill.name for each in team.project.releases.get().members} == {"rules", "tools"}
