"""Django's PostgreSQL backend, with a cheaper way to find that a pooled connection has died."""

import select
from typing import Any

import psycopg
from django.db.backends.postgresql import base


class DatabaseWrapper(base.DatabaseWrapper):
    """A PostgreSQL backend that skips dead connections in the pool, which it finds by polling their sockets.

    `CONN_HEALTH_CHECKS` costs each request a round trip, and after a restart it pauses at each dead connection.
    """

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while not _is_alive(connection := super().get_new_connection(conn_params)):
            connection.close()
            if self.pool:
                self.pool.putconn(connection)
        return connection


def _is_alive(connection: psycopg.Connection) -> bool:
    """An idle connection has nothing to read, unless its server has hung up or its keepalives have gone unanswered."""
    socket = select.poll()
    socket.register(connection.fileno(), select.POLLIN)
    try:
        if socket.poll(0):
            connection.execute("")
    except psycopg.Error:
        return False
    return True
