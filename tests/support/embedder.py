"""Embedders for tests: a scripted server, and the real built-in model."""

import json
import os

import pytest

from memoryhub.llm import embeddings
from tests.support.model import Raw

TOPICS = [("cat", "kitten", "pet"), ("tea", "coffee", "drink"), ("oslo", "city", "home")]


def vectors(rows):
    return Raw(body=json.dumps({"data": [{"index": at, "embedding": row} for at, row in enumerate(rows)]}).encode())


def by_topic(call):
    """Texts are alike if they have words of one topic."""
    rows = [[float(any(word in text.lower() for word in topic)) for topic in TOPICS] for text in call.body["input"]]
    return vectors([[*row, float(not any(row))] for row in rows])


def embedded_texts(server):
    return [text for call in server.calls for text in call.body["input"]]


@pytest.fixture
def embedding_server(model, settings):
    settings.EMBEDDER, settings.EMBEDDER_MODEL, model.script = model.url, "topics-1", by_topic
    yield model
    embeddings._embedder.cache_clear()


@pytest.fixture
def builtin_embedder(settings, monkeypatch):
    # The first run on a machine downloads 90 MB.
    monkeypatch.setattr(embeddings, "LOADING_SECONDS", 600)
    settings.EMBEDDER = "built-in"
    try:
        embeddings.embedder().embed(["Ready?"])
    except embeddings.Unavailable as failure:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(failure))
    return embeddings.embedder()
