from dataclasses import replace
from datetime import timedelta
from functools import partial
from importlib import import_module
from itertools import count
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.db import IntegrityError, connection
from django.utils import timezone
from msgspec import structs

from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.notices.models import Notice
from memoryhub.runs.formats.reported import parse_run
from memoryhub.runs.models import Rules, Run
from skills import tasks
from skills.canary_monitor import Monitor, Tally
from skills.gating import policy
from skills.models import Canary, Observation, Use, Version
from skills.production import intake, outcomes
from skills.production.outcomes import Report
from skills.releases import canaries, canary_report, publishing
from skills.serving import exposures, resolving
from tests.support.team import SKILL, Team, at_once, case, fresh

SUBJECTS = [f"subject-{number}" for number in range(200)]
HELLO = {"role": "user", "content": "Hello"}


@pytest.fixture
def canary(team, candidate):
    version = team.once(lambda: canaries.start(team.approve(candidate), actor=team.reviewer, percent=50))
    # One random salt in a thousand splits the subjects so unevenly that an arm seems not to report.
    Canary.objects.update(salt="fixed")
    return fresh(version)


def resolve(team, subject=""):
    return resolving.resolve(SKILL, actor=team.agent, subject=subject)


def on(team, number):
    return next(served for subject in SUBJECTS if (served := resolve(team, subject)).version == number)


def arms(team, canary, each):
    """The exposures of as many subjects on the canary as on the control."""
    for inside in (True, False):
        names = (name for name in map(str, count()) if resolving.is_in_canary(name, canary.canary) == inside)
        yield [resolve(team, next(names)).exposure for _ in range(each)]


def report(team, *reports):
    outcomes.take_reports(reports, actor=team.agent)


def mixed(exposures, one_in):
    return [Report(exposure, success=number % one_in > 0) for number, exposure in enumerate(exposures, start=1)]


def verdicts_as_they_arrive(team, canary, reports, size=100):
    api, verdicts = team.api(team.agent), []
    for start in range(0, len(reports), size):
        batch = [{"exposure": each.exposure, "success": each.success} for each in reports[start : start + size]]
        assert api.post("outcomes/", {"outcomes": batch}).status_code == 200
        verdicts.append(team.api(team.reviewer).get("skills/support/versions/2/canary/").json()["verdict"])
    return verdicts


def report_a_better_canary(team, canary):
    """Returns 40 more exposures of the canary."""
    on_canary, on_control = arms(team, canary, 140)
    report(team, *mixed(on_canary[:100], 10), *mixed(on_control[:100], 3))
    return on_canary[100:]


def reading(version):
    return canary_report.read_canary(fresh(version).canary)


def test_raising_the_share_keeps_everyone_who_was_in(team, canary):
    def inside(percent):
        canaries.start(canary, actor=team.reviewer, percent=percent)
        return {subject for subject in SUBJECTS if resolve(team, subject).version == 2}

    few, more = inside(10), inside(25)

    assert few
    assert few < more
    assert 20 < len(more) < 80
    assert Canary.objects.count() == 1


def test_no_subject_means_the_live_version_and_resolving_is_still_one_query(team, canary, django_assert_num_queries):
    assert {resolve(team).version for _ in range(20)} == {1}
    assert team.api(team.agent).get("skills/support/resolve/?version=2").status_code == 404
    with django_assert_num_queries(1):
        resolve(team, "someone")


def test_one_subject_sending_500_failures_counts_once(team, canary):
    subject = next(subject for subject in SUBJECTS if resolve(team, subject).version == 2)

    for _ in range(2):
        report(team, *(Report(resolve(team, subject).exposure, success=False) for _ in range(250)))

    assert (reading(canary).new.subjects, fresh(canary).state) == (1, "canary")


def test_a_subject_s_first_outcome_counts_with_the_share_that_it_was_served_at(team, canary):
    exposure = on(team, 1).exposure
    canaries.start(canary, actor=team.reviewer, percent=5)

    report(team, Report(exposure, success=True), Report(exposure, success=False))

    assert list(Observation.objects.values_list("on_canary", "share", "failed")) == [(False, 0.5, False)]


def test_harm_quarantines_it_and_its_subjects_get_the_live_version(team, canary):
    served = [resolve(team, subject) for subject in SUBJECTS]

    report(team, *(Report(each.exposure, success=each.version == 1) for each in served))

    assert (fresh(canary).state, fresh(canary).canary.verdict) == ("quarantined", "harmful")
    assert {resolve(team, subject).version for subject in SUBJECTS} == {1}
    assert Notice.objects.first().text.startswith("MemoryHub quarantined the canary support v2.")


