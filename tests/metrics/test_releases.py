"""The sentence that Metrics opens with, against calculations made apart from the product."""

import uuid
from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from benchmarks import headlines
from memoryhub.metrics import releases
from memoryhub.metrics.selection import Selection
from reviews import adoption, without_review
from skills.canary_monitor import Monitor, Tally
from skills.models import Canary, Use, Verdict
from skills.releases import canaries, publishing
from skills.releases.canary_report import read_canary
from tests.metrics.conftest import IN_MARCH, MARCH, chart, columns, march, run


def serve(version, at, outcomes):
    """Each outcome is a subject, which may be empty, and whether it was a success."""
    Use.objects.bulk_create(
        Use(version=version, key=uuid.uuid4().hex, at=at, subject_hash=subject, success=success)
        for subject, success in outcomes
    )


def strangers(successes, of):
    return [("", number < successes) for number in range(of)]


def headline(team, skill=None, **days):
    return releases.headline(Selection.of(team.viewer, skill, **MARCH | days))


@pytest.fixture
def versions(team, travel):
    """v1 is published on the 3rd, and v2 on the 10th."""

    def publish_two():
        travel(march(3))
        first = team.go_live()
        travel(march(10))
        return first, team.release(team.better())

    both = team.once(publish_two)
    travel(march(20))
    return both


@pytest.fixture
def billing(team, versions, travel):
    """Another skill, whose v2 is published on the 12th."""
    travel(march(3))
    [first] = adoption.adopt([team.draft("In use", name="billing")], actor=team.reviewer, reason="In use.")
    travel(march(12))
    second = without_review.publish_in_emergency(team.draft("Fixed", name="billing"), actor=team.admin, reason="Now.")
    travel(march(20))
    return first.version, second


@pytest.mark.parametrize(
    ("after", "text", "tone"),
    [
        (760, "Success is up 6 points since v2 (95% interval 2 to 10)", "good"),
        (620, "Success is down 8 points since v2 (95% interval 4 to 12)", "bad"),
        (720, "No clear change since v2 (95% interval −2 to 6 points)", ""),
    ],
)
def test_the_headline_agrees_with_newcombe_s_interval(team, versions, after, text, tone):
    serve(versions[0], march(5), strangers(700, 1000))
    serve(versions[1], march(11), strangers(after, 1000))
    old, new = (stats.binomtest(count, 1000).proportion_ci(method="wilson") for count in (700, after))
    gap = after / 1000 - 0.7
    low = gap - np.hypot(after / 1000 - new.low, old.high - 0.7)
    high = gap + np.hypot(new.high - after / 1000, 0.7 - old.low)

    [row] = chart(team.viewer, "releases", team.skill).records()

    assert (row["difference"], row["low"], row["high"]) == pytest.approx((gap, low, high), abs=0.002)
    assert (headline(team, team.skill).text, headline(team).tone, row["basis"]) == (text, tone, "Observation")
    assert text in team.web(team.viewer).get(f"/p/default/skills/support/metrics/{IN_MARCH}").text
    reply = team.api(team.viewer).get(f"metrics/releases/{IN_MARCH}&skill=support").json()
    assert (reply["headline"]["text"], reply["rows"]) == (text, [row])


def test_with_repeat_subjects_the_interval_agrees_with_a_bootstrap_of_subjects(team, versions):
    dice = np.random.default_rng(1)
    rates, visits = dice.beta(1.4, 0.6, 300) * 0.9, dice.integers(1, 10, (2, 300))
    successes = dice.binomial(visits, [rates, rates + 0.1])
    for version, day, counts, wins in zip(versions, (5, 11), visits, successes, strict=True):
        serve(version, march(day), [(f"s{s}", bool(n < wins[s])) for s in range(300) for n in range(counts[s])])

    def gap(chosen):
        return np.diff(successes[:, chosen].sum(1) / visits[:, chosen].sum(1))[0]

    expected = stats.bootstrap([np.arange(300)], gap, n_resamples=2000, method="percentile", rng=dice)

    [row] = chart(team.viewer, "releases").records()
    assert row["difference"] == pytest.approx(gap(np.arange(300)))
    assert (row["low"], row["high"]) == pytest.approx(tuple(expected.confidence_interval), abs=0.006)


