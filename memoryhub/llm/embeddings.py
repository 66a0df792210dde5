"""Turn texts into vectors, and have the reader judge pairs of them. Nothing here touches the database."""

import json
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from typing import Any

import httpx2
import numpy as np
from django.conf import settings

from memoryhub.llm.builtin import ENGLISH_EMBEDDER, MULTILINGUAL_EMBEDDER, READER
from memoryhub.llm.transport import Response, Transport, Unreachable

# Only the start of a long text is embedded. Keywords find the rest.
LONGEST_TEXT = 2_000
TIMEOUT_SECONDS = 10
# After a failure, so that a model that is down does not slow every request.
REST_SECONDS = 30
# Room for over 10,000 dimensions, as indented JSON.
_BYTES_A_VECTOR = 512 * 1024
OFF = "Embeddings are off."
_NOT_READY = {
    b'"model_not_ready"': "is still being downloaded or loaded",
    b'"model_failed"': "could not be downloaded or loaded. See the server's log",
}
# What the multilingual embedder gives two texts that have nothing in common.
UNRELATED_COSINE = 0.55

logger = logging.getLogger(__name__)


class Unavailable(Exception):
    """A model can give no result for now. The message is fit for any caller to read."""


class _Served:
    """A model on a server, which is left alone for a while after it has failed."""

    called: str

    def __init__(self, base_url: str, name: str, api_key: str = "") -> None:
        self.name, self._transport = name, Transport(base_url, api_key)
        self._failure, self._rest_until = "", 0.0

    def _post(self, route: str, inputs: Sequence[Any], **more: str) -> Response:
        if time.monotonic() < self._rest_until:
            raise Unavailable(self._failure)
        request, most_bytes = {"model": self.name, "input": inputs, **more}, len(inputs) * _BYTES_A_VECTOR
        try:
            response = self._transport.post(route, request, seconds=TIMEOUT_SECONDS, most_bytes=most_bytes)
        except (TimeoutError, Unreachable) as error:
            raise self._give_up("could not be reached, or did not answer in time") from error
        # The built-in models' server says these at once, so there is no need to rest.
        for code, state in _NOT_READY.items():
            if response.status == HTTPStatus.SERVICE_UNAVAILABLE and code in response.body:
                raise Unavailable(f"The {self.called} {state}.")
        return response

    def _rows(self, response: Response, field: str, count: int) -> np.ndarray:
        if not httpx2.codes.is_success(response.status):
            raise self._give_up(f"answered {response.status}")
        with suppress(KeyError, TypeError, ValueError):
            items = sorted(json.loads(response.body)["data"], key=lambda item: dict(item).get("index", 0))
            rows = np.array([item[field] for item in items], dtype=np.float32)
            if rows.ndim == 2 and len(rows) == count and np.isfinite(rows).all() and rows.any(1).all():
                return rows
        raise self._give_up("did not reply with a vector for each text")

    def _give_up(self, what: str) -> Unavailable:
        self._failure, self._rest_until = f"The {self.called} {what}.", time.monotonic() + REST_SECONDS
        logger.warning(self._failure)
        return Unavailable(self._failure)


class Embedder(_Served):
    """An embedder on any server that answers `POST {base_url}/embeddings` as OpenAI does."""

    called = "embedder"

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Turn texts into vectors: one row of length 1 for each. Raises `Unavailable`."""
        vectors = self._embed([text[:LONGEST_TEXT] for text in texts])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)

    def reads(self, text: str) -> bool:
        """Whether the embedder knows this text's language, so that its vector would mean something."""
        if self.name != ENGLISH_EMBEDDER:
            return True
        # To that one, any two Chinese sentences are much alike.
        letters = [character for character in text[:LONGEST_TEXT] if character.isalpha()]
        return 4 * sum(map(str.isascii, letters)) > 3 * len(letters)

    def likeness(self, cosines: np.ndarray) -> np.ndarray:
        """Cosines on a scale where unrelated texts are near 0."""
        unrelated = UNRELATED_COSINE if self.name == MULTILINGUAL_EMBEDDER else 0
        return (cosines - unrelated) / (1 - unrelated)

    def _embed(self, texts: list[str]) -> np.ndarray:
        response = self._post("embeddings", texts, encoding_format="float")
        if response.status in (400, 413, 422):
            # Servers differ in how many texts they take, and how long. One text must not block the rest.
            if half := len(texts) // 2:
                return np.vstack([self._embed(texts[:half]), self._embed(texts[half:])])
            if len(texts[0]) > LONGEST_TEXT // 10:
                return self._embed([texts[0][: len(texts[0]) // 2]])
        return self._rows(response, "embedding", len(texts))


class Reader(_Served):
    """The built-in model that reads two short texts together. Its methods raise `Unavailable`."""

    called = "reader"

    def answers(self, query: str, texts: Sequence[str]) -> list[float]:
        """For each text, the chance that it answers the query."""
        return self._chances([(query, text) for text in texts], 0)

    def replaces(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each earlier and later statement, the chance that the later makes the earlier untrue."""
        return self._chances(pairs, 1)

    def _chances(self, pairs: Sequence[tuple[str, str]], column: int) -> list[float]:
        if not pairs:
            return []
        logits = self._rows(self._post("pairs", pairs), "logits", len(pairs))[:, column]
        return [round(chance, 4) for chance in (1 / (1 + np.exp(-logits))).tolist()]


def embedder(built_in: str = ENGLISH_EMBEDDER) -> Embedder | None:
    """The embedder that the settings name, or None when embeddings are off.

    Of the built-in ones, clusters and `similar` checks use the English one, whose cosines their thresholds are for.
    """
    match settings.EMBEDDER:
        case "off":
            return None
        case "built-in":
            return _embedder(settings.BUILTIN_MODEL_URL, built_in)
    return _embedder(settings.EMBEDDER, settings.EMBEDDER_MODEL, settings.EMBEDDER_KEY)


def memory_embedder() -> Embedder | None:
    return embedder(MULTILINGUAL_EMBEDDER)


def reader() -> Reader | None:
    """The reader, or None when embeddings are off."""
    return None if settings.EMBEDDER == "off" else _reader(settings.BUILTIN_MODEL_URL, READER)


# One of each a process, with its connections and its rest.
_embedder, _reader = cache(Embedder), cache(Reader)
