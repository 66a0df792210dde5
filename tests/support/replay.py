"""Do a costly set-up once a process. Later tests that start from the same rows are given the rows that it left."""

import pickle

from django.db import connection
from django.utils import timezone

from tests.support.database import past_the_triggers, project_tables

_LEFT = {}


def replayed(build, *inputs):
    """What `build()` returns. It must depend on nothing but the database and `inputs`, and change nothing else."""
    before = _rows()
    key = (build.__code__, inputs, timezone.now().date(), *map(frozenset, before.values()))
    if key not in _LEFT:
        result = build()
        _LEFT[key] = {table: rows for table, rows in _rows().items() if rows != before[table]}, pickle.dumps(result)
        return result
    changed, result = _LEFT[key]
    with past_the_triggers() as cursor:
        statements = (
            f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM unnest(%s::text[]::{table}[])" for table in changed
        )
        cursor.execute("; ".join(statements), list(changed.values()))
    return pickle.loads(result)


def _rows():
    tables = project_tables()
    with connection.cursor() as cursor:
        cursor.execute("SELECT " + ", ".join(f"ARRAY(SELECT row::text FROM {table} row)" for table in tables))
        return dict(zip(tables, cursor.fetchone(), strict=True))
