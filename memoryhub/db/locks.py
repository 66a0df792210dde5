"""Locks on what has no row of its own, and a way to take locks without holding others up."""

import time
from collections.abc import Callable
from typing import TypeVar

from django.db import OperationalError, connection, transaction
from psycopg.errors import LockNotAvailable

from memoryhub.lib.errors import Conflict

Result = TypeVar("Result")

# Under PostgreSQL's `deadlock_timeout`, so that of two who wait for each other, it is this one that gives way.
_LONGEST_WAIT = "500ms"
_PAUSE_SECONDS, _PATIENCE_SECONDS = 1, 600


def lock_until_commit(name: str, *, shared: bool = False) -> None:
    """Wait for PostgreSQL's advisory lock of that name. Those who ask for it `shared` do not wait for each other."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(hashtextextended(%s, 0))", [name])


def try_lock_until_commit(name: str) -> bool:
    """Take that lock unless someone holds it, and return whether it was free."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))", [name])
        return bool(cursor.fetchone() == (True,))


def retry_on_lock_wait(work: Callable[[], Result]) -> Result:
    """Do the work in a transaction, and begin it again whenever it has to wait for a lock.

    Whoever waits for a lock keeps everyone behind them waiting too, and all who need the locks that they hold already.
    """
    gives_up_at = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < gives_up_at:
        try:
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute("SELECT set_config('lock_timeout', %s, true)", [_LONGEST_WAIT])
                result = work()
                cursor.execute("SET LOCAL lock_timeout TO DEFAULT")
                return result
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable):
                raise
        time.sleep(_PAUSE_SECONDS)
    raise Conflict(
        f"Other work has been in its way for {_PATIENCE_SECONDS // 60} minutes. Nothing was changed. Try again."
    )
