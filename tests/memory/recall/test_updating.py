"""A later statement takes an earlier one's place, with no key."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from memoryhub.audit.models import Entry
from memoryhub.llm import embeddings
from memoryhub.memory import rules, tasks
from memoryhub.memory.curation import editing
from memoryhub.memory.models import Memory, MemoryConflict, Passage
from memoryhub.memory.writing.drafts import parse_draft
from memoryhub.memory.writing.remembering import remember
from tests.memory.recalling import ask, found
from tests.memory.writes import status_of, write
from tests.support.model import Raw

pytestmark = pytest.mark.usefixtures("memory_models")
OLD, NEW = "My home is Leeds", "My home is York"


def served(team, query, **options):
    return [(each["content"], each["outdated"]) for each in ask(team, query, "ann", **options)["memories"]]


def test_a_change_is_settled_before_a_recall_serves_it_and_one_click_undoes_it(team):
    old, _ = write(team, OLD), write(team, NEW)
    assert status_of(old) == "active"

    assert served(team, "Which city?") == [(NEW, False)]
    assert Entry.objects.filter(action="memory.supersede", object_id=old.id).count() == 1
    web, undo = team.web(team.admin), f"/p/default/memory/conflicts/{MemoryConflict.objects.get().id}/undo/"
    for page in (f"subjects/{old.subject_id}", f"entries/{old.id}"):
        shown = web.get(f"/p/default/memory/{page}/").text
        assert (undo in shown, "99% sure" in shown) == (True, True)
    web.get(undo)
    assert status_of(old) == "superseded"

    web.post(undo)
    write(team, OLD)
    assert sorted(served(team, "Which city?")) == [(OLD, False), (NEW, False)]


def test_when_unsure_both_stay_and_the_later_is_first_whatever_the_query(team):
    old, _ = write(team, "Prefers green tea"), write(team, "Prefers coffee")
    assert served(team, "green tea") == [("Prefers coffee", False), ("Prefers green tea", True)]

    admin = team.api(team.admin)
    later, earlier = admin.get(f"subjects/{old.subject_id}/profile/").json()["results"]
    assert (earlier["outdated"], later["outdated"]) == (True, False)
    assert team.api(team.agent).post(f"conflicts/{later['guesses'][0]['id']}/undo/").status_code == 403
    admin.post(f"conflicts/{later['guesses'][0]['id']}/undo/")
    assert served(team, "green tea") == [("Prefers green tea", False), ("Prefers coffee", False)]


def test_a_correction_is_the_latest_word(team):
    old, _ = write(team, "Prefers tea", occurred_at="2025-01-01"), write(team, "Prefers coffee")
    editing.revise(old, {"content": "Prefers green tea"}, actor=team.admin)
    assert served(team, "drink") == [("Prefers green tea", False), ("Prefers coffee", True)]


def test_confirming_an_entry_takes_its_mark_away(team):
    old, _ = write(team, "Prefers tea"), write(team, "Prefers coffee")
    assert ("Prefers tea", True) in served(team, "drink")
    editing.confirm([old], actor=team.admin)
    assert ("Prefers tea", False) in served(team, "drink")


def test_an_entry_from_mem0_can_be_superseded(team):
    write(team, OLD, metadata={"mem0": {"id": "1"}}), write(team, NEW)
    assert served(team, "Which city?") == [(NEW, False)]


def test_an_edit_drops_a_guess_about_the_old_words(team):
    write(team, "Prefers tea")
    later = write(team, "Prefers coffee")
    tasks.compare_new()
    editing.revise(later, {"content": "Has a cat"}, actor=team.admin)
    assert served(team, "tea") == [("Prefers tea", False)]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [({"type": "constraint"}, {}), ({}, {"source": "agent"}), ({"content": "My home is allergy-proof"}, {})],
)
def test_a_guess_retires_no_constraint_and_a_belief_no_assertion(team, earlier, later):
    old = write(team, **{"content": OLD} | earlier)
    write(team, NEW, **later)
    reply = ask(team, "Which city?", "ann")

    assert [each["outdated"] for each in reply["constraints"] + reply["memories"]] == [False, False]
    assert team.api(team.admin).get("conflicts/").json()["results"][0]["reason"]
    assert status_of(old) == "active"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"key": "home"}, {}),
        ({"core": True}, {}),
        ({"tags": ["post"]}, {}),
        ({"metadata": {"shop": 7}}, {"metadata": {"shop": 8}}),
        ({}, {"expires_at": "2999-01-01"}),
    ],
)
def test_an_entry_is_only_marked_if_the_later_one_could_not_stand_in_for_it(team, earlier, later):
    write(team, OLD, **earlier), write(team, NEW, **later)
    reply = ask(team, "Which city?", "ann")
    assert {each["content"]: each["outdated"] for each in reply["core"] + reply["memories"]} == {OLD: True, NEW: False}


def test_an_entry_is_not_outdated_by_one_that_the_filter_leaves_out(team):
    write(team, OLD, metadata={"shop": 7}), write(team, NEW, metadata={"shop": 8})
    assert served(team, "Which city?", metadata={"shop": 7}) == [(OLD, False)]


def test_an_undated_entry_in_a_file_replaces_nothing(team):
    write(team, NEW)
    said = {"content": OLD, "type": "assertion", "source": "user", "scope": "user", "subject": "ann"}
    remember([parse_draft(said)], actor=team.admin, from_file=True)
    assert sorted(served(team, "Which city?")) == [(OLD, False), (NEW, False)]


@pytest.mark.parametrize("other", [{"subject": "bob"}, {"conditions": "in summer"}, {"type": "commitment"}])
def test_what_is_another_matter_is_not_compared(team, other):
    write(team, OLD), write(team, NEW, **other)
    tasks.compare_new()
    assert not MemoryConflict.objects.exclude(reason="").exists()


@pytest.mark.parametrize("is_compared_between", [True, False])
def test_whoever_moves_back_has_their_old_address_again(team, is_compared_between):
    write(team, OLD), write(team, NEW)
    if is_compared_between:
        tasks.compare_new()
    write(team, OLD)
    assert served(team, "Which city?") == [(OLD, False)]


def test_as_of_shows_what_held_at_the_end_of_the_subjects_day(team):
    write(team, NEW, occurred_at="2025-06-01T20:00Z")
    write(team, OLD, occurred_at="2025-01-01")
    tasks.compare_new()

    days = ("2024-12-31", "2025-05-31", "2025-06-01")
    assert [found(team, "home", "ann", as_of=day) for day in days] == [[], [OLD], [NEW]]
    agent = team.api(team.agent)
    assert agent.post("subjects/", {"subject": "ann", "time_zone": "Mars"}).status_code == 400
    agent.post("subjects/", {"subject": "ann", "time_zone": "Asia/Tokyo"})
    assert found(team, "home", "ann", as_of="2025-06-01") == [OLD]
    assert ask(team, "home on 2 June 2025", "ann")["memories"][0]["why"]["parts"]["date"] == 0.8
    rights = f"/p/default/memory/subjects/{team.project.subjects.get().id}/rights/"
    team.web(team.admin).post(rights, {"action": "zone", "time_zone": ""})
    assert found(team, "home", "ann", as_of="2025-06-01") == [NEW]


def test_as_of_finds_a_fact_that_was_repeated_since_and_one_that_never_had_a_vector(team):
    write(team, NEW, key="home", occurred_at="2025-06-01")
    write(team, OLD, key="home", occurred_at="2025-01-01")
    Memory.objects.update(created_at="2025-06-01T00:00Z")
    write(team, NEW, key="home", occurred_at="2025-09-01")

    assert [found(team, "Which city?", "ann", as_of=day) for day in ("2025-03-01", "2025-07-01")] == [[OLD], [NEW]]


def test_what_has_every_word_or_the_day_that_was_asked_for_is_kept_whatever_the_reader_says(team):
    write(team, "Has a grey cat", occurred_at="2025-05-02")
    assert found(team, "grey", "ann") == found(team, "What happened in May 2025?", "ann") == ["Has a grey cat"]


def test_relevance_is_the_same_in_every_reply_and_a_keyword_alone_is_not_enough(team):
    write(team, "Has a grey cat")
    alone = ask(team, "pet", "ann")["memories"][0]["relevance"]
    write(team, "Feeds a grey kitten")

    assert [each["relevance"] for each in ask(team, "pet", "ann")["memories"]] == [alone, alone]
    assert found(team, "Earl Grey tea", "ann") == found(team, "pet", "ann", min_relevance=1) == []


def test_a_bare_question_that_nothing_answers_gets_only_allergies(team, monkeypatch):
    cat, allergy = "Has a grey cat", "Is allergic to kitten hair"
    write(team, cat), write(team, allergy)
    monkeypatch.setattr(type(embeddings.reader()), "answers", lambda self, query, texts: [0.3] * len(texts))

    assert found(team, "What is my pet called?", "ann") == [allergy]
    for query, options in (("We moved. Is my pet happy?", {}), ("What is my pet called?", {"min_relevance": 0})):
        assert cat in found(team, query, "ann", **options)


def test_with_no_model_recall_says_what_it_lacks_and_the_sweep_catches_up(team, memory_models):
    script, memory_models.script = memory_models.script, lambda call: Raw(503, body=b'"model_failed"')
    old, _ = write(team, OLD), write(team, NEW)
    reply = ask(team, "home", "ann")
    assert (len(reply["memories"]), len(reply["lacking"]), reply["embeddings"]["state"]) == (2, 2, "unavailable")

    memory_models.script = script
    tasks.compare_new()
    assert (status_of(old), Passage.objects.filter(is_new=True).count()) == ("superseded", 0)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("**Replaces**", [False]), ("UNSURE", [False, True]), ("BOTH", [False] * 2), (Raw(400), [False] * 2)],
)
def test_an_admin_can_have_an_endpoint_decide(team, memory_models, answer, expected):
    models = memory_models.script
    memory_models.script = lambda call: (
        ("OK" if "OK." in str(call.body) else answer) if "messages" in call.body else models(call)
    )
    assert team.api(team.admin).patch("memory-rules/", {"update_endpoint": "absent"}).status_code == 400
    rules.change_rules({"update_endpoint": "scripted"}, actor=team.admin)
    write(team, "Has a cat"), write(team, "Has a kitten")
    assert [outdated for _, outdated in served(team, "pet")] == expected
    assert not Passage.objects.filter(is_new=True).exists()


def test_an_endpoint_that_fails_is_not_asked_again_at_each_recall(team, memory_models):
    models = memory_models.script
    memory_models.script = lambda call: Raw(401) if "messages" in call.body else models(call)
    rules.change_rules({"update_endpoint": "scripted"}, actor=team.admin)
    write(team, OLD), write(team, NEW)

    replies = [ask(team, "Which city?", "ann") for _ in range(3)]
    assert [(len(each["memories"]), "endpoint" in each["lacking"][0]) for each in replies] == [(2, True)] * 3
    assert sum("messages" in call.body for call in memory_models.calls) == 1


@pytest.mark.django_db(transaction=True)
def test_two_writers_that_change_one_fact_at_once_leave_one_current_entry(team):
    write(team, OLD)
    together = Barrier(2)

    def change(content):
        try:
            together.wait()
            write(team, content)
            together.wait()
            tasks.compare_new()
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(change, [NEW, "My home is Hull"]))
    assert list(Memory.objects.filter(state="active")) == [Memory.objects.latest("occurred_at")]
