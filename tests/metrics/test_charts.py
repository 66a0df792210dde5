"""Each figure, against numbers that can be worked out by hand."""

from datetime import date, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memoryhub.accounts.models import Project
from memoryhub.metrics.catalog import every_chart
from memoryhub.metrics.charts import Headline, Unit
from memoryhub.metrics.figures import figure
from memoryhub.metrics.selection import Selection
from memoryhub.metrics.traffic import SLICES, failure_rates
from memoryhub.privacy import purging
from memoryhub.web.screens.metrics import TABS
from reviews import adoption
from skills.models import Use
from skills.releases import canaries
from tests.metrics.conftest import IN_MARCH, MARCH, chart, columns, march, observe, run
from tests.support.team import Team, fresh

OUTCOMES = ("day", "successes", "failures", "unknown", "rate")


def test_success_leaves_unknown_outcomes_out_and_marks_releases(team, history):
    for success in (True, True, True, False, None):
        run(team, march(4, 23), success, history[2])
    run(team, march(5), None, history[2])

    success = chart(team.viewer, "success")

    assert columns(success, *OUTCOMES, "releases") == [
        ("2025-03-03", 0, 0, 0, None, "Published support v1"),
        ("2025-03-04", 3, 1, 1, 0.75, "Published support v2"),
        ("2025-03-05", 0, 0, 1, None, ""),
        ("2025-03-06", 0, 0, 0, None, "Rolled back support v2"),
    ]
    assert columns(success, "low", "high")[1] == pytest.approx((0.3006, 0.9544), abs=1e-4)
    assert success.headline.text == "75.0% of 4 known outcomes; 2 unknown"
    marks = figure(success)["layout"]["annotations"]
    assert [(mark["x"][-2:], mark["text"]) for mark in marks] == [("03", "◆"), ("04", "◆"), ("06", "◇")]


def test_success_with_no_outcome_is_drawn_up_to_100_percent(team, live):
    assert figure(every_chart(Selection.of(team.author))["success"])["layout"]["yaxis"]["range"] == [0, 1]


def test_a_run_counts_once_whatever_it_used_and_whether_or_not_it_is_kept(team, history):
    other = team.draft("Another", name="billing")
    run(team, march(20), True, history[1], history[2], other)
    run(team, march(20), True, history[1], other).delete()
    run(team, march(20), False)
    run(team, march(20), None, other)
    Use.objects.create(version=history[1], key="an exposure with no run", at=march(20), success=True)

    def on_the_20th(skill):
        return columns(chart(team.viewer, "success", skill, since=date(2025, 3, 20)), *OUTCOMES)

    assert on_the_20th(None) == [("2025-03-20", 3, 1, 1, 0.75)]
    assert on_the_20th(team.skill) == [("2025-03-20", 3, 0, 0, 1)]


def test_a_skill_counts_the_runs_that_name_it_with_no_version_as_its_list_of_runs_does(team, live):
    run(team, march(4), True, live, skill_names=["support"], cost=0.00001)
    run(team, march(4), False, skill_names=["support"], cost=0.00003)
    run(team, march(4), False, skill_names=["billing"], cost=9)

    assert columns(chart(team.viewer, "success", team.skill), *OUTCOMES) == [("2025-03-04", 1, 1, 0, 0.5)]
    assert chart(team.viewer, "cost", team.skill).headline.text == "0.00002 a run"


def test_a_range_holds_its_first_and_last_day_whole(team):
    tick = timedelta(microseconds=1)
    for moment in (march(1) - tick, march(1), march(32) - tick, march(32)):
        run(team, moment, True)

    assert columns(chart(team.viewer, "success"), "day", "successes") == [("2025-03-01", 1), ("2025-03-31", 1)]


def test_a_day_is_the_project_s_even_in_the_api(team, history):
    Project.objects.update(time_zone="America/Los_Angeles")
    # Eight hours behind until the 9th, and then seven.
    for moment in (march(1, 7), march(1, 8), march(32, 6), march(32, 7)):
        run(team, moment, True, cost=1)
    api = team.api(team.viewer)

    def rows(name):
        return api.get(f"metrics/{name}/{IN_MARCH}").json()["rows"]

    assert [(row["day"], row["runs"]) for row in rows("cost")] == [("2025-03-01", 1), ("2025-03-31", 1)]
    assert [row["day"][-2:] for row in rows("success")] == ["01", "02", "03", "05", "31"]
    assert [row["week"] for row in rows("rollbacks")] == ["2025-02-24", "2025-03-03"]
    assert api.get("metrics/cost/").json()["until"] == "2025-03-13"


