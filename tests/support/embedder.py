"""Embedders for tests: a scripted server, and the real built-in model."""

import json
import os
import time

import pytest

from memoryhub.llm import embeddings
from memoryhub.llm.builtin import READER
from tests.support.builtin import PREPARATION_SECONDS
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
    _forget_failures()


@pytest.fixture
def builtin_embedder(settings, builtin_model_url):
    settings.EMBEDDER, settings.BUILTIN_MODEL_URL = "built-in", builtin_model_url
    once_ready(lambda: embeddings.embedder().embed(["Ready?"]))
    return embeddings.embedder()


@pytest.fixture
def builtin_memory_models(settings, builtin_model_url):
    settings.EMBEDDER, settings.BUILTIN_MODEL_URL = "built-in", builtin_model_url
    once_ready(
        lambda: embeddings.memory_embedder().embed(["Ready?"]), lambda: embeddings.reader().answers("Ready?", ["Yes"])
    )


def once_ready(*calls):
    """The first run on a machine downloads the models, side by side."""
    deadline = time.monotonic() + PREPARATION_SECONDS
    while failures := [*filter(None, map(_failure_of, calls))]:
        if not all("still being" in each for each in failures) or time.monotonic() > deadline:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(" ".join(failures))
        time.sleep(0.2)


def _failure_of(call):
    try:
        call()
    except embeddings.Unavailable as failure:
        return str(failure)
    return None


def as_the_built_in_models(call):
    """A text answers a query on its topic. It replaces a statement on its topic: clearly, if they begin alike."""
    if call.body["model"] != READER:
        return by_topic(call)
    rows = [
        [4, 9 if one.split()[:2] == other.split()[:2] else 1] if _topics(one) == _topics(other) else [-9, -9]
        for one, other in call.body["input"]
    ]
    return Raw(body=json.dumps({"data": [{"logits": row} for row in rows]}).encode())


@pytest.fixture
def memory_models(model, settings):
    """A scripted server in the place of the built-in models' own."""
    settings.EMBEDDER, settings.BUILTIN_MODEL_URL, model.script = "built-in", model.url, as_the_built_in_models
    yield model
    _forget_failures()


def _forget_failures():
    embeddings._embedder.cache_clear()
    embeddings._reader.cache_clear()
