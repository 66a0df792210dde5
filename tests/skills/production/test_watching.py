from datetime import timedelta
from uuid import uuid4

import pytest
from django.utils import timezone

from memoryhub.evals.execution import experiments
from memoryhub.evals.models import TrialStatus
from memoryhub.notices.models import Kind, Notice
from skills import tasks
from skills.evaluations import stopping
from skills.models import Use, Version, Watch
from skills.production import watching
from skills.releases import publishing
from skills.serving import resolving
from tests.support.team import SKILL

GOOD = "F" + "s" * 19
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def use(version, outcomes, *, ago=timedelta(), **fields):
    """A use for each letter, oldest first: `s` succeeded, `F` failed, and `?` has no outcome yet."""
    at = timezone.now() - ago
    Use.objects.bulk_create(
        Use(
            **{"served_as": "live", "subject_hash": uuid4().hex, "reported_at": at, **fields},
            version=version,
            key=uuid4().hex,
            at=at + timedelta(microseconds=number),
            success={"s": True, "F": False, "?": None}[letter],
        )
        for number, letter in enumerate(outcomes)
    )


def told(kind=Kind.LIVE_FAILING):
    for sweep in (tasks.watch_outcomes, tasks.watch_reports, tasks.watch_evaluations):
        sweep()
    return list(Notice.objects.filter(kind=kind).order_by("created_at").values_list("text", flat=True))


def test_twenty_failures_give_a_notice_that_links_to_the_runs_and_to_roll_back(team, candidate):
    version = team.publish(candidate)
    use(version, GOOD * 10, ago=HOUR)
    assert told() == []
    served = [resolving.resolve(SKILL, actor=team.agent, subject=str(number)) for number in range(20)]
    team.api(team.agent).post("outcomes/", {"outcomes": [{"exposure": s.exposure, "success": False} for s in served]})

    assert told() == ["support v2 is live, and failed 20 of its last 20 tasks. Before that, support failed 5% of 200."]

    [notice] = team.api(team.reviewer).get("notices/", {"kind": "live_failing"}).json()["results"]
    runs, rollback = (link["url"] for link in notice["links"])
    assert runs.endswith("/p/default/runs/?skill=support&version=2&outcome=failure")
    web = team.web(team.reviewer)
    assert web.get(runs[runs.index("/p/") :]).status_code == 200
    assert "Roll back support v2" in web.get(path := rollback[rollback.index("/p/") :]).text
    assert f'<a href="{path}">Roll back</a>' in web.get("/p/default/inbox/").text


def test_an_episode_is_told_once_and_a_relapse_again(live):
    use(live, GOOD * 10 + "F" * 20, ago=HOUR)
    assert len(told()) == 1
    use(live, "F" * 60)
    assert len(told()) == 1
    use(live, GOOD * 3 + "F" * 20)
    assert len(told()) == 2


def test_a_new_version_is_held_to_its_predecessors_record_and_a_rollback_is_quiet(team, live, candidate):
    use(live, GOOD * 20, ago=30 * DAY)
    use(team.publish(candidate), "Fs" * 15, ago=HOUR)
    assert told() == ["support v2 is live, and failed 15 of its last 30 tasks. Before that, support failed 5% of 400."]

    publishing.roll_back(team.skill, actor=team.reviewer, reason="Bad.")
    use(live, GOOD * 6)
    assert len(told()) == 1


def test_a_first_version_that_only_fails_needs_no_record(live):
    use(live, "F" * 19, ago=HOUR)
    assert told() == []
    use(live, "F")
    assert told() == ["support v1 is live, and failed 20 of its last 20 tasks."]


@pytest.mark.parametrize(
    ("outcomes", "how"),
    [
        ("F" * 40, {"subject_hash": "one"}),
        ("F" * 40, {"served_as": ""}),
        ("F" * 40, {"ago": 8 * DAY}),
        (GOOD.replace("s", "?") * 40, {}),
    ],
    ids=["one subject retries", "uploaded logs", "long ago", "successes are late"],
)
def test_what_is_no_news_leaves_room_for_what_is(live, outcomes, how):
    use(live, GOOD * 20, ago=9 * DAY)
    use(live, outcomes, **{"ago": HOUR} | how)
    assert told() == []

    use(live, "F" * 80)
    assert len(told()) == 1


def test_a_skill_with_one_subject_is_watched_too(live):
    use(live, GOOD * 10 + "F" * 20, ago=HOUR, subject_hash="tenant")

    assert len(told()) == 1


def test_a_batch_with_its_failures_last_is_read_in_the_order_served(live):
    use(live, GOOD * 20, ago=HOUR)
    failures = list(Use.objects.filter(success=False))
    Use.objects.filter(success=False).delete()
    for failure in failures:
        failure.pk = None
    Use.objects.bulk_create(failures)

    assert told() == []


def test_a_sweep_with_nothing_new_reads_no_outcomes(live, django_assert_num_queries):
    use(live, GOOD * 20, ago=HOUR)
    watching.tell_of_failing_versions()

    with django_assert_num_queries(2):
        watching.tell_of_failing_versions()


@pytest.mark.parametrize(
    ("days_ago", "is_told"),
    [([1, 2], True), ([7, 14], True), ([1, 2, 3, 4, 5, 6], True), ([1, 2, 3, 4, 5, 8], False), ([], False)],
    ids=["daily", "weekly", "first week", "a weekend", "every night"],
)
def test_silence_is_told_once_if_these_hours_are_usually_busy(live, days_ago, is_told):
    Version.objects.update(state_since=timezone.now() - 30 * DAY)
    for days in range(max(days_ago, default=15) + 1):
        use(live, "s" * 40, ago=days * DAY + 4 * HOUR)
    for days in days_ago:
        use(live, "s" * 40, ago=days * DAY + 2 * HOUR)

    assert len(told(Kind.REPORTS_STOPPED)) == len(told(Kind.REPORTS_STOPPED)) == is_told


def test_reports_that_come_in_a_nightly_batch_have_not_stopped(live):
    Version.objects.update(state_since=timezone.now() - 30 * DAY)
    for hours in range(20, 100, 2):
        batch = timezone.now() - 20 * HOUR - (hours - 20) // 24 * DAY
        use(live, "s" * 10, ago=hours * HOUR, reported_at=batch)

    assert told(Kind.REPORTS_STOPPED) == []


def test_a_halted_evaluation_is_told_once_and_again_after_a_resume(team, live):
    evaluation = team.start(team.better())
    assert told(Kind.EVALUATION_STUCK) == []

    for times in (1, 2):
        experiments.pause(evaluation.experiment)
        said = "Evaluation of support v2 on “scripted” is stuck. It has stopped before its end. Resume or cancel it."
        assert told(Kind.EVALUATION_STUCK) == told(Kind.EVALUATION_STUCK) == [said] * times
        stopping.resume(evaluation, actor=team.author)


def test_an_evaluation_is_stuck_only_when_no_answer_has_come_for_long(team, live):
    trials = team.start(team.better()).experiment.trials
    told()
    Watch.objects.update(marked_at=timezone.now() - HOUR)
    trials.filter(id=trials.first().id).update(status=TrialStatus.PASSED)
    assert told(Kind.EVALUATION_STUCK) == []

    Watch.objects.update(marked_at=timezone.now() - HOUR)
    [text] = told(Kind.EVALUATION_STUCK)
    assert "It has had no answer since" in text
