"""The review loop in a real browser."""

import pytest
from playwright.sync_api import expect

from memoryhub.accounts import projects
from memoryhub.accounts.models import Role
from skills.evaluations import tasks
from skills.models import Version
from tests.support.model import answer_what_the_skill_knows
from tests.support.team import HOLDOUT, PASSWORD, case, fresh, skill_md
from tests.web.steps import follow, press


@pytest.fixture
def team(committing_team):
    return committing_team


def vote_for_the_right_answer(page, position):
    expect(page.get_by_text(f"{position} of {len(HOLDOUT)}")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("1" if "right answer" in page.get_by_role("region", name="Left").inner_text() else "2")


def test_vote_lock_approve_publish_and_roll_back(team, candidate, open_site):
    agent = team.api(team.agent)

    def served():
        return agent.get("skills/support/resolve/").json()["version"]

    page = open_site(team.reviewer)
    follow(page, "Compare")
    for position in range(1, len(HOLDOUT) + 1):
        vote_for_the_right_answer(page, position)
    expect(page.get_by_role("button", name="Lock and reveal")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Better than v1 on the holdout, and every gate passed.")).to_be_visible()
    press(page, "Approve")
    assert served() == 1
    press(page, "Publish")
    expect(page.get_by_text("support v2 is published.")).to_be_visible()
    assert served() == 2

    page = open_site(team.add("on-call", Role.REVIEWER))
    page.goto("/p/default/skills/support/")
    follow(page, "Roll back to v1")
    page.get_by_label("Reason").fill("Customers are confused.")
    press(page, "Roll back")
    expect(page.get_by_text("Agents now receive v1.")).to_be_visible()
    assert served() == 1

    page.get_by_text("routine steps").first.wait_for()
    expect(page.locator(".timeline p:first-child")).to_contain_text(
        [
            "on-call rolled back to v1",
            "on-call quarantined v2",
            "default-reviewer published v2",
            "default-reviewer approved v2",
            "default-reviewer locked their votes on v2",
            "MemoryHub made v2 a candidate",
            "default-author started to evaluate v2",
            "default-author submitted v2",
        ]
    )


@pytest.fixture
def ten_pairs(team, live):
    more = ["h6", "h7", "h8", "h9"]
    team.add_cases(*(case(key, "holdout") for key in more))
    return team.evaluate(team.better(" ".join(more)))


def better_side(page, position):
    expect(page.get_by_text(f"{position} of 10")).to_be_visible()
    page.wait_for_load_state()
    return "Left" if "right answer" in page.get_by_role("region", name="Left").inner_text() else "Right"


def tab_to(page, control):
    for _ in range(40):
        if control.evaluate("control => control === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reached {control}.")


def test_from_sign_in_to_published_by_keyboard_alone(team, ten_pairs, open_site):
    page = open_site()
    tab_to(page, page.get_by_label("Username"))
    page.keyboard.type(team.reviewer.user.username)
    page.keyboard.press("Tab")
    page.keyboard.type(f"{PASSWORD}\n")
    tab_to(page, page.get_by_role("link", name="Compare", exact=True))
    page.keyboard.press("Enter")
    for position in range(1, 11):
        key = "1" if better_side(page, position) == "Left" else "2"
        if position == 1:
            page.keyboard.type("cShorter by 2 lines")
            page.keyboard.press("Escape")
        page.keyboard.press(key)
    expect(page.get_by_role("button", name="Lock and reveal")).to_be_focused()
    expect(page.get_by_text("Shorter by 2 lines", exact=True)).to_be_visible()
    page.keyboard.press("Enter")
    for key, name in (("a", "Approve"), ("p", "Publish")):
        expect(button := page.get_by_role("button", name=name, exact=True)).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(button).to_be_focused()
        page.keyboard.press("Enter")
    expect(page.get_by_text("support v2 is published.")).to_be_visible()

    page.goto("/p/default/skills/support/versions/2/cases/?outcome=win")
    page.keyboard.type("jjjk\n")
    expect(page.get_by_role("heading", level=1)).to_contain_text("h1")
    page.wait_for_load_state()
    page.keyboard.press("j")
    expect(page.get_by_role("heading", level=1)).to_contain_text("h2")


def test_from_sign_in_to_published_in_sixteen_clicks_without_scrolling(team, ten_pairs, open_site):
    page, clicks = open_site(viewport={"width": 1440, "height": 900}), []

    def click(control):
        expect(control).to_be_in_viewport(ratio=1)
        control.click()
        clicks.append(control)

    expect(page.get_by_label("Username")).to_be_focused()
    page.keyboard.type(team.reviewer.user.username)
    click(page.get_by_label("Password"))
    page.keyboard.type(PASSWORD)
    click(page.get_by_role("button", name="Sign in"))
    click(page.get_by_role("link", name="Compare", exact=True))
    for position in range(1, 11):
        click(page.get_by_role("button", name=f"{better_side(page, position)} is better"))
    click(page.get_by_role("button", name="Lock and reveal"))
    for region in ("Verdict", "Next step"):
        expect(page.get_by_role("region", name=region)).to_be_in_viewport(ratio=1)
    click(page.get_by_role("button", name="Approve"))
    click(page.get_by_role("button", name="Publish"))

    expect(page.get_by_text("support v2 is published.")).to_be_visible()
    assert (fresh(ten_pairs).state, len(clicks)) == ("published", 16)


def test_a_reviewer_comments_on_a_line_and_requests_changes(team, candidate, open_site):
    team.vote(candidate)
    page = open_site(team.reviewer, java_script_enabled=False)
    page.goto("/p/default/skills/support/versions/2/changes/")
    follow(page, "Side by side")
    follow(page, "Comment on new line 6")
    page.get_by_label("Add a comment").fill("Say this once.")
    press(page, "Comment")
    expect(page.get_by_role("table").get_by_text("Say this once.")).to_be_visible()
    follow(page, "Decision")
    page.get_by_label("Reason").fill("It repeats itself.")
    press(page, "Request changes")

    page = open_site(team.author)
    follow(page, "Revise")
    expect(page.get_by_role("article")).to_contain_text(["It repeats itself.", "Say this once."])


@pytest.mark.parametrize(
    "padding", ["Some words that both say. " * 10, "> - *a " * 150_000], ids=["highlighted", "1 MB"]
)
def test_a_hostile_output_is_shown_as_text_and_fetches_nothing(team, live, open_site, padding):
    lures = ["<script>document.title = 'ran'</script>", "![logo](/planted.png)", "[here](javascript:alert(1))"]
    team.model.script = lambda call: (
        f"{' '.join(lures)} {len(call.system)}\n\n{padding}" if "h0" in call.question else "right"
    )
    team.evaluate(team.better())
    page, requests = open_site(team.reviewer), []
    page.on("request", lambda request: requests.append(request.url))

    follow(page, "Compare")

    expect(page.get_by_role("button", name="Tie")).to_be_visible()
    page.wait_for_load_state()
    sides = page.locator(".panes .prose").evaluate_all("sides => sides.map(side => side.textContent.slice(0, 200))")
    assert [side.startswith(" ".join(lures)) for side in sides] == [True, True]
    expect(page.locator(".panes :is(script, img, a)")).to_have_count(0)
    expect(page.locator(".panes mark")).to_have_count(2 if len(padding) < 1000 else 0)
    assert [url for url in requests if "/static/" not in url and "/compare/" not in url] == []


def test_a_vote_survives_back_and_reload_and_can_be_changed(team, candidate, open_site):
    page = open_site(team.reviewer)
    follow(page, "Compare")
    chosen, left = page.get_by_role("button", pressed=True), page.get_by_role("region", name="Left").inner_text()

    def vote(key):
        page.wait_for_load_state()
        page.keyboard.press(key)
        page.wait_for_url("**/compare/2/")

    vote("3")
    page.go_back()
    expect(chosen).to_contain_text("Tie")
    page.reload()
    expect(chosen).to_contain_text("Tie")
    assert page.get_by_role("region", name="Left").inner_text() == left

    vote("4")
    page.keyboard.press("u")
    expect(chosen).to_contain_text("Both are bad")


def test_a_review_needs_no_javascript(team, candidate, open_site):
    page = open_site(team.reviewer, java_script_enabled=False)
    follow(page, "Compare")
    page.get_by_role("button", name="Tie").click()
    press(page, "Finish")
    press(page, "Lock and reveal")
    page.get_by_label("Waive preference").check()
    page.get_by_label("Reason").fill("The holdout is enough.")
    press(page, "Approve")

    expect(page.get_by_text("support v2 is approved.")).to_be_visible()


def test_markup_in_outputs_shows_as_text(team, live, open_site):
    markup = '</script><img src=x onerror="alert(1)"><b hx-get="/planted" hx-trigger="load">{{ 7|add:7 }}</b>'
    team.model.script = lambda call: f"{answer_what_the_skill_knows(call)} {markup}"
    team.evaluate(team.better(markup, note=markup))
    page, requests = open_site(team.reviewer), []
    page.on("request", lambda request: requests.append(request.url))

    def shows_as_text(times):
        expect(page.get_by_text(markup)).to_have_count(times)
        expect(page.locator("main img, main [hx-get='/planted']")).to_have_count(0)

    follow(page, "Compare")
    shows_as_text(2)
    press(page, "Finish")
    press(page, "Lock and reveal")
    shows_as_text(1)  # The note.
    follow(page, "Changes")
    shows_as_text(1)
    follow(page, "Cases")
    follow(page, "Please tell me all about s0")
    shows_as_text(7)
    assert not [url for url in requests if url.endswith(("/planted", "/x"))]


def test_a_newcomer_goes_from_an_empty_server_to_an_evaluation(transactional_db, model, open_site, tmp_path):
    page = open_site()
    page.goto(projects.set_up_link(""))
    page.get_by_label("Username").fill("first")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    press(page, "Create the admin")

    follow(page, "Go to: Add a skill")
    follow(page, "Write one")
    page.get_by_label("SKILL.md").fill(skill_md("Knows a b c"))
    press(page, "Save draft")

    follow(page, "Settings")
    follow(page, "Endpoints")
    follow(page, "Ollama")
    page.get_by_label("Base URL").fill(model.url)
    model.models = ["large", "small"]
    press(page, "Save")
    page.get_by_label("Model", exact=True).select_option("small")
    press(page, "Save")
    page.get_by_role("button", name="Test connection").last.click()
    expect(page.get_by_text("Answered in")).to_be_visible()

    page.goto("/p/default/skills/support/cases/import/")
    (sheet := tmp_path / "cases.csv").write_text("ticket;verdict\nAbout a;right\nAbout b;right\nAbout c;right\n")
    page.get_by_label("File").set_input_files(sheet)
    press(page, "Preview")
    page.get_by_label("Input column").select_option("ticket")
    page.get_by_label("Reference answer column").select_option("verdict")
    page.get_by_label("Role").select_option("holdout")
    page.get_by_label("Check the reference answer").select_option("contains")
    expect(page.get_by_text("Contains “right”")).to_have_count(3)
    press(page, "Import 3 cases")

    follow(page, "Queue")
    follow(page, "Evaluate")
    page.get_by_label("Endpoint").select_option("ollama")
    press(page, "Start the evaluation")
    expect(page.get_by_text("0 of 6 trials")).to_be_visible()
    tasks.run_evaluation(str(Version.objects.get().evaluation_id))

    # The page notices by itself.
    expect(page.get_by_role("heading", name="No gate failed.")).to_be_visible(timeout=30_000)


def test_a_filter_updates_the_list_and_the_address(team, live, open_site):
    team.draft("Text", name="billing")
    page = open_site(team.viewer)
    follow(page, "Skills")
    page.wait_for_load_state()

    page.get_by_label("Search", exact=True).fill("bill")

    expect(page.locator("tbody tr")).to_have_count(1)
    page.wait_for_url("**q=bill*")
    page.reload()
    expect(page.locator("tbody tr")).to_contain_text(["billing"])
