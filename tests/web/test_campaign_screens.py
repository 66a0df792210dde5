from playwright.sync_api import expect

from memoryhub.campaigns.models import Campaign
from tests.support.campaigns import add_topics, script, work
from tests.web.steps import follow, press


def test_an_author_plans_a_campaign_watches_it_and_sends_its_winner_to_review(committing_team, open_site):
    team, edits = committing_team, [{"new": text, "hypothesis": text} for text in ("Know sizes", "<b>Forget returns")]
    add_topics(team, team.draft("Know returns").skill, ["returns", "sizes"], each=6)
    script(team.model, lambda task, data: {"edits": edits * ("of this domain" in task)})
    page = open_site(team.author)

    follow(page, "Learning")
    follow(page, "Campaigns")
    follow(page, "Plan one")
    page.get_by_label("Skill").select_option("support")
    press(page, "Choose Harness²")
    for label in ("Solver", "Proposer"):
        page.get_by_label(label).select_option("scripted")
    for label, value in {"Rounds": "1", "Repeats": "2", "Selection set (%)": "50", "Token budget": "9"}.items():
        page.get_by_label(label).fill(value)
    press(page, "Estimate the cost")
    expect(page.get_by_role("alert")).to_contain_text("Raise the budget")
    page.get_by_label("Token budget").clear()
    press(page, "Estimate the cost")
    press(page, "Start")
    press(page, "Pause")
    press(page, "Resume")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Running")

    work(Campaign.objects.get())

    expect(page.get_by_role("heading", level=1)).to_contain_text("Found a change", timeout=60_000)
    expect(page.locator("#context .figure .point")).to_have_count(3, timeout=60_000)
    address = page.url
    follow(page, "Attempt 2")
    expect(page.locator("ins, .added").get_by_text("<b>Forget returns")).to_be_visible()
    page.get_by_role("link", name="0 of 6").click()
    page.locator("details summary").filter(has_text="train-").first.click()
    expect(page.get_by_text("wrong", exact=True).first).to_be_visible()
    page.goto(address)
    press(page, "Send to review")
    expect(page.get_by_role("heading", level=1)).to_contain_text("support v2")