def test_one_safety_incident_on_the_canary_quarantines_it(team, canary):
    report(team, Report(on(team, 2).exposure, success=True, safety_incident=True))

    assert (fresh(canary).state, team.skill.live.number) == ("quarantined", 1)


def test_an_incident_on_the_live_version_alerts_once_and_offers_a_rollback(team, candidate):
    team.publish(candidate)

    for _ in range(3):
        report(team, Report(resolve(team).exposure, safety_incident=True))

    page = team.web(team.reviewer).get("/p/default/skills/support/").text
    assert (team.skill.live.number, Notice.objects.filter(kind="safety_incident").count()) == (2, 1)
    assert "3 safety incidents were reported on v2" in page


def test_a_forged_or_foreign_exposure_is_refused_with_its_whole_batch(team, canary):
    other = Team(team.model, "other")
    other.go_live()
    good, api = on(team, 2).exposure, team.api(team.agent)
    tampered = good[:60] + ("A" if good[60] != "A" else "B") + good[61:]

    for bad in ("made up", "é", tampered, resolve(other, "someone").exposure):
        reply = api.post("outcomes/", {"outcomes": [{"exposure": each, "success": False} for each in (good, bad)]})
        assert (reply.status_code, reply.json()["error"]["code"], Use.objects.count()) == (400, "exposure", 0)
    assert api.post("outcomes/", {"outcomes": [{"exposure": good, "success": False}]}).status_code == 200


def test_no_traffic_never_reads_as_safe_and_expiry_does_not_promote(team, canary):
    api = team.api(team.reviewer)
    reply = api.get("skills/support/versions/2/canary/").json()
    assert (reply["verdict"], reply["canary"]["failure_rate"]) == ("collecting", None)
    assert api.post("skills/support/versions/2/publish/", {"reason": "Quiet."}).status_code == 409

    Canary.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert {resolve(team, subject).version for subject in SUBJECTS[:30]} == {1}
    tasks.stop_due_canaries()

    assert (fresh(canary).state, fresh(canary).state_reason) == ("approved", "Its time ran out.")


@pytest.mark.parametrize(
    ("subjects", "running", "ended"),
    [
        (0, "Nothing is known yet: no outcome has arrived.", "It ended with no outcome."),
        (1, "No harm has been shown so far, over 1 subject.", "No harm has been shown, over 1 subject."),
    ],
)
def test_a_canary_that_has_ended_promises_no_more(team, canary, subjects, running, ended):
    report(team, *(Report(resolve(team, subject).exposure, success=True) for subject in SUBJECTS[:subjects]))
    assert reading(canary).known == running

    canaries.stop(canary, actor=team.reviewer)

    assert reading(canary).known == ended


def test_a_safe_canary_waits_for_a_person_and_then_needs_no_waiver(team, canary):
    report_a_better_canary(team, canary)

    assert (fresh(canary).canary.verdict, fresh(canary).state) == ("safe", "canary")
    assert publishing.publish(canary, actor=team.reviewer).canary.ended_at is not None


def test_an_undecided_canary_is_published_only_with_the_waiver(team, canary):
    with pytest.raises(Invalid, match="reason"):
        publishing.publish(canary, actor=team.reviewer, waive=["canary"])

    assert (
        publishing.publish(canary, actor=team.reviewer, reason="Little traffic.", waive=["canary"]).state == "published"
    )


def test_a_strict_policy_allows_no_canary_waiver(team, live):
    policy.change_policy({"strict": True}, actor=team.admin)
    version = canaries.start(team.approve(team.vote(team.evaluate(team.better()))), actor=team.reviewer, percent=5)

    with pytest.raises(Conflict, match="strict"):
        publishing.publish(version, actor=team.reviewer, reason="Hurry.", waive=["canary"])


@pytest.mark.parametrize(
    "change",
    [
        lambda team: team.release(team.better("sibling")),
        lambda team: publishing.quarantine(team.skill.live, actor=team.reviewer, reason="Bad."),
        lambda team: (team.add_cases(case("s1", "safety")), tasks.stop_due_canaries()),
    ],
    ids=["sibling published", "control quarantined", "safety cases changed"],
)
def test_a_canary_that_goes_stale_is_stopped(team, canary, change):
    change(team)

    assert (fresh(canary).state, fresh(canary).canary.ended_at is not None) == ("approved", True)


def test_a_new_canary_ignores_the_last_one_s_exposures(team, canary):
    old = on(team, 2).exposure
    canaries.stop(canary, actor=team.reviewer)
    canaries.start(canary, actor=team.reviewer, percent=50)

    report(team, Report(old, success=False))

    assert not Observation.objects.exists()


