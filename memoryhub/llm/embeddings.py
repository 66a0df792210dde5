"""Turn texts into vectors, with the installation's one embedder. Nothing here touches the database."""

import json
import logging
import time
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import httpx2
import numpy as np
from django.conf import settings

from memoryhub.llm.builtin import EMBEDDER_NAME
from memoryhub.llm.transport import Response, Transport, Unreachable

# Only the start of a long text is embedded. Keywords find the rest.
LONGEST_TEXT = 2_000
TIMEOUT_SECONDS = 10
# After a failure, so that an embedder that is down does not slow every request.
REST_SECONDS = 30
# Room for over 10,000 dimensions, as indented JSON.
_BYTES_A_VECTOR = 512 * 1024

logger = logging.getLogger(__name__)


class Unavailable(Exception):
    """The embedder can give no vectors for now. The message is fit for any caller to read."""


class Embedder:
    """An embedder on any server that answers `POST {base_url}/embeddings` as OpenAI does."""

    def __init__(self, base_url: str, model: str, api_key: str = "") -> None:
        self.name, self._transport = model, Transport(base_url, api_key)
        self._failure, self._rest_until = "", 0.0

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Turn texts into vectors: one row of length 1 for each. Raises `Unavailable`."""
        vectors = self._embed([text[:LONGEST_TEXT] for text in texts])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)

    def reads(self, text: str) -> bool:
        """Whether the text's vector would mean something."""
        return bool(text.strip())

    def post(self, route: str, request: Mapping[str, Any]) -> Response:
        """Send a request that has an `input` to the embedder's server. Raises `Unavailable`."""
        if time.monotonic() < self._rest_until:
            raise Unavailable(self._failure)
        try:
            most_bytes = len(request["input"]) * _BYTES_A_VECTOR
            return self._transport.post(route, request, seconds=TIMEOUT_SECONDS, most_bytes=most_bytes)
        except (TimeoutError, Unreachable) as error:
            raise self._give_up("The embedder could not be reached, or did not answer in time.") from error

    def _give_up(self, failure: str) -> Unavailable:
        logger.warning(failure)
        self._failure, self._rest_until = failure, time.monotonic() + REST_SECONDS
        return Unavailable(failure)

    def _embed(self, texts: list[str]) -> np.ndarray:
        response = self.post("embeddings", {"model": self.name, "input": texts, "encoding_format": "float"})
        if response.status in (400, 413, 422):
            # Servers differ in how many texts they take, and how long. One text must not block the rest.
            if half := len(texts) // 2:
                return np.vstack([self._embed(texts[:half]), self._embed(texts[half:])])
            if len(texts[0]) > LONGEST_TEXT // 10:
                return self._embed([texts[0][: len(texts[0]) // 2]])
        if not httpx2.codes.is_success(response.status):
            raise self._give_up(f"The embedder answered {response.status}.")
        try:
            return _vectors_in(response.body, len(texts))
        except (KeyError, TypeError, ValueError) as error:
            raise self._give_up("The embedder's reply did not hold a vector for each text.") from error


class BuiltIn(Embedder):
    """The embedder on the built-in models' server, which also reads `pairs`."""

    def post(self, route: str, request: Mapping[str, Any]) -> Response:
        # It refuses at once while a model is not ready, so there is no need to rest.
        if not httpx2.codes.is_success((response := super().post(route, request)).status):
            if b"model_not_ready" in response.body:
                raise Unavailable("A built-in model is still being prepared.")
            raise Unavailable("A built-in model could not be downloaded or run. See the server's log.")
        return response


def _vectors_in(reply: bytes, count: int) -> np.ndarray:
    items = sorted(json.loads(reply)["data"], key=lambda item: dict(item).get("index", 0))
    vectors = np.array([item["embedding"] for item in items], dtype=np.float32)
    if vectors.ndim != 2 or len(vectors) != count or not (np.isfinite(vectors).all() and vectors.any(1).all()):
        raise ValueError
    return vectors


def embedder() -> Embedder | None:
    """The embedder that the settings name, or None when embeddings are off."""
    return _embedder(settings.EMBEDDER, settings.EMBEDDER_MODEL, settings.EMBEDDER_KEY, settings.BUILTIN_MODEL_URL)


@cache
def _embedder(choice: str, model: str, api_key: str, builtin_url: str) -> Embedder | None:
    match choice:
        case "off":
            return None
        case "built-in":
            return BuiltIn(builtin_url, EMBEDDER_NAME)
    return Embedder(choice, model, api_key)
