"""How workers share background work: each piece of it is a row, which one worker at a time leases.

A lease is short and is renewed while the work lasts, so a worker that dies holds nothing for long. A sweep then finds
the row, and sends it to another.
"""

import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TypeVar

from django.db import Error as DatabaseError
from django.db import connection, models
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

LEASE = timedelta(seconds=10)
HELD = Q(leased_by__isnull=False, leased_until__gte=Now())
FREE = Q(leased_until=None) | Q(leased_until__lt=Now())


class Leased(models.Model):
    """A row of background work that one worker at a time can lease.

    The worker picks a random id, and writes results only while the row still has that id.
    """

    leased_by = models.UUIDField(null=True)
    leased_until = models.DateTimeField(null=True)

    class Meta:
        abstract = True


Row = TypeVar("Row", bound=Leased)
News = Callable[[], Mapping[str, object]]


def take(rows: QuerySet, holder: uuid.UUID, duration: timedelta = LEASE) -> int:
    """Lease the rows, whoever has them, and return how many. Filter them by `FREE` to leave others' alone."""
    return rows.update(leased_by=holder, leased_until=Now() + duration)


def renew(rows: QuerySet, holder: uuid.UUID, duration: timedelta = LEASE) -> int:
    """Extend the holder's leases among the rows, and return how many it still has."""
    return take(rows.filter(leased_by=holder), holder, duration)


def release(rows: QuerySet, holder: uuid.UUID) -> None:
    """End the holder's leases among the rows."""
    rows.filter(leased_by=holder).update(leased_by=None, leased_until=None)


def abandoned(rows: QuerySet) -> list[uuid.UUID]:
    """The ids of the rows that nobody is working on, because their worker died or their message was lost."""
    return list(rows.filter(FREE).values_list("id", flat=True))


@contextmanager
def holding(model: type[Row], row_id: uuid.UUID, *, news: News = dict) -> Iterator[QuerySet[Row]]:
    """Lease one row for as long as the block runs, and yield it as a query that is empty whenever it is not ours.

    Each renewal also writes the fields that `news` returns. So work that is one long transaction can show progress.
    """
    row, holder, done = model._default_manager.filter(pk=row_id), uuid.uuid4(), threading.Event()
    if take(row.filter(FREE), holder):
        threading.Thread(target=_keep_renewing, args=(row, holder, done, news), name="lease", daemon=True).start()
    try:
        yield row.filter(leased_by=holder)
    finally:
        done.set()
        release(row, holder)


def _keep_renewing(row: QuerySet, holder: uuid.UUID, done: threading.Event, news: News) -> None:
    while not done.wait(LEASE.total_seconds() / 10):
        with suppress(DatabaseError):
            if renew(row, holder) and (fields := news()):
                row.filter(leased_by=holder).update(**fields)
        connection.close()