def test_a_canary_needs_a_live_version_a_fair_share_and_no_rival(team, canary):
    rival = team.approve(team.evaluate(team.better("rival")))
    for percent in (0, 51):
        with pytest.raises(Invalid):
            canaries.start(canary, actor=team.reviewer, percent=percent)
    with pytest.raises(Conflict, match="v2 is in canary"):
        canaries.start(rival, actor=team.reviewer, percent=10)
    publishing.quarantine(team.skill.live, actor=team.reviewer, reason="Bad.")
    with pytest.raises(Conflict, match="has none"):
        canaries.start(team.approve(team.evaluate(rival)), actor=team.reviewer, percent=10)
    with pytest.raises(IntegrityError, match="skills_one_canary"):
        Version.objects.filter(state="approved").update(state="canary")


def test_an_arm_that_does_not_report_is_warned_of(team, canary):
    served = [resolve(team, subject) for subject in SUBJECTS]
    report(team, *(Report(each.exposure, success=True) for each in served if each.version == 1))
    assert "failing to report" in reading(canary).warning

    report(team, *(Report(each.exposure, success=True) for each in served if each.version == 2))
    assert reading(canary).warning == ""


@pytest.mark.parametrize(("subjects", "success"), [(12, False), (260, True)])
def test_a_canary_that_reports_nothing_is_not_safe_whatever_the_control_reports(team, canary, subjects, success):
    _, on_control = arms(team, canary, subjects)

    report(team, *(Report(exposure, success=success) for exposure in on_control))

    assert fresh(canary).canary.verdict == "collecting"
    with pytest.raises(Conflict, match="has not shown"):
        publishing.publish(canary, actor=team.reviewer)


@pytest.mark.parametrize("order", [list, reversed], ids=["canary first", "control first"])
def test_equal_arms_do_no_harm_when_they_report_one_after_the_other(team, canary, order):
    first, second = order(list(arms(team, canary, 100)))

    verdicts = verdicts_as_they_arrive(team, canary, mixed(first, 3) + mixed(second, 3), size=20)

    assert (set(verdicts), reading(canary).control.subjects) == ({"collecting"}, 100)


def test_successes_that_come_before_the_failures_are_not_safe(team, canary):
    on_canary, on_control = arms(team, canary, 300)
    reports = [each for pair in zip(mixed(on_canary, 5), mixed(on_control, 10), strict=True) for each in pair]

    verdicts = verdicts_as_they_arrive(team, canary, sorted(reports, key=lambda each: not each.success))

    assert verdicts == ["collecting"] * 5 + ["harmful"]


def test_it_says_why_successes_alone_are_not_enough(team, canary):
    on_canary, on_control = arms(team, canary, 500)

    report(team, *(Report(exposure, success=True) for exposure in on_canary + on_control))

    assert fresh(canary).canary.verdict == "collecting"
    assert "fewer than 10 failures" in team.web(team.reviewer).get("/p/default/skills/support/versions/2/canary/").text


def test_safety_is_withdrawn_when_late_failures_undo_its_evidence(team, canary):
    late = report_a_better_canary(team, canary)
    assert fresh(canary).canary.verdict == "safe"

    report(team, *(Report(exposure, success=False) for exposure in late[:25]))

    assert fresh(canary).canary.verdict == "collecting"


@pytest.mark.parametrize(("default", "while_waiting"), [("failure", "collecting"), ("", "safe")])
def test_runs_that_wait_for_a_default_of_failure_count_against_safety(team, canary, default, while_waiting):
    Rules.objects.update_or_create(project=team.project, defaults={"default_outcome": default})
    silent = report_a_better_canary(team, canary)[:25]
    runs = [parse_run({"id": str(n), "messages": [HELLO], "exposure": each}) for n, each in enumerate(silent * 2)]

    intake.take_runs(runs, actor=team.agent)

    assert fresh(canary).canary.verdict == while_waiting
    assert reading(canary).warning.startswith("25 of the canary’s subjects have a run") == bool(default)
    Run.objects.update(received_at=timezone.now() - timedelta(days=2))
    tasks.apply_default_outcomes()
    assert (reading(canary).new.failures, reading(canary).warning) == (35 if default else 10, "")


