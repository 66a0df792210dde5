import psycopg
from django.db import connection

from tests.support.postgres import database_url


def backend_id(raw):
    return raw.execute("SELECT pg_backend_pid()").fetchone()[0]


def test_every_pooled_connection_that_the_server_dropped_is_replaced_unnoticed(transactional_db):
    connection.ensure_connection()
    others = [connection.pool.getconn() for _ in range(8)]
    dropped = list(map(backend_id, [connection.connection, *others]))
    connection.close()
    for other in others:
        connection.pool.putconn(other)
    with psycopg.connect(database_url()) as outside:
        outside.execute("SELECT pg_terminate_backend(id, 5000) FROM unnest(%s::int[]) id", [dropped])

    connection.ensure_connection()
    assert backend_id(connection.connection) not in dropped
