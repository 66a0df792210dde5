"""HTTP to one project: the token, retries, pages and errors."""

import logging
import random
import re
import time
import uuid
from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2

from memoryhub.client.errors import APIError, MemoryHubError, UnreachableError

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
PAGE_SIZE = 1000

logger = logging.getLogger(__name__)


class Transport:
    def __init__(self, url: str, token: str, project: str, *, timeout: float, retries: int) -> None:
        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname or "@" in address.netloc:
            raise ValueError("Set MEMORYHUB_URL to the server's http:// or https:// address, without a password.")
        # Checked here, because the HTTP library quotes a header that it cannot send.
        if not re.fullmatch(r"[!-~]+", token):
            raise ValueError("Set MEMORYHUB_TOKEN to an API token, with no spaces or line breaks in it.")
        self.url = f"{url.rstrip('/')}/api/v1/projects/{quote(project, safe='')}/"
        self._token, self._retries = token, retries
        try:
            self._http = httpx2.Client(
                base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=timeout, follow_redirects=False
            )
        except httpx2.InvalidURL as error:
            raise ValueError(f"Set MEMORYHUB_URL to the server's address. {error}") from None

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> Any:
        return _json(self._checked(self._send("GET", path, params=without_none(query))))

    def get_bytes(self, path: str, **query: Any) -> bytes:
        return self._checked(self._send("GET", path, params=query)).content

    def get_all(self, path: str, **query: Any) -> Iterator[Any]:
        """Yield every item of a paged list."""
        # By number, not by the `next` link: behind a proxy it may name another host, which must not get the token.
        for number in count(1):
            page = self.get(path, page=number, page_size=PAGE_SIZE, **query)
            yield from page["results"]
            if not page["next"]:
                return

    def post(self, path: str, **body: Any) -> Any:
        """POST, retrying in an outage. Every attempt has the same idempotency key, so nothing is done twice."""
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        attempt = 0
        while True:
            response = None
            try:
                response = self._send("POST", path, headers=headers, **body)
                return _json(self._checked(response))
            except MemoryHubError as error:
                if not error.is_outage or attempt >= self._retries:
                    raise
            time.sleep(_pause(attempt, response))
            attempt += 1

    def delete(self, path: str, **query: Any) -> None:
        self._checked(self._send("DELETE", path, params=without_none(query)))

    def post_once(self, path: str, *, key: str, json: object) -> Any:
        """POST with no retry, for a caller that keeps the idempotency `key` and tries again itself."""
        return _json(self._checked(self._send("POST", path, headers={"Idempotency-Key": key}, json=json)))

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            return self._http.request(method, path, **options)
        except httpx2.RequestError as error:
            cause = self._masked(f"{type(error).__name__}: {error}")
        raise UnreachableError(f"No answer from {self.url} ({cause}). Check the address, and that the server is up.")

    def _checked(self, response: httpx2.Response) -> httpx2.Response:
        if response.is_success:
            if ignored := response.headers.get("Ignored-Fields"):
                logger.warning("MemoryHub did not keep these fields of %s: %s", response.url.path, ignored)
            return response
        try:
            error = response.json()["error"]
            code, message = str(error["code"]), str(error["message"])
        except (ValueError, LookupError, TypeError):
            raise _unexpected(response) from None
        raise APIError(response.status_code, code, self._masked(message))

    def _masked(self, text: str) -> str:
        """A proxy may echo the request's headers."""
        return text.replace(self._token, "[token]")


def without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _json(response: httpx2.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise _unexpected(response) from None


def _unexpected(response: httpx2.Response) -> APIError:
    message = "The reply is not from MemoryHub's API. Check MEMORYHUB_URL, and the logs of the server and its proxy."
    if response.is_redirect:
        message = "The server redirects, and the token is not sent on. Set MEMORYHUB_URL to the final address."
    return APIError(response.status_code, "unexpected_reply", message)


def _pause(attempt: int, response: httpx2.Response | None) -> float:
    asked = "" if response is None else response.headers.get("Retry-After", "")
    seconds = int(asked) if asked.isdecimal() else FIRST_BACKOFF_SECONDS * 2**attempt * random.uniform(0.5, 1)
    return min(seconds, LONGEST_PAUSE_SECONDS)
