from django.db import connection


def whole_database():
    """Every row of every table, as JSON. Bytes are in hexadecimal."""
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT to_jsonb(row)::text FROM {table} row")
            yield from (row for (row,) in cursor)