@pytest.mark.parametrize("kind", headlines.HISTORIES)
def test_at_most_5_percent_of_200_histories_with_no_change_are_said_to_have_one(kind):
    assert headlines.claims(kind, histories=200) <= 0.05


def test_a_real_change_is_found_and_a_plain_test_would_be_fooled_by_the_same_histories():
    assert headlines.claims("1,000 subjects, once each", histories=50, gain=0.1) > 0.9
    assert headlines.claims("One subject has half of the outcomes", histories=50, judge=headlines.plain_test) > 0.5


@pytest.mark.parametrize("known_by", ["subject_hash", "session_hash"])
def test_one_unhappy_subject_is_no_fall_even_if_only_their_runs_name_them(team, versions, known_by):
    for version, day in zip(versions, (5, 11), strict=True):
        serve(version, march(day), strangers(90, 100))
    theirs = [run(team, march(12), False, versions[1], **{known_by: "one"}) for _ in range(40)]
    assert headline(team).text.startswith("No clear change in support since v2")

    team.project.runs.filter(id__in=[each.id for each in theirs]).update(**{known_by: ""})

    assert headline(team).tone == "bad"


def test_a_changing_mix_of_skills_is_no_change(team, versions, billing):
    serve(versions[0], march(5), strangers(90, 100))
    serve(billing[0], march(5), strangers(450, 900))
    serve(versions[1], march(13), strangers(810, 900))
    serve(billing[1], march(13), strangers(50, 100))

    assert columns(chart(team.viewer, "success", since=march(4).date()), "rate")[::3] == [(0.54,), (0.86,)]
    assert headline(team).text.startswith("No clear change in billing since v2")
    assert headline(team).detail.endswith("Other skills: 1 with no clear change.")


def test_several_releases_widen_each_interval_and_a_fall_leads(team, versions, billing):
    serve(versions[0], march(5), strangers(700, 1000))
    serve(versions[1], march(13), strangers(600, 1000))
    serve(billing[0], march(5), strangers(50, 100))
    serve(billing[1], march(13), strangers(90, 100))

    assert headline(team, team.skill).text == "Success is down 10 points since v2 (95% interval 6 to 14)"
    assert headline(team).text == "Success in support is down 10 points since v2 (95% interval 5 to 15)"
    assert headline(team).detail.endswith("Other skills: 1 up.")


def test_too_few_subjects_tell_nothing_however_many_outcomes_they_have(team, versions):
    serve(versions[0], march(5), strangers(0, 20))
    serve(versions[1], march(11), [(f"s{number % 19}", True) for number in range(500)])
    assert headline(team).text == "Too few outcomes to tell"
    assert "support has 20 on v1 and 19 on v2" in headline(team).detail

    serve(versions[1], march(11), strangers(1, 1))

    assert headline(team).tone == "good"


def test_only_the_latest_known_outcomes_on_each_side_count(team, versions, monkeypatch):
    monkeypatch.setattr(releases, "MOST_OUTCOMES", 30)
    serve(versions[0], march(10) - timedelta(days=31), strangers(0, 5))
    serve(versions[0], march(9), [*strangers(20, 20), ("", None)])
    serve(versions[0], march(11), strangers(0, 5))  # Pinned.
    serve(versions[1], march(9), strangers(0, 5))  # On a canary.
    serve(versions[1], march(11), strangers(0, 10))
    serve(versions[1], march(12), strangers(25, 25))

    def counted(**days):
        return columns(chart(team.viewer, "releases", **days), "before", "outcomes_before", "after", "outcomes_after")

    assert counted() == [(1, 20, 25 / 30, 30)]
    assert counted(since=march(12).date()) == [(1, 20, 1, 25)]
    assert counted(until=march(11).date()) == [(1, 20, 0, 10)]
    assert counted(until=march(9).date()) == []