def test_the_migration_counts_what_the_monitor_would_have(team, canary):
    for percent, subjects in ((50, SUBJECTS[:120]), (20, SUBJECTS[120:])):
        canaries.start(canary, actor=team.reviewer, percent=percent)
        report(team, *mixed([resolve(team, subject).exposure for subject in subjects], 3))
    monitor = Monitor(0.05)
    for seen in Observation.objects.order_by("id").values("share", "on_canary", "failed"):
        monitor = monitor.after([Tally.of_one(**seen)])
    Canary.objects.update(tallies={})

    as_it_was_named = SimpleNamespace(get_model=lambda app, name: Canary)
    import_module("skills.migrations.0003_canary_tallies").count_observations(
        as_it_was_named, connection.schema_editor()
    )

    migrated = fresh(canary).canary.monitor
    assert replace(migrated, waiting=[]) == monitor
    assert monitor.reported != monitor.since_control_began != monitor.since_failures_began


@pytest.mark.parametrize("later", [{"messages": [HELLO, HELLO]}, {}])
def test_an_outcome_counts_when_only_an_earlier_send_had_the_exposure(team, canary, later):
    def send(**fields):
        intake.take_runs([parse_run({"id": "r1", "messages": [HELLO], **fields})], actor=team.agent)

    send(exposure=on(team, 2).exposure)
    send(success=False, **later)
    assert reading(canary).new.failures == 1

    send(safety_incident=True)
    assert fresh(canary).state == "quarantined"


def test_a_run_that_is_sent_again_after_its_deletion_is_tied_to_its_version_again(team, live):
    run = parse_run({"id": "r1", "messages": [HELLO], "exposure": resolve(team).exposure})
    intake.take_runs([run], actor=team.agent)
    team.project.runs.all().delete()

    intake.take_runs([run], actor=team.agent)

    assert Use.objects.get().run == team.project.runs.get()


def test_long_sends_of_the_same_runs_do_not_deadlock(committing_team, monkeypatch):
    monkeypatch.setattr("memoryhub.runs.spooling.RUNS_AT_ONCE", 2)
    runs = [parse_run({"id": f"r{number}", "messages": [HELLO]}) for number in range(30)]

    taken = at_once(*(partial(intake.take_runs, each, actor=committing_team.agent) for each in (runs, runs[::-1])))

    assert set(taken) == {intake.Intake(created=30), intake.Intake(duplicates=30)}


@pytest.mark.parametrize("lost", ["version", "rollout"])
def test_an_exposure_from_after_a_restored_backup_is_refused(team, canary, lost):
    exposure = structs.replace(exposures.read(on(team, 2).exposure, team.project.id), **{lost: uuid4()})

    with pytest.raises(Invalid, match="not on record"):
        report(team, Report(exposures.issuer(team.project.id)(exposure), success=True))


def test_an_incident_after_its_canary_has_stopped_still_quarantines_it(team, canary):
    exposure = on(team, 2).exposure
    canaries.stop(canary, actor=team.reviewer)

    report(team, Report(exposure, safety_incident=True))

    assert fresh(canary).state == "quarantined"
    assert "MemoryHub quarantined support v2" in Notice.objects.get(kind="safety_incident").text


def test_batches_at_once_count_each_subject_once(committing_team):
    team = committing_team
    team.go_live()
    canary = canaries.start(team.approve(team.evaluate(team.better())), actor=team.reviewer, percent=50)
    reports = [Report(resolve(team, subject).exposure, success=True) for subject in SUBJECTS[:40]]

    assert at_once(*(lambda batch=batch: report(team, *batch) for batch in [reports, reports[::-1]] * 2)) == [None] * 4

    assert (Observation.objects.count(), Use.objects.count()) == (40, 40)
    assert reading(canary).new.subjects + reading(canary).control.subjects == 40


def test_a_clearly_better_canary_says_so_and_is_told_of_once(team, canary):
    on_canary, on_control = arms(team, canary, 140)
    api, address = team.api(team.reviewer), "skills/support/versions/2/canary/"
    tasks.watch_outcomes()
    assert api.get(address).json()["gain"] is None

    report(team, *mixed(on_canary, 35), *mixed(on_control, 2))
    tasks.watch_outcomes()
    tasks.watch_outcomes()

    reading = api.get(address).json()
    assert reading["gain"]["estimate"] == pytest.approx(66 / 140)
    assert 0 < reading["gain"]["low"] < 66 / 140 < reading["gain"]["high"] < 1
    said = "v2 is better than v1: its failure rate is 47.1 points lower (95% interval: "
    assert said in team.web(team.viewer).get(f"/p/default/{address}").text
    [notice] = api.get("notices/", {"kind": "canary_better"}).json()["results"]
    assert said in notice["text"]
    assert notice["links"][0]["url"].endswith("/versions/2/publish/")
