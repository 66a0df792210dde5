from datetime import timedelta

import pytest
from django.utils import timezone

from memoryhub.evolution import tasks
from memoryhub.evolution.models import Autonomy, Card, Proposal
from memoryhub.evolution.proposals import autonomy, making
from memoryhub.lib.errors import Forbidden
from skills.models import Evaluation, Version
from tests.support.team import SKILL, fresh

ADDRESS = f"skills/{SKILL}/autonomy/"


@pytest.fixture
def tick(shop, team, django_capture_on_commit_callbacks):
    """Set the skill's autonomy, and do all that the scheduler and the worker would."""
    shop.corrected()

    def tick(**settings):
        assert team.api(team.reviewer).patch(ADDRESS, {"endpoint": "scripted", **settings}).status_code == 200
        tasks.sweep_proposals()
        with django_capture_on_commit_callbacks(execute=True):
            for proposal_id in making.waiting():
                tasks.propose(str(proposal_id))
        for evaluation in Evaluation.objects.filter(experiment__status="queued"):
            team.work(evaluation)
        return list(Version.objects.filter(number__gt=1).values_list("state", flat=True))

    return tick


@pytest.mark.parametrize(
    ("level", "states", "runs"), [("L0", [], False), ("L1", ["draft"], False), ("L2", ["candidate"], True)]
)
def test_every_level_ends_before_approval(team, tick, level, states, runs):
    team.model.calls.clear()
    tick(level=level)
    Autonomy.objects.update(last_run_at=timezone.now() - timedelta(days=2))

    assert (tick(), bool(team.model.calls), Proposal.objects.count()) == (states, runs, len(states))


def test_a_scheduled_draft_is_nobody_s_and_says_who_set_it_up(team, tick):
    tick(level="L2")
    version = Version.objects.get(number=2)

    assert (
        "on a schedule set up by default-reviewer"
        in team.web(team.viewer).get(f"/p/default/skills/{SKILL}/versions/2/evidence/").text
    )
    team.approve(version)
    assert (fresh(version).state, version.submitter_reads_holdout) == ("approved", False)


def test_the_schedule_waits_its_hours(tick):
    Version.objects.get().skill.project.runs.all().delete()
    tick(level="L1", every_hours=5)
    for hours, proposals in ((4, 1), (6, 2)):
        Autonomy.objects.update(last_run_at=timezone.now() - timedelta(hours=hours))
        tick()
        assert Proposal.objects.count() == proposals


def test_l2_needs_a_code_check_that_no_proposer_wrote(shop, team):
    shop.corrected()
    shop.propose()
    team.skill.suite.cases.exclude(role="source").update(checks=[{"type": "llm-rubric", "value": "Is kind"}])
    reviewer = team.api(team.reviewer)

    assert reviewer.patch(ADDRESS, {"level": "L2"}).status_code == 409
    assert reviewer.patch(ADDRESS, {"level": "L1"}).status_code == 200
    assert team.api(team.author).patch(ADDRESS, {"level": "L0"}).status_code == 403


def test_a_schedule_can_be_switched_off_when_its_endpoint_is_gone(team, live):
    Autonomy.objects.create(skill=team.skill, level="L1", endpoint="gone")
    assert [team.api(team.reviewer).patch(ADDRESS, {"level": to}).status_code for to in ("L2", "L0")] == [400, 200]


def test_the_budget_stops_a_proposer_s_calls(team, tick):
    team.model.calls.clear()
    assert tick(level="L1", method="reflective", token_budget=100) == []
    assert (team.model.calls, Proposal.objects.get().message) == ([], "The skill's token budget is spent.")


def test_the_budget_covers_l2_s_evaluations(team, tick):
    assert tick(level="L2", token_budget=1000) == ["draft"]
    assert "more than the budget has left" in Proposal.objects.get().message

    tick(token_budget=100_000)
    autonomy.evaluate_if_allowed(Version.objects.get(number=2))
    tick()
    trials = Version.objects.get(number=2).gating_evaluation.experiment.trials.count()
    assert autonomy.tokens_left(team.skill) == 100_000 - trials * 15 < 100_000


def test_whoever_wrote_a_card_cannot_approve_the_draft_that_carries_it(shop, team, tick):
    shop.propose("cards")
    team.api(team.reviewer).patch(f"cards/{Card.objects.get().id}/", {"lesson": "Returns take 45 days, no more."})
    tick(level="L2")
    version = Version.objects.get(number=2)

    with pytest.raises(Forbidden):
        team.approve(version)
    assert team.approve(version, by=team.admin).state == "approved"


def test_a_schedule_pauses_when_whoever_set_it_has_left(team, tick):
    autonomy.change_autonomy(team.skill, {"level": "L1", "endpoint": "scripted"}, actor=team.add("leaver", "reviewer"))
    team.project.memberships.filter(user__username="leaver").delete()
    tasks.sweep_proposals()

    assert not Proposal.objects.exists()
    assert tick() == ["draft"]