def test_only_the_gate_makes_a_difference_a_gain(team, history):
    holdout = chart(team.viewer, "holdout")

    assert columns(holdout, "version", "baseline", "finding", "wins", "losses", "cases", "difference") == [
        ("support v1", "no skill", "Not shown", 0, 0, 6, 0),
        ("support v2", "v1", "Gain", 6, 0, 6, 1),
        ("support v3", "v2", "Worse", 0, 6, 6, -1),
        ("support v4", "v1", "Not shown", 2, 0, 6, 2 / 6),
        ("support v5", "v1", "Not shown", 1, 0, 6, 1 / 6),
        ("support v6", "v1", "Not shown", 3, 0, 6, 3 / 6),
    ]
    # With only wins, Tango's lower bound is (n - z²) / (n + z²).
    assert columns(holdout, "low", "high")[1] == pytest.approx(((6 - 3.8415) / (6 + 3.8415), 1), abs=1e-4)
    assert [trace["y"] for trace in figure(holdout)["data"] if trace["meta"] == "good"] == [["support v2"]]


def test_a_version_that_was_evaluated_again_shows_its_last_result(team, history):
    team.release(team.better("again"))
    team.evaluate(history[6])

    rows = columns(chart(team.viewer, "holdout"), "version", "baseline", "losses")

    assert [row for row in rows if row[0] == "support v6"] == [("support v6", "v8", 3)]


def test_regressions(team, history):
    assert columns(chart(team.viewer, "regressions"), "version", "safety", "probes") == [
        ("support v3", 1, 1),
        ("support v5", 0, 1),
    ]


def test_the_funnel_follows_the_versions_submitted_in_the_range(team, history):
    def reached(**days):
        return columns(chart(team.viewer, "funnel", **days), "stage", "versions")

    assert reached() == [("Draft", 7), ("Evaluating", 6), ("Candidate", 4), ("Approved", 2), ("Published", 2)]
    assert [count for _, count in reached(since=date(2025, 3, 10))] == [4, 3, 2, 0, 0]


def test_rejections_count_each_failed_gate_and_outlast_a_purge(team, history):
    purging.purge(history[5], actor=team.admin, reason="It names a customer.")

    rejections = chart(team.viewer, "rejections")

    assert columns(rejections, "reason", "versions") == [
        ("Probes gate", 2),
        ("A reviewer", 1),
        ("Holdout gate", 1),
        ("Safety gate", 1),
    ]
    assert rejections.headline.text == "3 versions rejected"


def test_a_restored_version_is_not_published_twice_in_the_rollback_rate(team, history):
    team.release(team.better("again"))

    rollbacks = chart(team.viewer, "rollbacks")

    assert columns(rollbacks, "week", "published", "rolled_back", "rate") == [
        ("2025-03-03", 2, 1, 0.5),
        ("2025-03-10", 1, 0, 0),
    ]
    assert rollbacks.headline.text == "33%: 1 of 3"


def test_queue_age_is_in_whole_hours(team, history, travel):
    team.draft("A later draft")
    travel(march(14, 4) + timedelta(minutes=59))

    assert columns(chart(team.viewer, "queue-age"), "state", "versions", "median", "longest") == [
        ("Draft", 2, 16, 28),
        ("Candidate", 1, 52, 52),
    ]


def test_a_short_wait_does_not_show_as_none():
    assert [Unit.HOURS.show(hours) for hours in (0, 0.005, 0.04, 1.5)] == ["0 h", "18 s", "2 min", "1.5 h"]


def test_time_to_decision_leaves_adoption_out(team, history):
    adopted = team.draft("In use already", name="billing")
    adoption.adopt([adopted], actor=team.reviewer, reason="In use.")

    waits = chart(team.viewer, "decision-time")

    assert fresh(adopted).state == "published"
    assert columns(waits, "week", "decisions", "median", "longest") == [
        ("2025-03-03", 2, 3, 6),
        ("2025-03-10", 1, 2, 2),
    ]
    assert waits.headline.text == "A median of 2 h"


