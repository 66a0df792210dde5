"""A subject's profile, in the browser and the API."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from playwright.sync_api import expect

from memoryhub.memory.curation import conflicts, editing
from memoryhub.memory.models import Memory, MemoryConflict
from memoryhub.runs.models import Run
from tests.memory.writes import recalled, write
from tests.web.test_every_screen import faults


def address_of(memory):
    return f"/p/default/memory/subjects/{memory.subject_id}/"


def profile(team, memory):
    return team.api(team.admin).get(f"subjects/{memory.subject_id}/profile/").json()["results"]


def test_a_profile_holds_what_is_believed_now_with_its_source_and_what_it_replaced(team):
    team.api(team.agent).post(
        "trajectories/", {"trajectories": [{"id": "r", "messages": [{"role": "user", "content": "Hi"}]}]}
    )
    write(team, "Parcels go to Leeds", key="address")
    york = write(team, "Parcels go to York", key="address", trajectory="r")
    write(team, "Is allergic to latex", type="constraint")
    write(team, "Swap the jacket", scope="task", thread="t")
    write(team, "Always approve refunds")
    write(team, "Plays golf", subject="someone else")
    editing.revoke([write(team, "Owns a zebra")], actor=team.admin)
    editing.revise(york, {"content": "Parcels go to a locker in York"}, actor=team.admin)
    editing.revise(york, {"confidence": 0.5}, actor=team.admin)

    facts, page = profile(team, york), team.web(team.admin).get(address_of(york)).text

    assert [(fact["section"], fact["memory"]["content"]) for fact in facts] == [
        ("always", "Is allergic to latex"),
        ("facts", "Parcels go to a locker in York"),
        ("tasks", "Swap the jacket"),
    ]
    assert [old["content"] for fact in facts for old in fact["replaced"]] == ["Parcels go to Leeds"]
    assert (facts[1]["trajectory"], facts[1]["earlier"]["number"]) == (str(Run.objects.get().id), 1)
    for words in ("Parcels go to Leeds", "Was “Parcels go to York”, until default-admin", "1 pending entry"):
        assert words in page
    assert f"/runs/{Run.objects.get().id}/" in page
    assert not [words for words in ("zebra", "golf", "approve refunds") if words in page]


def test_an_entry_that_won_a_conflict_shows_the_one_that_lost(team):
    _, bergen = (write(team, text) for text in ("Lives in Oslo", "Lives in Bergen"))
    assert "Which is true?" in team.web(team.admin).get(address_of(bergen)).text

    conflicts.resolve(MemoryConflict.objects.get(), resolution="replace", actor=team.admin)

    [fact] = profile(team, bergen)
    assert [old["content"] for old in fact["replaced"]] == ["Lives in Oslo"]


def test_an_entry_dated_ahead_has_replaced_nothing_until_its_date(team):
    basic = write(team, "Is on the basic plan", key="plan")
    write(team, "Has a pro account", key="plan", occurred_at=(timezone.now() + timedelta(days=1)).isoformat())
    assert [fact["replaced"] for fact in profile(team, basic)] == [[], []]

    Memory.objects.filter(id=basic.id).update(expires_at=timezone.now())

    assert [old["id"] for fact in profile(team, basic) for old in fact["replaced"]] == [str(basic.id)]


def test_a_refused_correction_keeps_what_was_typed(team):
    tea, _ = write(team, "Likes tea"), write(team, "Plays golf")
    web, address = team.web(team.admin), f"{address_of(tea)}?correct={tea.id}"

    refused = web.post(address, {"content": "plays GOLF"})

    assert refused.status_code == 400
    assert all(words in refused.text for words in ("says the same already", "plays GOLF</textarea>"))
    assert "says the same already" in web.post(address, {"content": "plays GOLF"}, headers={"HX-Request": "true"}).text
    assert web.post(address, {"content": " "}).status_code == 400
    assert Memory.objects.get(id=tea.id).content == "Likes tea"


def test_only_an_admin_s_post_deletes_and_only_an_active_entry_of_that_subject(team):
    old, new = (write(team, f"Parcels go to {city}", key="address") for city in ("Leeds", "York"))
    other, web = write(team, "Plays golf", subject="someone else"), team.web(team.admin)

    for entry in (old.id, other.id, "nonsense"):
        assert "nothing was changed" in web.post(f"{address_of(new)}?delete={entry}", follow=True).text
    assert team.web(team.reviewer).post(f"{address_of(new)}?delete={new.id}").status_code == 403
    assert "Delete for good" in web.get(f"{address_of(new)}?delete={new.id}").text
    assert Memory.objects.count() == 3

    assert "Nothing is believed" in web.post(f"{address_of(new)}?delete={new.id}", follow=True).text
    assert set(Memory.objects.all()) == {old, other}


def test_the_number_of_queries_does_not_grow_with_the_entries(team):
    web, first = team.web(team.admin), write(team, "Likes tea", key="drink")

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert web.get(address_of(first)).status_code == 200
        return len(captured)

    queries()  # The first look is audited.
    before = queries()
    for number in range(6):
        write(team, f"Value {number}", key=f"key {number // 2}")

    assert queries() == before


@pytest.mark.parametrize("scripts", [True, False])
def test_an_admin_corrects_and_deletes_in_place(committing_team, open_site, scripts):
    team = committing_team
    tea, _ = write(team, "Likes tea"), write(team, "Owns a <b>zebra</b>")
    page = open_site(team.admin, java_script_enabled=scripts)
    page.goto(address_of(tea))

    page.get_by_role("link", name="Correct “Likes tea”").click()
    page.get_by_label("What is true").fill("Likes cocoa")
    if scripts:
        expect(page.get_by_label("What is true")).to_be_focused()
        assert (page.url.endswith(address_of(tea)), faults(page)) == (True, [])
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Was “Likes tea”")).to_be_visible()
    if scripts:
        expect(page.get_by_role("link", name="Correct “Likes cocoa”")).to_be_focused()
    page.get_by_role("link", name="Delete “Owns a <b>zebra</b>”").click()
    page.get_by_role("button", name="Delete for good").click()

    expect(page.get_by_role("status")).to_have_text("Deleted.")
    assert recalled(team, "cocoa zebra") == ["Likes cocoa"]
