"""`open_site` fails a test on any script error or CSP refusal."""

import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from memoryhub.metrics.figures import figure
from memoryhub.web.screens.metrics import TABS
from skills.releases import canaries
from tests.metrics.conftest import IN_MARCH, chart, live_through_march, march, observe, run
from tests.web.test_every_screen import faults

METRICS = f"/p/default/metrics/{IN_MARCH}"
TABLES = {"releases", "needs-work", "uptake", "gain-matrix"}


@pytest.fixture
def team(committing_team, travel):
    team = committing_team
    versions = live_through_march(team, travel)
    canary = canaries.start(team.approve(versions[6]), actor=team.reviewer, percent=50).canary
    for day in range(-2, 14):
        for n in range(8):
            usage = {"input_tokens": 900 - 20 * day, "output_tokens": n, "cost": 0.004, "latency_ms": 800 + day * n}
            run(team, march(day), n > day % 3, versions[1], **usage)
        observe(canary, march(day), on_canary=True, subjects=10, failures=day % 5)
        observe(canary, march(day), on_canary=False, subjects=10, failures=day % 3)
    return team


@pytest.mark.slow
def test_every_chart_draws_under_the_csp_in_both_themes_and_on_a_phone(team, open_site):
    page = open_site(team.admin)

    tabs = [(f"{METRICS}&tab={tab}", len({*names} - TABLES)) for tab, names in TABS.items()]

    for path, count in (*tabs, ("/p/default/skills/support/versions/6/canary/", 1)):
        page.emulate_media(color_scheme="light")
        page.goto(path)
        expect(page.locator(".figure:has(.point)")).to_have_count(count)
        expect(page.locator(".main-svg").first).to_have_css("background-color", "rgb(255, 255, 255)")
        for summary in page.locator(".chart summary").all():
            summary.click()

        assert faults(page) == []
        expect(page.locator(".main-svg").first).to_have_css("background-color", "rgb(17, 19, 23)")


def test_a_point_opens_that_day_s_runs(team, open_site):
    page = open_site(team.author)
    page.goto(METRICS)

    page.locator("#success .point").nth(6).click(force=True)

    page.wait_for_url("**/runs/?since=2025-03-07&until=2025-03-07")
    expect(page.locator("#results tbody tr")).to_have_count(8)


def test_markup_in_a_label_stays_text(team, open_site):
    markup = '<a href="/sign-out/">R&amp;D</a> %{x}'
    marked_up = replace(chart(team.viewer, "rejections"), rows=[{"reason": markup, "versions": 1}])
    page = open_site(team.viewer)
    page.goto(f"{METRICS}&tab=evaluations")

    page.locator("#rejections script").evaluate(
        "(script, json) => { script.textContent = json; drawFigures() }", json.dumps(figure(marked_up))
    )

    expect(page.locator("#rejections .ytick")).to_have_text(markup)
    expect(page.locator("#rejections svg a")).to_have_count(0)


def test_the_tables_need_no_javascript(team, open_site):
    page = open_site(team.viewer, java_script_enabled=False)
    page.goto(f"{METRICS}&tab=evaluations")

    page.locator("#regressions summary").click()

    expect(page.locator("#regressions").get_by_role("link", name="support v3")).to_be_visible()