@pytest.mark.parametrize(
    ("name", "mean", "headline"),
    [
        ("tokens", 150, Headline("150 a run, against 200 in the 31 days before")),
        ("cost", 0.375, Headline("0.375 a run, against 0.25 in the 31 days before")),
        ("latency", 2000, Headline("2,000 ms a run")),
    ],
)
def test_expenses_average_the_runs_that_report_them_and_are_not_judged(team, live, name, mean, headline):
    run(team, march(-5), True, live, input_tokens=150, output_tokens=50, cost=0.25)
    run(team, march(4), True, live, input_tokens=90, output_tokens=10, cost=0.25, latency_ms=1000)
    run(team, march(4), False, live, input_tokens=150, output_tokens=50, cost=0.5, latency_ms=3000)
    run(team, march(4), True, live, input_tokens=7)
    run(team, march(4), True, input_tokens=2**31 - 1, output_tokens=2**31 - 1, cost=9, latency_ms=9)

    expense = chart(team.viewer, name, team.skill)

    assert (columns(expense, "day", "mean", "runs"), expense.headline) == ([("2025-03-04", mean, 2)], headline)
    assert columns(chart(team.viewer, name), "runs") == [(3,)]


@pytest.fixture
def canary(team, candidate):
    return canaries.start(team.approve(candidate), actor=team.reviewer, percent=50).canary


def test_a_canary_s_arms_accumulate_apart(canary):
    observe(canary, march(1), on_canary=True, subjects=4, failures=3)
    observe(canary, march(2), on_canary=False, subjects=5, failures=0)
    observe(canary, march(3), on_canary=True, subjects=6, failures=2)

    rates = failure_rates(canary)

    assert columns(rates, "arm", "subjects", "failures", "rate") == [
        ("Canary", 4, 3, 0.75),
        ("Control", 5, 0, 0),
        ("Canary", 10, 5, 0.5),
    ]
    assert columns(rates, "low", "high")[2] == pytest.approx((0.2366, 0.7634), abs=1e-4)


@pytest.mark.parametrize(
    ("later", "reach"), [(timedelta(milliseconds=3), timedelta(minutes=4, milliseconds=3)), (timedelta(hours=1), None)]
)
def test_only_outcomes_that_came_together_get_a_wider_time_axis(canary, later, reach):
    observe(canary, march(1), on_canary=True, subjects=4, failures=3)
    observe(canary, march(1) + later, on_canary=False, subjects=5, failures=0)

    ends = figure(failure_rates(canary))["layout"]["xaxis"].get("range")

    assert (ends and datetime.fromisoformat(ends[1]) - datetime.fromisoformat(ends[0])) == reach


def test_a_canary_s_chart_exports(team, canary):
    observe(canary, march(1), on_canary=True, subjects=4, failures=3)
    web, page = team.web(team.viewer), "/p/default/skills/support/versions/2/canary/"

    assert 'href="?format=csv"' in web.get(page).text
    assert b'"Canary",0.75' in web.get(page, {"format": "csv"}).getvalue()


def test_an_ended_canary_with_no_outcome_promises_no_chart(team, canary):
    assert "once agents report" in failure_rates(canary).when_empty

    ended = canaries.stop(canary.version, actor=team.reviewer).canary

    assert failure_rates(ended).when_empty.startswith("It ended with no outcome.")


def test_a_canary_s_table_stays_short(canary):
    assert failure_rates(canary).rows == []
    observe(canary, march(1), on_canary=True, subjects=1, failures=1)
    assert columns(failure_rates(canary), "subjects") == [(1,)]
    for hour in range(1, 100):
        observe(canary, march(1) + timedelta(hours=hour), on_canary=True, subjects=1, failures=0)

    rows = columns(failure_rates(canary), "subjects", "failures")

    assert (len(rows) <= SLICES + 1, rows[-1]) == (True, (100, 1))


def test_another_project_or_skill_sees_none_of_it(team, history, model):
    run(team, march(4), True, history[2], input_tokens=1, output_tokens=1, cost=1, latency_ms=1)
    other = team.draft("Another", name="billing").skill

    def filled(actor, skill=None):
        return {name for name, each in every_chart(Selection.of(actor, skill, **MARCH)).items() if each.rows}

    assert len(filled(team.viewer)) == 14
    assert filled(team.viewer, other) == {"funnel", "queue-age"}
    assert filled(Team(model, "other").viewer) == set()


def test_the_number_of_queries_does_not_grow_with_the_data(team, history):
    client = team.web(team.admin)

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert {client.get("/p/default/metrics/", {"tab": tab}).status_code for tab in TABS} == {200}
        return len(captured)

    run(team, march(7), False, history[1])
    before = queries()
    for day in range(7, 10):
        run(team, march(day), False, team.release(team.better(f"day {day}")), cost=1)
        team.evaluate(team.draft(f"Fails {day}"))
        team.draft("Another", name=f"skill-{day}")

    assert queries() == before
