from contextlib import contextmanager
from functools import cache

from django.apps import apps
from django.db import connection, transaction

# Migrating fills these, and no test changes them.
_FIXED = {"auth_permission", "django_content_type"}


@cache
def project_tables():
    return sorted({model._meta.db_table for model in apps.get_models(include_auto_created=True)} - _FIXED)


@contextmanager
def past_the_triggers():
    """A cursor that neither triggers nor foreign keys hold back."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        yield cursor
        # It would otherwise last as long as the test's own transaction.
        cursor.execute("SET LOCAL session_replication_role = origin")


@contextmanager
def undone():
    """Whatever is done inside is rolled back."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def empty_database():
    """Much cheaper than Django's flush, which makes new files for every table and index, and then every permission."""
    with past_the_triggers() as cursor:
        # A request that the live server is still answering must end first.
        cursor.execute(f"LOCK {', '.join(project_tables())} IN EXCLUSIVE MODE")
        cursor.execute("; ".join(f"DELETE FROM {table}" for table in project_tables()))


def whole_database():
    """Every row of every table, as JSON. Bytes are in hexadecimal."""
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT to_jsonb(row)::text FROM {table} row")
            yield from (row for (row,) in cursor)
