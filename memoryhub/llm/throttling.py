"""Send fewer requests at once to an endpoint that answers 429, and more again once it has stopped.

A refusal halves the concurrency, and each later round of answers adds a quarter. Workers share the lowered value, and
any `Retry-After`, through the endpoint's row.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from memoryhub.llm.chat import LONGEST_WAIT_SECONDS, EndpointDown, RateLimited, backoff
from memoryhub.llm.models import Endpoint
from memoryhub.llm.replies import Reply

# Of a request that is sent alone. The waits between them outlast a limit that is counted by the minute.
ATTEMPTS_ALONE = 9
# How long after a refusal the concurrency may rise.
CALM = timedelta(seconds=5)


@dataclass
class _News:
    """What the endpoint has said since its row was last written."""

    lower_to: int | None = None
    answers: int = 0


class Throttle:
    """Lets one job's threads take turns at an endpoint. Only `exchange` touches the database."""

    def __init__(self, endpoint: Endpoint, *, share_of: Callable[[Endpoint], int]) -> None:
        self._row, self._share_of = Endpoint.objects.filter(id=endpoint.id), share_of
        # The endpoint's concurrency, and the part of it that is this job's.
        self.concurrency = self._share = endpoint.current_concurrency
        self._in_flight, self._paused_until, self._news = 0, 0.0, _News()
        self._changed, self._closed = threading.Condition(), threading.Event()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until a request may be sent, and count it as in flight for the length of the block."""
        with self._changed:
            self._wait_for_room()
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify()

    def outlast(self, send: Callable[[], Reply]) -> Reply:
        """During a `turn`, send a request until it is not refused with 429, or until waiting is plainly of no use."""
        attempts_alone, waited = 0, 0.0
        while True:
            concurrency, share = self.concurrency, self._share
            try:
                reply = send()
            except RateLimited as refusal:
                self._slow_down(max(1, concurrency // 2), max(1, share // 2), refusal.retry_after)
                wait = max(backoff(attempts_alone), refusal.retry_after)
                attempts_alone, waited = attempts_alone + (concurrency == 1), waited + wait
                if attempts_alone == ATTEMPTS_ALONE or waited > LONGEST_WAIT_SECONDS or self._closed.wait(wait):
                    raise
                with self._changed:
                    # It keeps its turn if there still is one, so that newer requests cannot starve it.
                    self._in_flight -= 1
                    self._wait_for_room()
            else:
                with self._changed:
                    self._news.answers += 1
                return reply

    def exchange(self) -> bool:
        """Tell other workers what the endpoint has said, and learn what it told them. False if it has been removed."""
        with transaction.atomic():
            if (endpoint := self._row.select_for_update(no_key=True).first()) is None:
                return False
            self._write_news(endpoint)
        share, pause = self._share_of(endpoint), (endpoint.paused_until or timezone.now()) - timezone.now()
        with self._changed:
            if self._news.lower_to is None:
                self.concurrency, self._share = endpoint.current_concurrency, share
            self._paused_until = max(self._paused_until, time.monotonic() + pause.total_seconds())
            self._changed.notify_all()
        return True

    def close(self) -> None:
        """Make every thread that waits give up."""
        self._closed.set()
        with self._changed:
            self._changed.notify_all()

    def _wait_for_room(self) -> None:
        while not self._closed.is_set():
            if (pause := self._paused_until - time.monotonic()) <= 0 and self._in_flight < self._share:
                self._in_flight += 1
                return
            self._changed.wait(pause if pause > 0 else None)
        raise EndpointDown("The work has stopped.", transient=False)

    def _slow_down(self, concurrency: int, share: int, pause: float) -> None:
        """Requests that were refused together name the same values, so they lower them once."""
        with self._changed:
            self.concurrency, self._share = min(self.concurrency, concurrency), min(self._share, share)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            self._news = _News(lower_to=self.concurrency)

    def _write_news(self, endpoint: Endpoint) -> None:
        now, current = timezone.now(), endpoint.current_concurrency
        is_calm = endpoint.limited_at is not None and now - endpoint.limited_at >= CALM
        with self._changed:
            if self._news.lower_to is not None:
                ours = now + timedelta(seconds=self._paused_until - time.monotonic())
                endpoint.lowered_to, endpoint.limited_at = min(current, self._news.lower_to), now
                endpoint.paused_until = max(ours, endpoint.paused_until or ours)
            elif current < endpoint.concurrency and is_calm and self._news.answers >= current:
                endpoint.lowered_to = current + max(1, current // 4)
            else:
                return
            self._news = _News()
        endpoint.save(update_fields=["lowered_to", "limited_at", "paused_until"])
