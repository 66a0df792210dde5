import pytest
from celery import Task
from django.utils import timezone

from memoryhub.evals.execution import experiments
from memoryhub.lib.errors import Conflict, NotFound
from memoryhub.privacy import purging
from skills.gating.staleness import why_stale
from skills.releases import history, publishing
from skills.serving import resolving
from tests.support.database import whole_database
from tests.support.team import SKILL, at_once, fresh


@pytest.fixture
def second(team, live):
    return team.once(lambda: team.release(team.better()))


def served(team, **options):
    return resolving.resolve(SKILL, actor=team.agent, **options).version


def test_quarantining_live_v2_while_v3_is_pending_serves_v1(team, second):
    third = team.approve(team.evaluate(team.better("third")))

    publishing.quarantine(second, actor=team.reviewer, reason="It misleads.")

    assert served(team) == 1
    assert why_stale(fresh(third)) == "v3 was compared with v2, but v1 is live now."


def test_quarantining_the_only_version_serves_nothing(team, live):
    with pytest.raises(Conflict, match="quarantine v1"):
        publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.")
    publishing.quarantine(live, actor=team.reviewer, reason="Bad.")

    assert team.api(team.agent).get("skills/support/resolve/").status_code == 404


def test_a_rollback_passes_over_quarantined_versions(team, second):
    team.release(team.better("third"))
    publishing.quarantine(second, actor=team.reviewer, reason="Bad too.")

    assert publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.").number == served(team) == 1


def test_two_people_reacting_to_one_incident_roll_back_once(team, second):
    team.release(team.better("third"))
    publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.", expected_live=3)

    with pytest.raises(Conflict, match="v2 is live now"):
        publishing.roll_back(team.skill, actor=team.admin, reason="Bad.", expected_live=3)


def test_a_rollback_needs_no_broker_or_model(team, second, monkeypatch, django_capture_on_commit_callbacks):
    team.model.calls.clear()
    monkeypatch.setattr(Task, "apply_async", lambda *_, **__: pytest.fail("It used the broker."))

    with django_capture_on_commit_callbacks(execute=True):
        publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.")

    assert (served(team), team.model.calls) == (1, [])


def test_a_number_resolves_only_to_what_has_been_live_and_is_not_quarantined(team, second):
    team.approve(team.evaluate(team.better("third")))
    assert [served(team, number=number) for number in (1, 2)] == [1, 2]

    publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.")

    for number in (2, 3, 4):
        with pytest.raises(NotFound):
            served(team, number=number)


def test_resolving_is_one_query_and_its_exposure_is_opaque(team, live, django_assert_num_queries):
    with django_assert_num_queries(1):
        reply = resolving.resolve(SKILL, actor=team.agent, subject="customer-42")

    assert (reply.instructions, reply.description, reply.digest) == ("Knows p0 s0", "Answers customers.", live.digest)
    assert "customer-42" not in reply.exposure


def test_an_agent_gets_neither_a_draft_s_files_nor_bundled_cases(team, live):
    version = team.better(**{"evals/notes.txt": "The answers", "references/faq.md": "FAQ"})
    agent, files = team.api(team.agent), "skills/support/versions/2/files/"
    assert agent.get(f"{files}references/faq.md").status_code == 404

    team.release(version)

    assert agent.get(f"{files}references/faq.md").content == b"FAQ"
    assert agent.get(f"{files}evals/notes.txt").status_code == 404
    assert b"evals/" not in agent.get(files).content + agent.get("skills/support/versions/2/download/").content
    assert team.api(team.viewer).get(f"{files}evals/notes.txt").content == b"The answers"


def test_what_was_live_at_each_moment(team):
    moments = [timezone.now()]
    for step in (
        team._go_live,  # Not replayed, since that would be from an earlier moment.
        lambda: team.release(team.better()),
        lambda: publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad."),
        lambda: publishing.quarantine(team.skill.live, actor=team.reviewer, reason="Bad too."),
    ):
        step()
        moments.append(timezone.now())

    answers = [[was.version.number for was in history.live_at(moment, actor=team.viewer)] for moment in moments]

    assert answers == [[], [1], [2], [1], []]
    reply = team.api(team.viewer).get("audit/live/", {"at": moments[2].isoformat()}).json()["results"]
    assert [(was["version"], was["published_by"]) for was in reply] == [(2, "default-reviewer")]


def test_a_purge_leaves_the_digest_and_none_of_the_text(team, live):
    marker = "PRIVATE-4471"
    team.model.script = lambda call: f"right, says {call.system}"
    version = team.release(team.better(marker, note=f"Adds {marker}"))
    waiting = team.better("third")
    team.start(waiting)

    def traces():
        return sum(marker in row or marker.encode().hex() in row for row in whole_database())

    assert traces() > 5
    purging.purge(version, actor=team.admin, reason="It holds a private number.")

    assert traces() == 0
    assert (fresh(version).state, fresh(version).digest, served(team)) == ("quarantined", version.digest, 1)
    assert fresh(waiting).state == "draft"
    assert team.web(team.admin).get("/p/default/skills/support/versions/2/").status_code == 200


def test_a_rollback_does_not_wait_while_an_evaluation_is_being_set_up(committing_team, monkeypatch):
    team = committing_team
    team.go_live()
    team.release(team.better())
    draft, create = team.better("third"), experiments.create_experiment

    def roll_back_meanwhile(*args, **kwargs):
        [restored] = at_once(lambda: publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad."))
        assert restored.number == 1
        return create(*args, **kwargs)

    monkeypatch.setattr(experiments, "create_experiment", roll_back_meanwhile)
    with pytest.raises(Conflict, match="changed just now"):
        team.start(draft)
    assert not draft.evaluations.exists()
