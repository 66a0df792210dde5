"""Let requests reuse what earlier ones read, until the database says that it has changed.

Triggers note each change as it commits, and every request looks at that note first. So a rollback or a revoked token
shows in the very next reply, from any process.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial, wraps
from typing import Any, TypeVar, TypeVarTuple, cast

from django.db import connection
from django.utils.functional import SimpleLazyObject

from memoryhub.accounts.models import LastChange, Watched

Keys = TypeVarTuple("Keys")
T = TypeVar("T")
Changes = dict[str, int | None]

# How long a request waits for another's look at the note, which may be hanging, before it takes its own.
PATIENCE_SECONDS = 0.1

_changes: ContextVar[Changes | None] = ContextVar("changes", default=None)


def reused(*, until_changed: Watched) -> Callable[[Callable[[*Keys], T]], Callable[[*Keys], T]]:
    """Decorate a function that reads only those tables. Requests share its results, so they must not alter one."""

    def decorate(read: Callable[[*Keys], T]) -> Callable[[*Keys], T]:
        results_since: Callable[[Any], dict[Hashable, T]] = lru_cache(maxsize=1)(lambda change: {})

        @wraps(read)
        def reuse(*keys: *Keys) -> T:
            if (changes := _changes.get()) is None:
                return read(*keys)
            results = results_since(changes[until_changed])
            if keys in results:
                return results[keys]
            # Only what was found is kept, so that asking for made-up names takes no memory.
            if result := read(*keys):
                results[keys] = result
            return result

        return reuse

    return decorate


@contextmanager
def reusing() -> Iterator[None]:
    """Reuse results within this block, which may then miss changes that it makes itself."""
    # A transaction's own changes are not noted until it commits.
    changes = None if connection.in_atomic_block else SimpleLazyObject(partial(_looks.since, time.monotonic_ns()))
    outside = _changes.set(cast(Changes | None, changes))
    try:
        yield
    finally:
        _changes.reset(outside)


class _Looks:
    """Requests that arrive together share one look at the note, if it began after they did."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._latest: tuple[int, Changes] = 0, {}

    def since(self, moment: int) -> Changes:
        if not self._turn.acquire(timeout=PATIENCE_SECONDS):
            return _look()
        try:
            if self._latest[0] <= moment:
                self._latest = time.monotonic_ns(), _look()
            return self._latest[1]
        finally:
            self._turn.release()


def _look() -> Changes:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {', '.join(Watched)} FROM {LastChange._meta.db_table}")
        return dict(zip(Watched, cursor.fetchone() or [None] * len(Watched), strict=True))


_looks = _Looks()
