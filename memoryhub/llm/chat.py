"""Call an OpenAI-compatible endpoint. Nothing here touches the database, so any thread may do it."""

import json
import random
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import httpx2

from memoryhub.lib import limits
from memoryhub.lib.files.decoding import storable
from memoryhub.lib.text.dates import seconds_to_wait
from memoryhub.lib.text.terms import fewest_tokens
from memoryhub.llm.replies import ErrorInside, Garbled, Reply, read_reply
from memoryhub.llm.transport import Response, Transport, Unreachable

Messages = Sequence[Mapping[str, Any]]
Tools = Sequence[Mapping[str, Any]]

GREETING: Messages = [{"role": "user", "content": "Reply with the word OK."}]
ATTEMPTS = 4
FIRST_BACKOFF_SECONDS = 0.5
_MOST_DOUBLINGS = 5
LONGEST_WAIT_SECONDS = 300
LIST_SECONDS = 10
PROMPT_WAS_CUT = "The endpoint read only a part of the prompt. Raise its context length."
# A smaller count is a server's slip, and not its limit.
_SMALLEST_CONTEXT = 250
# What OpenAI says with a 429 that no wait will end. Not `insufficient_quota`, which others say of a passing limit.
_NEVER_FITS = b"Request too large"
_ADVICE = {
    401: " Check its API key.",
    403: " Check its API key.",
    404: " Check its base URL and model.",
    429: " Check its quota and rate limits.",
}


class CallFailed(Exception):
    """A call to a model got no reply. The message is ours; `detail` is the server's, and may quote the request."""

    def __init__(
        self, message: str, *, detail: str = "", transient: bool = True, retry_after: float = 0, status: int = 0
    ) -> None:
        super().__init__(message)
        self.detail, self.transient, self.retry_after, self.status = detail, transient, retry_after, status

    def in_full(self) -> str:
        """Our message and the server's own words, which may quote the request."""
        return f"{self} It said: {self.detail}" if self.detail else str(self)


class EndpointDown(CallFailed):
    """A failed call after which others to the endpoint would fail too, so there is no point in sending them."""


class RateLimited(CallFailed):
    """A call that was refused with 429, and may be answered later."""


@dataclass(frozen=True)
class Connection:
    """All that is needed to call a model: its address, key and request settings."""

    base_url: str
    model: str
    temperature: float | None = None
    max_tokens: int | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    api_key: str = field(default="", repr=False)
    timeout: float = 120


class Chat:
    """Sends chat requests to one endpoint, over one connection pool that leaving the `with` block closes."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._closing = connection, threading.Event()
        self._transport = Transport(connection.base_url, connection.api_key)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._transport.close()

    def ask(self, messages: Messages, tools: Tools = (), *, is_throttled: bool = False) -> Reply:
        """Get a reply, retrying what may pass. A caller that `is_throttled` gets a `RateLimited` at once."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return self.ask_once(messages, tools)
            except CallFailed as failure:
                is_ours = failure.transient and not (is_throttled and isinstance(failure, RateLimited))
                if not is_ours or self._pause(max(backoff(attempt), failure.retry_after)):
                    raise
        return self.ask_once(messages, tools)

    def ask_once(self, messages: Messages, tools: Tools = ()) -> Reply:
        """Get the model's reply, with no retry. Raises `CallFailed`."""
        connection, started = self._connection, time.monotonic()
        optional = {"tools": tools or None, "temperature": connection.temperature, "max_tokens": connection.max_tokens}
        request: dict[str, Any] = {"model": connection.model, "messages": messages}
        request |= {name: value for name, value in optional.items() if value is not None} | dict(connection.extra_body)
        try:
            response = self._transport.post(
                "chat/completions", request, seconds=connection.timeout, most_bytes=limits.REPLY_BYTES
            )
            if not httpx2.codes.is_success(response.status):
                raise self._refusal(response)
            if response.is_too_long:
                return Reply(flaw=f"The reply was longer than {limits.REPLY_BYTES // limits.MIB} MiB.")
            reply = read_reply(
                response.body, latency_ms=round((time.monotonic() - started) * 1000), may_call=bool(tools)
            )
        except TimeoutError as error:
            raise CallFailed(f"The endpoint sent no reply within {connection.timeout:g} s.") from error
        except Unreachable as error:
            raise CallFailed("The endpoint could not be reached, or dropped the connection.") from error
        except ErrorInside as error:
            raise self._refusal(replace(response, status=error.status)) from error
        except Garbled as error:
            message = "The endpoint's reply was not a chat completion. Check its base URL."
            raise CallFailed(message, detail=self._said(response)) from error
        return Reply(flaw=PROMPT_WAS_CUT) if _was_cut(messages, reply.input_tokens) else reply

    def explain(self, failure: CallFailed) -> str:
        """Say why calls fail, for any reader. The server could quote a request, so a greeting asks for its reason."""
        if failure.detail:
            try:
                self.ask_once(GREETING)
            except CallFailed as again:
                return again.in_full()
        return str(failure)

    def models(self) -> list[str]:
        """The names of the models that the endpoint lists, or none if it will not say."""
        # Anthropic's list is not part of its OpenAI-compatible API.
        headers = {"x-api-key": self._connection.api_key, "anthropic-version": "2023-06-01"}
        with suppress(TimeoutError, Unreachable, ValueError, LookupError, TypeError, RecursionError):
            listed = self._transport.get("models", headers, seconds=LIST_SECONDS, most_bytes=limits.REPLY_BYTES)
            return sorted({storable(str(model["id"]))[:200] for model in json.loads(listed.body)["data"]})
        return []

    def _pause(self, seconds: float) -> bool:
        """Sleep. True if the pool was closed meanwhile."""
        return self._closing.wait(seconds)

    def _refusal(self, response: Response) -> CallFailed:
        status, detail = response.status, self._said(response)
        retry_after = seconds_to_wait(response.headers.get("Retry-After", ""))
        if retry_after > LONGEST_WAIT_SECONDS:
            message = f"The endpoint answered {status}, and asked to be left alone for {retry_after:.0f} s."
            return EndpointDown(message, detail=detail, transient=False)
        is_limited = status == 429 and _NEVER_FITS not in response.body
        return (RateLimited if is_limited else CallFailed)(
            f"The endpoint answered {status}.{_ADVICE.get(status, '')}",
            detail=detail,
            transient=is_limited or status in (408, 409, 425) or status >= 500,
            retry_after=retry_after,
            status=status,
        )

    def _said(self, response: Response) -> str:
        key, said = self._connection.api_key, response.body.decode(errors="replace")
        return storable(" ".join((said.replace(key, "[key]") if key else said)[:20_000].split())[:300])


def backoff(attempt: int) -> float:
    """The seconds to wait after a failed attempt, counted from 0."""
    return FIRST_BACKOFF_SECONDS * (1 << min(attempt, _MOST_DOUBLINGS)) * random.uniform(1, 1.25)


def _was_cut(messages: Messages, read: int | None) -> bool:
    """Whether the endpoint counted fewer tokens than the prompt can have. Ollama cuts one and says nothing else."""
    if read is None or read < _SMALLEST_CONTEXT:
        return False
    return read < fewest_tokens(" ".join(str(message["content"] or "") for message in messages))
