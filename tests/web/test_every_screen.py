"""Each screen, full and empty, in a real browser: accessible in both themes, and no wider than a phone."""

import pytest
from axe_playwright_python.base import AXE_SCRIPT

from memoryhub.accounts import projects
from memoryhub.accounts.access import Actor
from memoryhub.audit.models import Channel
from reviews import comments, decisions, voting
from skills.production import outcomes
from skills.releases import canaries
from skills.serving import resolving
from tests.support.model import Raw, answer_what_the_skill_knows
from tests.support.routes import every_route, fetch, furnish
from tests.support.team import PASSWORD, SKILL, case, set_up_token

LONG = "退货期限是多久？我们的政策已经更新。" * 6 + " " + "unbroken" * 30
# These show something different for a version or an evaluation in each state.
FOR_EACH_STATE = {"version", "evaluation", "changes", "version-cases", "evidence"}


@pytest.fixture
def busy_team(committing_team):
    team = committing_team
    team.model.script = lambda call: f"{answer_what_the_skill_knows(call)} {LONG}"
    team.go_live()
    team.add_cases(case("long", "probe", input=LONG, expected=LONG), case("t0", "train"))
    team.release(team.better("second", **{"scripts/run.sh": "#!/bin/sh\n"}))
    team.evaluate(team.draft("Fails safety"))
    team.draft("A draft", **{"SKILL.md": "---\nname: support\ndescription: Use when: asked\n---\nText"})
    team.start(team.better("running"))
    team.approve(team.evaluate(team.better("approved")))
    canaries.start(team.approve(team.evaluate(team.better("canary"))), actor=team.reviewer, percent=50)
    served = [resolving.resolve(SKILL, actor=team.agent, subject=str(number)) for number in range(30)]
    outcomes.take_reports([outcomes.Report(each.exposure, success=True) for each in served], actor=team.agent)
    team.add_cases(case("vote", "holdout", input=f"{LONG} vote", checks=[{"type": "llm-rubric", "value": LONG}]))
    decidable = team.vote(team.evaluate(team.better(f"vote {LONG}", note=LONG)), by=team.admin)
    comments.add_comment(decidable, LONG, actor=team.author)
    comments.add_comment(decidable, LONG, actor=team.author, path="SKILL.md", line=6)
    decisions.request_changes(team.better("returned", by=team.admin), actor=team.reviewer, reason=LONG)
    voting.start_review(team.evaluate(team.better("blind")), actor=team.admin)
    team.model.script = lambda call: Raw(401)
    team.evaluate(team.better("stopped"))
    team.draft("To adopt", name="a-skill-with-quite-a-long-name-that-was-never-published")
    team.api(team.agent)
    furnish(team, team.admin)
    return team


def screens(team):
    """The address of each page that opens, by the name of its route."""
    client, found = team.web(team.admin), {}
    for route in every_route(team):
        if not route.is_api and (route.name not in found or route.name in FOR_EACH_STATE):
            status, text = fetch(client, "get", route.path)
            if status == 200 and "<html" in text and route.name != "report":  # That one is a download.
                found.setdefault(route.name, []).append(route.path)
    return found


def faults(page):
    page.evaluate(AXE_SCRIPT)
    found = []
    # Only colours differ in the dark.
    for theme, only in (("light", {}), ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]})):
        page.emulate_media(color_scheme=theme)
        found += [
            (page.url, theme, violation["id"], violation["nodes"][0]["html"][:200])
            for violation in page.evaluate("only => axe.run({resultTypes: ['violations'], ...only})", only)[
                "violations"
            ]
            if violation["impact"] in ("serious", "critical")
        ]
    page.set_viewport_size({"width": 360, "height": 740})
    if (width := page.evaluate("document.documentElement.scrollWidth")) > 360:
        found.append((page.url, f"{width}px wide on a phone"))
    page.set_viewport_size({"width": 1280, "height": 800})
    return found


def visit(page, paths):
    found = []
    for path in paths:
        page.goto(path)
        if path == "/api/docs/":
            page.locator(".opblock").first.wait_for()
        found += faults(page)
    return found


@pytest.mark.slow
def test_full_screens(busy_team, open_site):
    by_name, page = screens(busy_team), open_site(busy_team.admin)
    assert {"queue", "pair", "lock", "approve", "result", "rollback", "import-preview", "api-docs"} <= set(by_name)

    found = visit(page, [path for paths in by_name.values() for path in paths])

    for form, button in (("settings/tokens/new/", "Create token"), ("adopt/", "Adopt and publish")):
        page.goto(f"/p/default/{form}")
        page.get_by_role("textbox").fill("Some words")
        with page.expect_navigation():
            page.get_by_role("button", name=button).click()
        found += faults(page)
    assert not found, "\n".join(map(str, found))


def test_empty_screens_and_refusals(transactional_db, model, open_site):
    found = faults(open_site())
    admin = projects.create_first_admin("first", PASSWORD, token=set_up_token())
    found += faults(open_site())
    page = open_site(Actor.of(admin, "default", Channel.WEB))

    found += visit(
        page,
        [
            f"/p/default/{path}"
            for path in (
                "",
                "skills/",
                "evaluations/",
                "adopt/",
                "settings/tokens/",
                "runs/",
                "metrics/",
                "inbox/",
                "memory/",
                "learning/",
            )
        ],
    )
    found += visit(page, ["/p/default/skills/nothing/", "/nothing/"])
    page.goto("/p/default/write/")
    page.get_by_label("SKILL.md").fill("No name")
    page.get_by_role("button", name="Save draft").click()
    page.get_by_role("alert").wait_for()

    assert found + faults(page) == []
