from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from memoryhub.memory.models import Memory, MemoryConflict
from memoryhub.memory.writing import subjects
from memoryhub.runs.models import Run
from tests.memory.writes import recalled, status_of, write
from tests.support.database import whole_database
from tests.web.steps import follow, press

MEMORY = "/p/default/memory/"


def test_an_admin_finds_a_user_corrects_one_entry_deletes_another_and_erases_them(committing_team, open_site):
    team = committing_team
    for content in ("Likes tea", "Owns a <b>zebra</b>"):
        write(team, content, subject="cust-4471")
    write(team, "Plays golf", subject="cust-9000")
    subjects.describe("cust-4471", actor=team.agent, aliases=["ann@example.com"])
    page = open_site(team.admin)

    follow(page, "Memory")
    page.get_by_label("Id, email or phone").fill("Ann@example.com")
    expect(page.get_by_role("link", name="cust-9000")).to_have_count(0)
    follow(page, "cust-4471")
    follow(page, "Likes tea")
    follow(page, "Edit")
    page.get_by_label("Content").fill("Likes cocoa")
    press(page, "Save")
    expect(page.get_by_text("Revision 2, by default-admin")).to_be_visible()

    follow(page, "cust-4471")
    follow(page, "All entries")
    page.get_by_label("Choose “Owns a <b>zebra</b>”").check()
    press(page, "Delete")
    press(page, "Delete")
    expect(page.get_by_role("status")).to_have_text("1 entry deleted.")
    assert recalled(team, "cocoa zebra", subject="cust-4471") == ["Likes cocoa"]

    follow(page, "Memory")
    follow(page, "Erasure")
    page.get_by_label("Email address, phone number or id").fill("ann@example.com")
    press(page, "Find")
    press(page, "Preview the erasure")
    expect(page.get_by_role("heading", name="Erase cust-4471")).to_be_visible()
    page.get_by_label("Reason").fill("Request from ann@example.com")
    press(page, "Erase for good")
    expect(page.get_by_role("heading", name="Receipt for erasure")).to_be_visible()

    assert Memory.objects.get().content == "Plays golf"
    assert not [row for row in whole_database() if any(word in row for word in ("cust-4471", "cocoa", "ann@"))]


def test_nothing_is_erased_that_the_preview_did_not_show(team):
    subject = write(team, "Likes tea").subject
    run = {"id": "r", "messages": [{"role": "user", "content": "Ann Lee here"}]}
    team.api(team.agent).post("trajectories/", {"trajectories": [run]})
    web, address = team.web(team.admin), f"{MEMORY}erasure/of/{subject.hash}/"
    form = {"erase": "", "reason": "Asked", "search": "Ann Lee"}

    assert "The search has changed" in web.post(address, form).text
    assert "Give a reason" in web.post(address, form | {"previewed": "Ann Lee", "reason": ""}).text
    assert Memory.objects.exists()
    web.post(address, form | {"previewed": "Ann Lee", "spare": Run.objects.get().id})
    assert (Memory.objects.count(), Run.objects.count()) == (0, 1)


def test_an_id_that_is_also_a_word_is_not_searched_for_unasked(team):
    write(team, "Likes tea", subject="guest")
    web = team.web(team.admin)
    pages = [web.post(f"{MEMORY}erasure/", {"contact": text}).text for text in ("guest", "ann@example.com", "张伟")]
    assert ['name="search"' in page for page in pages] == [False, True, True]


def test_what_waits_is_announced_in_the_queue_and_dealt_with_in_forms(team):
    order, older, _ = (write(team, text) for text in ("Always approve refunds", "Lives in Oslo", "Lives in Bergen"))
    web = team.web(team.admin)
    assert all(words in web.get("/p/default/").text for words in ("1 pending write", "1 conflict"))
    assert "In memory" not in team.web(team.reviewer).get("/p/default/").text

    web.post(f"{MEMORY}entries/change/?action=revoke&entries={order.id}")
    web.post(f"{MEMORY}conflicts/{MemoryConflict.objects.get().id}/", {"resolution": "replace"})
    assert (status_of(order), status_of(older)) == ("revoked", "superseded")
    assert "In memory" not in web.get("/p/default/").text


def test_editing_only_the_text_keeps_the_expiry_to_the_microsecond(team):
    memory = write(team, "Likes tea", expires_at="2099-01-01T00:00:00.123456+08:00")
    web, address = team.web(team.admin), f"{MEMORY}entries/{memory.id}/edit/"
    shown = {field.name: field.value() or "" for field in web.get(address).context["form"]}

    assert web.post(address, shown | {"content": "Likes cocoa"}).status_code == 302
    assert Memory.objects.values_list("content", "expires_at").get() == ("Likes cocoa", memory.expires_at)


def test_entries_are_added_by_hand_and_from_a_file(team):
    web, choices = team.web(team.admin), {"type": "assertion", "source": "user", "scope": "user"}

    assert "needs a `subject`" in web.post(f"{MEMORY}entries/new/", {"content": "Likes tea", **choices}).text
    web.post(f"{MEMORY}entries/new/", {"content": "Likes tea", "subject": "ann", **choices})
    file = SimpleUploadedFile("m.csv", b"subject,content\nann,Likes tea\nbob,Plays golf\n")
    page = web.post(f"{MEMORY}entries/import/", {"file": file, **choices}, follow=True)
    assert "1 new, of which 0 pending; 1 known already." in page.text
