"""Deleting a run, a skill that was never published, and a project."""

import pytest
from django.apps import apps
from django.db import DatabaseError, connection, transaction

from memoryhub.accounts import projects
from memoryhub.accounts.models import Project
from memoryhub.audit import checkpoints
from memoryhub.lib.errors import Conflict
from memoryhub.privacy import deleting
from memoryhub.runs.models import Run
from reviews import comments, without_review
from skills.models import Skill, Use, Version
from skills.releases import canaries, publishing
from tests.support.routes import furnish
from tests.support.team import at_once, case


def row_counts():
    ours = (table for table in apps.get_models(include_auto_created=True) if table._meta.app_label != "audit")
    return {table._meta.label: table._default_manager.count() for table in ours}


def test_a_deleted_run_leaves_the_list_and_the_metrics(team, candidate):
    furnish(team, team.admin)
    path = f"trajectories/{Run.objects.get().id}/"
    assert team.api(team.reviewer).delete(path).status_code == 403

    preview = team.api(team.admin).get(f"{path}deletion/").json()
    assert preview == {"deleted": {"runs": 1, "outcomes": 1}, "kept": {"memories": 3, "cards": 1}}
    assert team.api(team.admin).delete(path).status_code == 204

    assert (Run.objects.count(), Use.objects.count()) == (0, 0)
    assert team.api(team.admin).get("audit/?action=trajectory.delete").json()["count"] == 1


def test_deleting_a_skill_leaves_nothing_of_it_and_frees_its_name(team):
    admin, reviewer, before = team.api(team.admin), team.api(team.reviewer), row_counts()
    version = team.draft("Knows s0")
    team.add_cases(case("s0", "safety"), case("h0", "holdout"))
    team.approve(team.evaluate(version))
    comments.add_comment(version, "Good.", actor=team.reviewer)
    team.start(team.draft("A second try"))
    assert reviewer.delete("skills/support/").status_code == 403

    counts = {"skills": 1, "versions": 2, "cases": 2, "evaluations": 2}
    assert admin.get("skills/support/deletion/").json()["deleted"] == counts
    assert admin.delete("skills/support/?reason=A+test").status_code == 204

    connection.check_constraints()
    assert {name for name, count in row_counts().items() if count != before[name]} == {
        "accounts.LastChange",
        "notices.Notice",
        "notices.Receipt",
    }
    assert team.draft("Knows s0").number == 1
    with pytest.raises(DatabaseError, match="Cannot delete"), transaction.atomic():
        Version.objects.get().files.all().delete()


def test_a_skill_that_was_ever_published_is_kept(team, live):
    publishing.quarantine(live, actor=team.reviewer, reason="Bad.")

    reply = team.api(team.admin).delete("skills/support/")

    assert (reply.status_code, "Retire it instead" in reply.json()["error"]["message"]) == (409, True)


def test_a_skill_is_either_published_or_deleted_when_both_are_asked_at_once(committing_team):
    team = committing_team
    version = team.draft("Knows s0")

    deleted, published = at_once(
        lambda: deleting.delete_skill(version.skill, actor=team.admin),
        lambda: without_review.publish_in_emergency(version, actor=team.admin, reason="Now."),
    )

    if Skill.objects.exists():
        assert (type(deleted), published.state) == (Conflict, "published")
    else:
        assert (deleted, published.status) == (None, 404)


def test_deleting_a_project_leaves_accounts_and_an_audit_log_that_holds(team, candidate):
    canaries.start(team.approve(candidate), actor=team.reviewer, percent=5)
    furnish(team, team.admin)
    admin, project = team.api(team.admin), "/api/v1/projects/default/"
    assert "only project" in admin.delete(f"{project}?confirm=default").json()["error"]["message"]
    projects.create_project("other", "Other", actor=team.admin)
    assert admin.get("deletion/").json()["deleted"]["skills"] == 4
    assert admin.delete(project).status_code == 400
    assert team.api(team.reviewer).delete(f"{project}?confirm=default").status_code == 403

    assert admin.delete(f"{project}?confirm=default").status_code == 204

    connection.check_constraints()
    left = {name.partition(".")[0] for name, count in row_counts().items() if count}
    assert left - {"auth", "contenttypes", "llm"} == {"accounts"}
    assert list(Project.objects.values_list("slug", flat=True)) == ["other"]
    assert checkpoints.verify().holds
