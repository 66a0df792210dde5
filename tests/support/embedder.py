"""Embedders for tests: a scripted server, and the real built-in model."""

import json
import os
import time

import pytest

from memoryhub.llm import embeddings
from tests.support.builtin import PREPARATION_SECONDS, running_server
from tests.support.model import Raw

TOPICS = [("cat", "kitten", "pet"), ("tea", "coffee", "drink"), ("oslo", "city", "home")]


def vectors(rows):
    return Raw(body=json.dumps({"data": [{"index": at, "embedding": row} for at, row in enumerate(rows)]}).encode())


def _topics(text):
    return [float(any(word in text.lower() for word in topic)) for topic in TOPICS]


def by_topic(call):
    """Texts are alike if they have words of one topic."""
    rows = [_topics(text) for text in call.body["input"]]
    return vectors([[*row, float(not any(row))] for row in rows])


def embedded_texts(server):
    return [text for call in server.calls for text in call.body["input"]]


@pytest.fixture
def embedding_server(model, settings):
    settings.EMBEDDER, settings.EMBEDDER_MODEL, model.script = model.url, "topics-1", by_topic
    yield model
    embeddings._embedder.cache_clear()


@pytest.fixture
def builtin_embedder(settings, memory_models_url):
    settings.EMBEDDER, settings.BUILTIN_MODEL_URL = "built-in", memory_models_url
    once_ready(lambda: embeddings.embedder().embed(["Ready?"]))
    return embeddings.embedder()


@pytest.fixture(scope="session")
def memory_models_url():
    with running_server() as url:
        yield url


def once_ready(call):
    """The first run on a machine downloads about 500 MB for each model."""
    deadline = time.monotonic() + PREPARATION_SECONDS
    while True:
        try:
            return call()
        except embeddings.Unavailable as failure:
            if "still being prepared" not in str(failure) or time.monotonic() > deadline:
                (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(failure))
            time.sleep(0.5)


def as_the_built_in_models(call):
    """Statements on one topic contradict each other, and a text answers a query if it is on its topic."""
    if "model" in call.body:
        return by_topic(call)
    topics = [[_topics(text) for text in pair] for pair in call.body["input"]]
    # One list serves as the reranker's logit and as the three classes, of which the last is contradiction.
    rows = [[4, 0, 9] if one == other else [-9, 0, -9] for one, other in topics]
    return Raw(body=json.dumps({"data": [{"logits": row} for row in rows]}).encode())


@pytest.fixture
def memory_models(model, settings):
    """A scripted server in the place of the built-in models' own."""
    settings.EMBEDDER, settings.BUILTIN_MODEL_URL, model.script = "built-in", model.url, as_the_built_in_models
    yield model
    embeddings._embedder.cache_clear()
