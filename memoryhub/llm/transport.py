"""Call a model's API, with one deadline and one cap on size for the whole call.

An HTTP client's own timeouts are for each read, which headers or a body that trickle never meet. So requests run on an
event loop, where they can be cancelled. Any thread may wait for one.
"""

import asyncio
import ssl
import threading
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import httpx2


class Unreachable(Exception):
    """The server could not be reached, or dropped the connection."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    body: bytes
    # The body went on past the cap, and was not read to its end.
    is_too_long: bool


class Transport:
    """One connection pool to one OpenAI-compatible API. It follows no redirect, which could take the key elsewhere."""

    def __init__(self, base_url: str, api_key: str) -> None:
        self._base_url, self._loop = base_url.rstrip("/"), _event_loop()
        # Uncompressed, since one read can inflate to a thousand times its size.
        self._headers = {"Authorization": f"Bearer {api_key or 'none'}", "Accept-Encoding": "identity"}
        # A client for each call at once: one that is shared looks through all its connections twice for every request.
        self._clients: list[httpx2.AsyncClient] = []
        self._idle: list[httpx2.AsyncClient] = []
        self._is_closed = False

    def post(self, path: str, body: Mapping[str, Any], *, seconds: float, most_bytes: int) -> Response:
        """POST JSON, and read at most `most_bytes` within `seconds`. Raises `TimeoutError` or `Unreachable`."""
        return self._wait(self._send("POST", path, most_bytes, json=body), seconds)

    def get(self, path: str, headers: Mapping[str, str], *, seconds: float, most_bytes: int) -> Response:
        return self._wait(self._send("GET", path, most_bytes, headers=headers), seconds)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()

    def _wait(self, call: Awaitable[Response], seconds: float) -> Response:
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(call, seconds), self._loop).result()

    async def _send(self, method: str, path: str, most_bytes: int, **request: Any) -> Response:
        if self._is_closed:
            raise Unreachable
        client, received = self._idle.pop() if self._idle else self._new_client(), bytearray()
        try:
            async with client.stream(method, f"{self._base_url}/{path}", **request) as response:
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > most_bytes:
                        break
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            raise Unreachable from error
        finally:
            self._idle.append(client)
        return Response(response.status_code, response.headers, bytes(received), len(received) > most_bytes)

    def _new_client(self) -> httpx2.AsyncClient:
        self._clients.append(httpx2.AsyncClient(headers=self._headers, timeout=None, verify=_certificates()))
        return self._clients[-1]

    async def _close(self) -> None:
        self._is_closed = True
        for client in self._clients:
            await client.aclose()


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="model-calls", daemon=True).start()
    return loop


@cache
def _certificates() -> ssl.SSLContext:
    """Reading them takes longer than a call to a model nearby."""
    return httpx2.create_ssl_context()
