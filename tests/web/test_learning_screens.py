import json
import re

from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from memoryhub.evolution.models import Card
from memoryhub.evolution.proposals import making
from tests.evolution.conftest import Shop, called
from tests.web.steps import follow, press


def test_an_author_goes_from_a_cluster_to_a_draft_and_from_its_passage_to_the_two_runs(committing_team, open_site):
    team = committing_team
    team.go_live()
    shop = Shop(team)
    shop.run("Refund my order", "Refunded, I hope.")
    shop.run("Refund my order", "Found and refunded.", between=called("find_order"), success=True)
    page = open_site(team.author)

    follow(page, "Learning")
    follow(page, "Refund my order")
    follow(page, "Learn from its failures")
    team.model.script = lambda call: json.dumps({"cue": "Refunds", "lesson": "Call find_order first."})
    page.locator("[name=endpoint_name]").select_option("scripted")
    press(page, "Start")
    expect(page.get_by_text("Running").last).to_be_visible()
    making.work(*making.waiting())
    follow(page, "Read the draft")
    expect(page.get_by_text("Call find_order first.").first).to_be_visible()
    follow(page, str(Card.objects.get()).capitalize())

    failed, successful = (
        page.get_by_text(text).bounding_box() for text in ("Refunded, I hope.", "Found and refunded.")
    )
    assert failed["x"] + failed["width"] < successful["x"]


def test_a_diagnosis_and_a_card_are_written_in_forms(team, live):
    shop, web = Shop(team), team.web(team.author)
    failed, successful = shop.run("Refund me"), shop.run("Refund me", success=True)

    page = web.post(f"/p/default/runs/{failed.id}/diagnosis/", {"cause": "tool", "steps": "1, 2"}, follow=True)
    assert "A tool failed" in page.text
    address, words = f"/p/default/learning/cards/from-run/{failed.id}/", {"cue": "Refunds", "lesson": "Be kind."}
    assert "From the failed run “Refund me”" in web.get(address).text
    assert "A failure alone is no contrast" in web.post(address, words).text
    web.post(address, words | {"successful": successful.id, "skill": "support"})
    assert Card.objects.get().contrasts.get().successful == successful


def test_the_sample_card_imports_once_its_runs_exist_and_is_refused_on_the_form_until_then(team, live):
    shop, web, address = Shop(team), team.web(team.author), "/p/default/learning/cards/import/"
    sample = re.findall(r"(?s)<pre.*?>(.*)</pre>", web.get(address).text)[0].replace("returns", "support")

    def send():
        return web.post(address, {"file": SimpleUploadedFile("EXPERIENCE.md", sample.encode())}, follow=True)

    refused = send()
    assert (refused.status_code, "No card was imported. Line 3" in refused.text) == (400, True)

    shop.run("Refund me", id="chat-1")
    shop.run("Refund me", id="chat-2", success=True)
    assert "1 new" in send().text


def test_a_reviewer_attaches_ticked_runs_writes_a_note_and_exports(committing_team, open_site):
    team = committing_team
    team.go_live()
    shop = Shop(team)
    shop.run("Refund my order", version=None)
    shop.run("Track my parcel", version=None)
    page = open_site(team.reviewer)

    follow(page, "Runs")
    page.get_by_role("row", name="Refund my order").get_by_role("checkbox").check()
    press(page, "Attach the ticked…")
    page.get_by_label("Skill").select_option("support")
    press(page, "Attach")
    expect(page.get_by_text("Track my parcel")).to_have_count(0)
    follow(page, "Refund my order")
    page.get_by_label("Note").fill("It should ask for the order number.")
    press(page, "Mark as a failure")
    follow(page, "Runs")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export JSONL").click()

    runs = [json.loads(line) for line in download.value.path().read_text().splitlines()]
    assert [(run["attached_to"], run["note"]) for run in runs] == [
        ([], ""),
        (["support"], "It should ask for the order number."),
    ]
