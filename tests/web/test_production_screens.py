"""Canaries and runs in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from memoryhub.evals.models import Case
from memoryhub.runs import rules
from memoryhub.runs.models import Import, Run
from skills.production import imports
from tests.support.team import fresh
from tests.web.steps import follow, press


@pytest.fixture
def team(committing_team):
    return committing_team


def test_a_canary_is_started_ramped_and_published_with_the_waiver(team, candidate, open_site):
    team.approve(candidate)
    page = open_site(team.reviewer)
    follow(page, "support v2")

    follow(page, "Set how long it runs")
    press(page, "Start the canary")
    expect(page.get_by_role("heading", name="Nothing is known yet")).to_be_visible()
    follow(page, "Change the share")
    page.get_by_label("Share of subjects").fill("25")
    press(page, "Change the share")
    expect(page.get_by_text("25% of subjects now receive v2.")).to_be_visible()
    follow(page, "Publish")
    page.get_by_label("Waive canary").check()
    page.get_by_label("Reason").fill("Too little traffic to wait.")
    press(page, "Publish")

    expect(page.get_by_text("support v2 is published.")).to_be_visible()
    assert fresh(candidate).canary.percent == 25
    follow(page, "Evidence")
    follow(page, "Ended at 25%")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Ended")


def test_runs_are_uploaded_marked_by_keyboard_and_made_into_a_case(team, live, open_site, tmp_path):
    rules.change_rules({"sample_percent": 100}, actor=team.admin)
    text = '<b hx-get="/planted" hx-trigger="load">Where is my parcel?</b>'
    runs = [{"id": number, "messages": [{"role": "user", "content": text}]} for number in "abc"]
    (log := tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    page = open_site(team.reviewer)

    follow(page, "Runs")
    follow(page, "Upload logs")
    page.get_by_label("Files").set_input_files(log)
    press(page, "Upload")
    expect(page.get_by_text("Waiting for a worker.")).to_be_visible()
    imports.work_on(Import.objects.get().id)
    follow(page, "Show the runs")
    follow(page, "Mark a sample")
    for key in "1n2":
        page.wait_for_load_state()
        with page.expect_navigation():
            page.keyboard.press(key)
    expect(page.get_by_text("No more runs in the sample")).to_be_visible()
    assert [run.success for run in Run.objects.order_by("id")] == [True, None, False]

    follow(page, text)
    expect(page.locator("[hx-get='/planted']")).to_have_count(0)
    follow(page, "Make a case up to here")
    press(page, "Save")

    expect(page.get_by_text("Case added to support.")).to_be_visible()
    assert Case.objects.values_list("role", "input").get(run__isnull=False) == ("source", text)
