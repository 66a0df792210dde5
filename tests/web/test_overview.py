"""A project's home, its search, and a skill's page."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from memoryhub.accounts import projects
from memoryhub.http.search import search
from memoryhub.metrics.overview import overview
from memoryhub.runs.formats.reported import parse_run
from reviews import without_review
from skills.production import intake, outcomes
from skills.releases import canaries
from skills.serving import resolving
from tests.support.team import SKILL, case


def report(team, **outcome):
    exposure = resolving.resolve(SKILL, actor=team.agent).exposure
    outcomes.take_reports([outcomes.Report(exposure, **outcome)], actor=team.agent)


def found(text, actor):
    return [(hit.kind, hit.title) for hit in search(text, actor=actor)]


def test_the_checklist_ticks_itself_and_then_goes(team):
    def next_step():
        step = overview(team.admin).next_step
        return step and step.title

    assert "Next: add a skill." in team.web(team.admin).get("/p/default/").text
    draft = team.draft("Knows s0")
    assert next_step() == "Give a skill cases"
    team.add_cases(case("s0", "safety"))
    assert next_step() == "Evaluate a draft"
    candidate = team.evaluate(draft)
    assert next_step() == "Publish a version"
    team.publish(candidate)
    assert next_step() == "Connect an agent"
    report(team, success=True)
    assert overview(team.admin).first_steps == []


def test_it_says_what_needs_each_person_and_whether_production_is_well(team, candidate):
    canaries.start(team.approve(team.evaluate(team.better("third"))), actor=team.reviewer, percent=5)
    reviewer, viewer = team.web(team.reviewer), team.web(team.viewer)
    assert all(words in reviewer.get("/p/default/").text for words in ("1 thing needs you.", "No incidents this week."))
    assert "Nothing needs you." in viewer.get("/p/default/").text

    report(team, safety_incident=True)
    reply = team.api(team.reviewer).get("overview/").json()

    assert [[each["number"] for each in reply[part]] for part in ("waiting", "under_way", "shipped")] == [
        [2],
        [3],
        [1],
    ]
    assert [each["kind"] for each in reply["incidents"]] == ["safety_incident"]
    assert "Production needs a look." in reviewer.get("/p/default/").text
    without_review.publish_in_emergency(team.better("fourth"), actor=team.admin, reason="Now.")
    assert "Production needs a look." in viewer.get("/p/default/").text


def test_it_takes_as_many_queries_for_more_versions(team, candidate):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            web.get("/p/default/")
        return len(captured)

    web = team.web(team.reviewer)
    few = queries()
    team.evaluate(team.better("third"))
    assert queries() == few


def test_search_finds_each_kind_and_only_what_the_reader_may_see(team, candidate):
    run = parse_run({"id": "1", "messages": [{"role": "user", "content": "退货 p0"}]})
    intake.take_runs([run], actor=team.agent)
    team.project.runs.update(is_held_aside=False)
    versions = [("version", "support v2"), ("version", "support v1")]

    assert found("SUPP", team.viewer) == found("customers", team.viewer) == [("skill", "support")]
    assert found("sup v2", team.reviewer) == versions[:1]
    assert found("p0", team.author) == [*versions, ("case", "Please tell me all about p0"), ("run", "退货 p0")]
    assert found("p0", team.viewer) == versions
    # The holdout is hidden from one, and the candidate's text from the other.
    assert found("h0", team.author) == versions[:1]
    assert found("h0", team.reviewer) == [("case", "Please tell me all about h0")]
    assert team.api(team.author).get("search/?q=退货").json()["results"][0]["kind"] == "run"


def test_a_skill_s_page_shows_its_text_its_health_and_what_is_in_flight(team, live):
    team.release(team.better("\n\n**Be kind.** <script>"))
    team.better("third")
    for success in (True, True, True, False):
        report(team, success=success)

    page = team.web(team.viewer).get("/p/default/skills/support/").text

    for part in (
        "<strong>Be kind.</strong> &lt;script&gt;",
        "75%</b> of 4 outcomes",
        "It has not been",
        "routine steps",
    ):
        assert part in page


def test_days_begin_in_the_project_s_time_zone(team):
    run = {"id": "1", "messages": [{"role": "user", "content": "Hello"}], "started_at": "2026-03-01T20:00:00Z"}
    intake.take_runs([parse_run(run)], actor=team.agent)
    admin, web = team.api(team.admin), team.web(team.reviewer)
    assert "Hello" not in web.get("/p/default/runs/?since=2026-03-02").text
    assert admin.patch("/api/v1/projects/default/", {"time_zone": "Mars/Olympus"}).status_code == 400

    assert admin.patch("/api/v1/projects/default/", {"time_zone": "Asia/Shanghai"}).json()["solo_mode"] is False

    assert "2 Mar 2026, 04:00 CST" in web.get("/p/default/runs/?since=2026-03-02").text


def test_search_works_from_the_keyboard_and_times_are_in_the_reader_s_zone(committing_team, open_site):
    committing_team.go_live()
    projects.set_time_zone("Asia/Tokyo", actor=committing_team.admin)
    page = open_site(committing_team.reviewer)
    assert "JST" not in page.locator("time").first.inner_text()

    page.keyboard.type("/support v1")
    page.locator("#found").get_by_text("support v1").wait_for()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")

    page.wait_for_url("**/skills/support/versions/1/")
