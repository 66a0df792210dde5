import numpy as np
import pytest

from memoryhub.llm import embeddings
from memoryhub.llm.embeddings import Unavailable, embedder
from tests.support.embedder import by_topic, vectors
from tests.support.model import Raw


def test_an_endpoint_gets_its_own_key_and_its_vectors_get_length_one(embedding_server, settings):
    settings.EMBEDDER_KEY, embedding_server.script = "its-key", lambda call: vectors([[3, 4], [0, 2]])

    assert embedder().embed(["a", "b"]) == pytest.approx(np.array([[0.6, 0.8], [0, 1]]))
    [call] = embedding_server.calls
    assert (call.body["model"], call.headers["Authorization"]) == ("topics-1", "Bearer its-key")


@pytest.mark.parametrize(
    "reply",
    [
        Raw(500),
        Raw(400),
        Raw(body=b"<html>"),
        Raw(body=b'{"data": [1]}'),
        vectors([]),
        vectors([[0, 0]]),
        vectors([[float("nan"), 1]]),
        vectors(["text"]),
    ],
)
def test_after_a_bad_reply_the_endpoint_is_left_alone(embedding_server, reply):
    embedding_server.script = lambda call: reply

    for _ in range(2):
        with pytest.raises(Unavailable):
            embedder().embed(["cat"])
    assert len(embedding_server.calls) == 1


def test_an_endpoint_is_tried_again_after_its_rest(embedding_server, monkeypatch):
    monkeypatch.setattr(embeddings, "REST_SECONDS", 0)
    embedding_server.script = lambda call: Raw(503)
    with pytest.raises(Unavailable, match="503"):
        embedder().embed(["cat"])

    embedding_server.script = by_topic
    assert embedder().embed(["cat"]).tolist() == [[1, 0, 0, 0]]


def test_a_text_that_is_too_long_for_the_endpoint_is_shortened(embedding_server):
    embedding_server.script = lambda call: Raw(413) if max(map(len, call.body["input"])) > 600 else by_topic(call)

    assert embedder().embed(["tea", "cat " * 900]).tolist() == [[0, 1, 0, 0], [1, 0, 0, 0]]


@pytest.mark.model
def test_the_built_in_model_puts_paraphrases_together(builtin_embedder):
    asked, near, far = builtin_embedder.embed(["Do I own a pet?", "My kitten is called Miso.", "The invoice is late."])
    assert asked @ near > asked @ far + 0.2
    assert builtin_embedder.embed(["Do I own a pet?"])[0] @ asked > 0.999


def test_a_built_in_model_that_is_not_ready_is_asked_again_at_once(embedding_server):
    embedding_server.script = lambda call: Raw(503, body=b'{"error": {"code": "model_not_ready"}}')
    with pytest.raises(Unavailable, match="still being downloaded"):
        embedder().embed(["cat"])

    embedding_server.script = by_topic
    assert embedder().embed(["cat"]).tolist() == [[1, 0, 0, 0]]
