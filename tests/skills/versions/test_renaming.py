"""Renaming a skill, and freeing its old name."""

import io
import zipfile

import pytest

from memoryhub.evolution.proposals import requesting
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.privacy import purging
from reviews import decisions
from skills.gating.staleness import why_stale
from skills.models import Skill, Use
from skills.releases import canaries, publishing
from skills.serving import install_links
from skills.versions import renaming
from tests.skills.components import component_md, draft
from tests.support.team import at_once, fresh, skill_md


def rename(team, name="helpdesk", skill=None):
    return renaming.rename(skill or team.skill, name=name, actor=team.reviewer)


def test_both_names_resolve_and_what_came_before_still_counts(team, candidate):
    canaries.start(team.approve(candidate), actor=team.reviewer, percent=50)
    agent = team.api(team.agent)
    exposure = agent.get("skills/support/resolve/?subject=ann").json()["exposure"]

    assert team.api(team.author).post("skills/support/rename/", {"name": "helpdesk"}).status_code == 403
    reply = team.api(team.reviewer).post("skills/support/rename/", {"name": "helpdesk", "reason": "Clearer."}).json()

    assert (reply["name"], reply["former_names"]) == ("helpdesk", ["support"])
    for path in ("support/resolve/", "helpdesk/resolve/", "support/resolve/?version=1"):
        assert agent.get(f"skills/{path}").json()["name"] == "helpdesk"
    agent.post("outcomes/", {"outcomes": [{"exposure": exposure, "success": False}]}, format="json")
    messages = [{"role": "user", "content": "Hello", "skills": [{"name": "support", "version": 1}]}]
    agent.post("trajectories/", {"trajectories": [{"id": "1", "messages": messages, "success": True}]}, format="json")
    assert (fresh(candidate).canary.observations.count(), Use.objects.count()) == (1, 2)
    reviewer = team.api(team.reviewer)
    assert reviewer.get("skills/helpdesk/cases/").json()["count"] == 8
    for name in ("support", "helpdesk"):
        assert reviewer.get(f"trajectories/?skill={name}").json()["count"] == 1


def test_files_under_either_name_make_its_next_version_and_install_under_the_new_one(team, live):
    link = install_links.issue_link(team.admin.user, skills=["support"], site="", name="all", actor=team.admin).token
    rename(team)
    author = team.api(team.author)

    for number, (route, inside) in enumerate(
        [("support", "support"), ("helpdesk", "support"), ("support", "helpdesk")]
    ):
        files = {"SKILL.md": skill_md(f"Edit {number}", inside)}
        reply = author.post(f"skills/{route}/versions/", {"files": files}, format="json").json()
        assert (reply["skill"], reply["number"]) == ("helpdesk", number + 2)
    assert b"name: helpdesk\n" in zipfile.ZipFile(io.BytesIO(install_links.archive("helpdesk", link))).read("SKILL.md")


def test_renaming_what_others_ran_with_makes_nothing_stale_and_a_purge_still_finds_its_copies(team, live):
    always_on = team.release(draft(team, component_md("tone", "kind: system_prompt")))
    candidate = team.evaluate(team.better())
    assert "tone" in candidate.evaluation.surroundings

    rename(team, "voice", always_on.skill)

    assert why_stale(fresh(candidate)) == ""
    purging.purge(fresh(always_on), actor=team.admin, reason="A secret.")
    assert set(candidate.evaluation.experiment.components.values_list("name", flat=True)) == {"support"}


def test_outputs_from_before_a_rename_are_still_reused(team, live):
    files = {"notes.md": "Its files put its name in the prompt."}
    decisions.withdraw(team.evaluate(team.better(**files)), actor=team.author)
    rename(team)
    team.model.calls.clear()

    assert (team.evaluate(team.better(**files)).state, team.model.calls) == ("candidate", [])


def test_a_proposal_under_the_old_name_edits_the_renamed_skill_unless_that_is_retired(team, live):
    rename(team)
    assert requesting.start(actor=team.author, method="cards", skill_name="support").skill_name == "helpdesk"
    rename(team, "desk")
    assert team.api(team.author).get("proposals/?skill=desk").json()["results"]

    publishing.retire(team.skill, actor=team.reviewer, reason="Unused.")
    with pytest.raises(Conflict, match="retired"):
        requesting.start(actor=team.author, method="cards", skill_name="helpdesk")


def test_a_name_belongs_to_one_skill_until_an_admin_frees_it(team, live):
    other = team.draft("Other", name="other").skill
    rename(team)
    for name in ("support", "helpdesk"):
        with pytest.raises(Conflict, match="belongs to helpdesk"):
            rename(team, name, other)
    with pytest.raises(Invalid):
        rename(team, "Help Desk", other)
    assert team.api(team.reviewer).post("skills/helpdesk/free-name/", {"name": "support"}).status_code == 403

    assert team.api(team.admin).post("skills/helpdesk/free-name/", {"name": "support"}).json()["former_names"] == []

    assert team.api(team.agent).get("skills/support/resolve/").status_code == 404
    assert team.draft("A new skill").number == 1


def test_a_skill_can_take_its_old_name_back_but_not_while_it_is_being_evaluated(team, live):
    rename(team)
    evaluation = team.start(team.better())
    with pytest.raises(Conflict, match="is running"):
        rename(team, "support")

    team.work(evaluation)
    assert rename(team, "support").former_names == ["helpdesk"]


def test_of_those_who_want_one_name_at_once_one_skill_gets_it(committing_team):
    team = committing_team
    skills = [team.draft("Text", name=name).skill for name in ("one", "two")]

    outcome = at_once(
        *(lambda each=each: rename(team, "new", each) for each in skills), lambda: team.draft("X", name="new")
    )

    assert not [each for each in outcome if isinstance(each, Exception) and not isinstance(each, Conflict)]
    assert sum("new" in skill.names for skill in Skill.objects.all()) == 1
