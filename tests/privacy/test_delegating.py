"""An app acts for one named subject."""

import pytest

from memoryhub.audit.models import Entry
from memoryhub.memory.models import Memory
from reviews import comments
from tests.memory.writes import write
from tests.privacy.test_erasing import holding


@pytest.fixture
def app(team):
    return team.api(team.agent, "subjects")


def test_an_app_lists_corrects_and_deletes_and_each_is_audited_in_its_name(team, app):
    address, _ = write(team, "Lives in York"), write(team, "Lives in Hull", subject="bob")

    assert [each["id"] for each in app.post("subject-memory/entries/", {"subject": "ann"}).json()["results"]] == [
        str(address.id)
    ]
    corrected = app.post("subject-memory/correct/", {"subject": "ann", "id": address.id, "content": "Lives in Bath"})
    assert corrected.json()["content"] == "Lives in Bath"
    assert app.post("subject-memory/forget/", {"subject": "ann", "ids": [address.id]}).json() == {"count": 1}
    assert Memory.objects.get().content == "Lives in Hull"
    done = Entry.objects.filter(actor_id=team.agent.id).values_list("action", flat=True)
    assert {"subject.look", "memory.edit", "memory.delete"} <= set(done)


def test_it_reaches_no_other_subject_and_takes_the_scope(team, app):
    write(team, "Lives in York")
    bobs = write(team, "Lives in Hull", subject="bob")
    bodies = {
        "entries": {},
        "correct": {"id": bobs.id, "content": "x"},
        "forget": {"ids": [bobs.id]},
        "erase": {"reason": "x"},
    }

    for route, body in bodies.items():
        assert app.post(f"subject-memory/{route}/", body).status_code == 400
        for other in (team.api(team.agent), team.api(team.author)):
            assert other.post(f"subject-memory/{route}/", body | {"subject": "bob"}).status_code == 403
    for route in ("correct", "forget"):
        assert app.post(f"subject-memory/{route}/", bodies[route] | {"subject": "ann"}).status_code == 404
    assert (app.get("memories/").status_code, Memory.objects.count()) == (403, 2)


def test_erasure_reaches_labels_and_a_common_word_as_id_takes_no_comment(team, app):
    write(team, "Likes tea", subject="cust-4471", tags=["ZQX1TAG"], metadata={"ZQX2NAME": ["ZQX3VALUE"]})
    write(team, "Parcel is late", subject="", scope="task", thread="t", metadata={"for": "cust-4471"})
    write(team, "Box is damp", subject="", scope="task", thread="t", tags=["cust-4471"])
    comments.add_comment(team.better(), "The refund rule reads well.", actor=team.author)
    markers = ("ZQX1TAG", "ZQX2NAME", "ZQX3VALUE", "cust-4471")
    assert all(map(holding, markers))

    receipt = app.post("subject-memory/erase/", {"subject": "cust-4471", "reason": "Asked"}).json()
    app.post("subject-memory/erase/", {"subject": "refund", "reason": "Asked"})

    assert receipt["counts"]["memories"] == 3
    assert not holding(*markers)
    assert holding("The refund rule reads well.")


def test_an_id_that_is_nobodys_is_not_searched_for(team, app):
    write(team, "Ran on gpt-4o-mini", subject="", scope="task", thread="t")
    receipt = app.post("subject-memory/erase/", {"subject": "gpt-4o-mini", "reason": "Asked"}).json()
    assert (receipt["counts"]["memories"], Memory.objects.count()) == (0, 1)
