"""Write many rows at once, where the ORM would take longer to build a statement than PostgreSQL to run it.

The rows travel as one JSON parameter. So each value must be JSON, or be spelt by `str` as PostgreSQL reads it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence

import psycopg
from django.db import connection
from django.db.models import Field, Model

from memoryhub.lib import limits

# A statement takes no further row past this. One `jsonb` can hold 256 MiB.
_CHARACTERS = 2 * limits.MIB
_encode = json.JSONEncoder(default=str, separators=(",", ":"), check_circular=False).encode


def insert_new(model: type[Model], rows: Iterable[Model]) -> None:
    """Insert the rows in order, but for any that a unique constraint keeps out. Serial ids are not read back."""
    fields = [each for each in model._meta.concrete_fields if each is not model._meta.auto_field]
    table, columns = _quote(model._meta.db_table), ", ".join(_quote(field.column) for field in fields)
    statement = f"INSERT INTO {table} ({columns}) SELECT {columns} FROM {_given(table)} ON CONFLICT DO NOTHING"
    _execute(statement, rows, fields)


def update_rows(model: type[Model], rows: Iterable[Model], names: Sequence[str], **if_still: object) -> None:
    """Write these fields of each row, unless its stored columns no longer have the values in `if_still`."""
    table, fields = _quote(model._meta.db_table), [each for each in model._meta.concrete_fields if each.name in names]
    changes = ", ".join(f"{column} = given.{column}" for column in (_quote(field.column) for field in fields))
    conditions = "".join(f" AND stored.{_quote(column)} = %s" for column in if_still)
    statement = f"UPDATE {table} stored SET {changes} FROM {_given(table)} WHERE stored.id = given.id{conditions}"
    _execute(statement, rows, [model._meta.pk, *fields], *if_still.values())


def _execute(statement: str, rows: Iterable[Model], fields: Sequence[Field], *parameters: object) -> None:
    connection.ensure_connection()
    # Django's own cursor would escape the parameter, and write it into the text.
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        for records in _as_json(rows, fields):
            cursor.execute(statement, [f"[{','.join(records)}]", *parameters], prepare=False)


def _as_json(rows: Iterable[Model], fields: Sequence[Field]) -> Iterator[list[str]]:
    records, size = [], 0
    for row in rows:
        records.append(_encode({field.column: getattr(row, field.attname) for field in fields}))
        if (size := size + len(records[-1])) >= _CHARACTERS:
            yield records
            records, size = [], 0
    if records:
        yield records


def _given(table: str) -> str:
    return f"jsonb_populate_recordset(NULL::{table}, %s::jsonb) given"


def _quote(name: object) -> str:
    return connection.ops.quote_name(str(name))