def test_after_a_rollback_the_headline_is_about_the_rollback(team, versions, travel):
    serve(versions[0], march(5), strangers(90, 100))
    serve(versions[1], march(11), strangers(50, 100))
    publishing.roll_back(team.skill, actor=team.reviewer, reason="Complaints.")
    serve(versions[0], march(21), strangers(80, 100))

    assert headline(team, team.skill).text.startswith("Success is up 30 points since the rollback to v1")
    assert headline(team, team.skill, until=march(15).date()).text.startswith("Success is down 40 points since v2")
    assert columns(chart(team.viewer, "releases"), "version", "replaced", "finding") == [
        ("support v1", "v2", "Better"),
        ("support v2", "v1", "Worse"),
    ]
    assert columns(chart(team.viewer, "releases", since=march(21).date()), "version") == [("support v1",)]


def test_a_retired_skill_has_no_headline_and_coming_back_is_no_release(team, versions):
    publishing.retire(team.skill, actor=team.reviewer, reason="Unused.")
    assert headline(team, until=march(20).date()).text == "No release to compare yet"

    publishing.bring_back(team.skill, actor=team.reviewer)

    assert columns(chart(team.viewer, "releases"), "version", "replaced") == [("support v2", "v1")]
    assert headline(team).text == "Too few outcomes to tell"


@pytest.mark.parametrize(
    ("failures", "verdict", "basis", "finding"),
    [
        (200, Verdict.SAFE, "Canary", "Better"),
        (580, Verdict.SAFE, "Canary", "No clear change"),
        (200, Verdict.COLLECTING, "Observation", "Too few outcomes"),
    ],
)
def test_a_canary_with_a_verdict_speaks_for_its_release(team, versions, failures, verdict, basis, finding):
    third = canaries.start(team.approve(team.evaluate(team.better("third"))), actor=team.reviewer, percent=50)
    canary = Canary.objects.get()
    canary.monitor = Monitor(canary.margin).after([Tally(0.5, 2000 - failures, failures, 1400, 600)])
    canary.verdict = verdict
    canary.save()
    publishing.publish(third, actor=team.reviewer, reason="Go.", waive=[] if verdict == Verdict.SAFE else ["canary"])

    row = chart(team.viewer, "releases").records()[0]

    assert (row["basis"], row["finding"]) == (basis, finding)
    assert (row["low"], row["high"]) == (read_canary(canary).gain or (None, None, None))[1:]
    assert ("Measured by a canary" in team.web(team.viewer).get("/p/default/metrics/").text) == (basis == "Canary")


def test_a_run_that_also_met_a_hidden_version_is_left_out(team, versions, billing):
    candidate = team.evaluate(team.better("third"))
    run(team, march(13), False, billing[1], candidate)

    def seen_by(actor):
        return columns(chart(actor, "releases", billing[1].skill), "outcomes_after"), chart(actor, "needs-work").rows

    assert seen_by(team.reviewer) == ([(0,)], [])
    assert seen_by(team.viewer)[0] == [(1,)]


def test_the_skills_that_need_work_are_the_live_versions_with_most_failures(team, versions, billing):
    serve(versions[0], march(5), strangers(0, 50))
    serve(versions[1], march(13), strangers(0, 2))
    serve(billing[1], march(13), strangers(95, 100))
    serve(billing[1], march(40), strangers(0, 9))

    assert columns(chart(team.viewer, "needs-work"), "version", "failures", "outcomes", "rate") == [
        ("billing v2", 5, 100, 0.05),
        ("support v2", 2, 2, 1),
    ]


def test_the_headline_takes_three_queries(team, versions, billing, django_assert_num_queries):
    selection = Selection.of(team.viewer, **MARCH)
    with django_assert_num_queries(3):
        releases.headline(selection)
