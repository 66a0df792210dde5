"""Call an OpenAI-compatible endpoint. Nothing here touches the database, so any thread may do it."""

import random
import ssl
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, Self, cast

import httpx2

from memoryhub import limits
from memoryhub.llm.replies import Garbled, Reply, read_reply
from memoryhub.text.decoding import storable

Messages = Sequence[Mapping[str, Any]]
Tools = Sequence[Mapping[str, Any]]

GREETING: Messages = [{"role": "user", "content": "Reply with the word OK."}]
ATTEMPTS = 4
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 300


class CallFailed(Exception):
    """No reply came. The message is ours; `detail` is the server's, and may quote the request."""

    def __init__(self, message: str, *, detail: str = "", transient: bool = True, retry_after: float = 0) -> None:
        super().__init__(message)
        self.detail, self.transient, self.retry_after = detail, transient, retry_after

    def in_full(self) -> str:
        return f"{self} It said: {self.detail}" if self.detail else str(self)


class EndpointDown(CallFailed):
    """Other requests would fail too, so there is no point in sending them."""


@dataclass(frozen=True)
class Connection:
    base_url: str
    model: str
    temperature: float | None = None
    max_tokens: int | None = None
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    api_key: str = field(default="", repr=False)
    timeout: float = 120


class Chat:
    """One connection pool to one endpoint."""

    def __init__(self, connection: Connection) -> None:
        import openai  # Here, because it takes a second, and many processes never call a model.

        self._connection = connection
        self._closing = threading.Event()
        self._client = openai.OpenAI(
            base_url=connection.base_url,
            # Always given, so that the server's own OPENAI_API_KEY is never sent to someone's endpoint.
            api_key=connection.api_key or "none",
            timeout=connection.timeout,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(follow_redirects=False, verify=_certificates()),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._client.close()

    def ask(self, messages: Messages, tools: Tools = ()) -> Reply:
        """Call, and retry what may pass. The caller's slot stays taken while waiting, which eases the load."""
        for attempt in range(ATTEMPTS - 1):
            try:
                return self.ask_once(messages, tools)
            except CallFailed as failure:
                backoff = FIRST_BACKOFF_SECONDS * 2**attempt * random.uniform(1, 1.25)
                if not failure.transient or self._pause(max(backoff, failure.retry_after)):
                    raise
        return self.ask_once(messages, tools)

    def ask_once(self, messages: Messages, tools: Tools = ()) -> Reply:
        import openai

        connection, started = self._connection, time.monotonic()
        try:
            with self._client.chat.completions.with_streaming_response.create(
                model=connection.model,
                messages=cast(Any, messages),
                tools=cast(Any, tools) or openai.omit,
                temperature=openai.omit if connection.temperature is None else connection.temperature,
                max_tokens=connection.max_tokens or openai.omit,
                extra_body=connection.extra_body,
            ) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    # The client's timeout is for each read, so a reply that trickles would never meet it.
                    if time.monotonic() - started > connection.timeout:
                        raise TimeoutError
                    if len(body) > limits.REPLY_BYTES:
                        return Reply(flaw=f"The reply was longer than {limits.REPLY_BYTES // limits.MIB} MiB.")
            return read_reply(bytes(body), latency_ms=round((time.monotonic() - started) * 1000), may_call=bool(tools))
        except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError) as error:
            raise CallFailed(f"The endpoint sent no reply within {connection.timeout:g} s.") from error
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise CallFailed("The endpoint could not be reached, or dropped the connection.") from error
        except openai.APIStatusError as error:
            raise self._refusal(error.response) from error
        except Garbled as error:
            raise CallFailed("The endpoint's reply was not a chat completion. Check its base URL.") from error

    def _pause(self, seconds: float) -> bool:
        """Sleep. True if the pool was closed meanwhile."""
        return self._closing.wait(seconds)

    def _refusal(self, response: httpx2.Response) -> CallFailed:
        status, key = response.status_code, self._connection.api_key
        said = response.text.replace(key, "[key]") if key else response.text
        detail = storable(" ".join(said[:2000].split())[:300])
        retry_after = _retry_after(response.headers.get("Retry-After", ""))
        if retry_after > LONGEST_WAIT_SECONDS:
            message = f"The endpoint answered {status}, and asked to be left alone for {retry_after:.0f} s."
            return EndpointDown(message, detail=detail, transient=False)
        advice = {401: " Check its API key.", 403: " Check its API key.", 404: " Check its base URL and model."}
        return CallFailed(
            f"The endpoint answered {status}.{advice.get(status, '')}",
            detail=detail,
            transient=status in (408, 409, 425, 429) or status >= 500,
            retry_after=retry_after,
        )


@cache
def _certificates() -> ssl.SSLContext:
    """Reading them takes longer than a call to a model nearby."""
    return httpx2.create_ssl_context()


def _retry_after(header: str) -> float:
    """Seconds to wait. The header holds either that or a date."""
    try:
        return max(0.0, float(header))
    except ValueError:
        try:
            return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
        except (ValueError, TypeError):
            return 0.0
