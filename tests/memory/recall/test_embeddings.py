"""Recall by meaning, and how vectors keep in step with entries."""

import pytest
from django.db import connections, transaction

from memoryhub.memory import tasks
from memoryhub.memory.models import Memory, Passage, Recall, Subject
from memoryhub.memory.recall import indexing, matching
from tests.memory.recalling import ask, found, plant, texts
from tests.support.embedder import by_topic, embedded_texts, vectors
from tests.support.model import Raw


def meanwhile(server, change):
    """Make a change, on another connection, while the embedder is at work."""

    def script(call):
        server.script = by_topic
        with transaction.atomic():
            change()
        connections.close_all()
        return by_topic(call)

    server.script = script


def test_an_entry_is_found_by_meaning_and_embedded_once(team, embedding_server):
    plant(team, "Has a kitten")
    plant(team, "Lives in Oslo")

    assert found(team, "pet") == found(team, "pet") == ["Has a kitten"]
    assert found(team, "weather") == []
    assert embedded_texts(embedding_server).count("Has a kitten") == 1
    assert ask(team, "pet")["embeddings"]["state"] == "used"


def test_a_write_is_embedded_after_its_commit(committing_team, embedding_server):
    with transaction.atomic():
        plant(committing_team, "Has a kitten")
        assert embedding_server.calls == []
    assert Passage.objects.get().embedder == "topics-1"


def test_with_the_embedder_down_writes_and_keywords_work_and_the_reply_says_so(committing_team, embedding_server):
    embedding_server.script = lambda call: Raw(503)
    plant(committing_team, "Has a kitten")

    reply = ask(committing_team, "kitten")

    assert texts(reply["memories"]) == ["Has a kitten"]
    assert reply["embeddings"] == {
        "state": "unavailable",
        "detail": "The embedder answered 503. Only keywords were matched.",
    }


def test_a_recall_that_cannot_embed_everything_in_time_says_so(team, embedding_server, monkeypatch):
    monkeypatch.setattr(matching, "CATCH_UP_SECONDS", 0)
    monkeypatch.setattr(indexing, "BATCH", 1)
    plant(team, "A cat")
    plant(team, "A kitten")

    assert ask(team, "pet")["embeddings"] == {"state": "partial", "detail": "1 of 2 entries have no vector yet."}
    assert len(found(team, "pet")) == 2


def test_the_sweep_replaces_vectors_of_another_embedder_and_sends_only_what_can_be_recalled(
    team, embedding_server, settings
):
    plant(team, "Has a kitten")
    plant(team, "Shared", None, scope="project")
    plant(team, "Revoked", state="revoked")
    plant(team, "Opted out", "u1")
    Subject.objects.filter(external_id="u1").update(opted_out=True)

    for settings.EMBEDDER_MODEL in ("topics-1", "topics-1", "topics-0"):
        tasks.embed_missing()

    assert embedded_texts(embedding_server) == ["Shared", "Has a kitten"] * 2
    assert Passage.objects.filter(embedder="topics-0").count() == 2


def test_vectors_of_another_size_are_made_again(team, embedding_server):
    plant(team, "Has a kitten")
    tasks.embed_missing()
    embedding_server.script = lambda call: vectors([[1, 2]] * len(call.body["input"]))

    assert found(team, "pet") == ["Has a kitten"]


def test_a_vector_of_a_text_that_was_edited_meanwhile_is_not_stored(committing_team, embedding_server, monkeypatch):
    monkeypatch.setattr(transaction, "on_commit", lambda *args, **options: None)
    entry = plant(committing_team, "Has a kitten")

    def edit():
        entry.content = "Likes tea"
        entry.save()
        indexing.index([entry])

    meanwhile(embedding_server, edit)
    tasks.embed_missing()

    assert Passage.objects.get().vector == b""
    assert (found(committing_team, "kitten"), found(committing_team, "drink")) == ([], ["Likes tea"])


def test_a_vector_of_an_entry_that_was_deleted_meanwhile_is_not_stored(committing_team, embedding_server):
    meanwhile(embedding_server, lambda: Memory.objects.all().delete())

    plant(committing_team, "Has a kitten")

    assert len(embedding_server.calls) == 1
    assert not Passage.objects.exists()


def test_an_entry_revoked_while_it_is_ranked_is_not_returned(committing_team, embedding_server):
    plant(committing_team, "Has a kitten")
    meanwhile(embedding_server, lambda: Memory.objects.update(state="revoked"))

    assert found(committing_team, "kitten") == []


def test_a_subject_erased_during_a_recall_leaves_no_trace_in_its_log(committing_team, embedding_server):
    plant(committing_team, "Has a kitten", key="pet")
    meanwhile(embedding_server, lambda: (Memory.objects.all().delete(), Subject.objects.all().delete()))

    assert found(committing_team, "kitten") == []
    assert list(Recall.objects.values_list("subject_hash", "memory_ids")) == [("", [])]


@pytest.mark.model
def test_the_built_in_models_cross_languages_abstain_and_follow_a_change(team, builtin_memory_models):
    for text in ("I have a cat", "I have a dog", "我们的数据库每晚备份", "My rent is $900", "My rent is $950"):
        plant(team, text)

    assert set(found(team, "我有宠物吗？")[:2]) == {"I have a cat", "I have a dog"}
    assert found(team, "When is the database backed up?")[0] == "我们的数据库每晚备份"
    assert found(team, "Explain quantum tunnelling") == []
    assert [each for each in found(team, "How much is my rent?") if "rent" in each] == ["My rent is $950"]
    assert found(team, "Who is my landlord?") == []
