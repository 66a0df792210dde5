"""Locks on what has no row of its own."""

from django.db import connection


def lock_until_commit(name: str, *, shared: bool = False) -> None:
    """Wait for PostgreSQL's advisory lock of that name. Those who ask for it `shared` do not wait for each other."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}(hashtextextended(%s, 0))", [name])
