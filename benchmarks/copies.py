"""Multiply rows that were made through the API. It runs inside `manage shell`; see `Site.copy`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

import pgtrigger
from django.db import connection, transaction
from django.db.models import AutoField, F, Field, Model, QuerySet, UUIDField

from memoryhub.audit.models import Entry, Head
from memoryhub.evals.models import Experiment, FrozenCase, Suite, Trial
from memoryhub.runs.models import Run
from skills.models import Evaluation, Skill, StaleQuarter, Total, Use, Version
from skills.production import totals


def skill(name: str, times: int) -> None:
    """With its versions, evaluations and trials, as `NAME-N`."""
    rows: list[QuerySet] = [
        Suite.objects.filter(name=name),
        Skill.objects.filter(name=name),
        Version.objects.filter(skill__name=name),
        Experiment.objects.filter(suite__name=name),
        Evaluation.objects.filter(experiment__suite__name=name),
        FrozenCase.objects.filter(experiment__suite__name=name),
        Trial.objects.filter(experiment__suite__name=name),
    ]
    _copy(rows, times, {"name": "name || '-' || n"})


def runs(prefix: str, times: int) -> None:
    """With their uses of versions, spread evenly over the two weeks before each began."""

    def earlier(column: str, key: str) -> str:
        return f"{column} - interval '14 days' * (1 - (n - 0.5 + hashtext({key}) / 2.0^32) / {times})"

    originals = Run.objects.filter(external_id__startswith=prefix)
    hashes = ("id_hash", "key", "subject_hash", "task_hash", "exposure_hash")
    changes = {
        "external_id": "n || '-' || external_id",
        **{column: f"md5({column} || n)" for column in hashes},
        **{column: earlier(column, "id_hash") for column in ("started_at", "received_at")},
        "at": earlier("at", "key"),
    }
    _copy([originals, Use.objects.filter(run__in=originals)], times, changes)


def history(prefix: str, times: int) -> None:
    """`runs` by the million, on a site that is idle. All else is dated two weeks back, and the totals are counted."""
    with pgtrigger.ignore("audit.Entry:append_only"):
        Entry.objects.exclude(to_state="").update(at=F("at") - timedelta(days=14))
    connection.cursor().execute("SET work_mem = '256MB'; SET maintenance_work_mem = '256MB'")
    with _unindexed(Run), _unindexed(Use):
        runs(prefix, times)
    while totals.count_some():
        pass
    _vacuum(Total, StaleQuarter)


def audit_entries(action: str, times: int) -> None:
    """The chain no longer verifies afterwards."""
    head = Head.objects.get()
    entry = Entry.objects.filter(action=action).earliest("sequence")
    changes = {"sequence": f"{head.sequence} + n", "object_id": "gen_random_uuid()"}
    _copy([Entry.objects.filter(pk=entry.pk)], times, changes)
    Head.objects.update(sequence=head.sequence + times)


def _copy(querysets: list[QuerySet], times: int, changes: Mapping[str, str]) -> None:
    """`changes` has SQL for a column, in which `n` is the number of the copy."""
    models = {rows.model for rows in querysets}
    with transaction.atomic(), connection.cursor() as cursor:
        for rows in querysets:
            fields = [field for field in rows.model._meta.concrete_fields if not isinstance(field, AutoField)]
            columns = ", ".join(f'"{field.column}"' for field in fields)
            values = ", ".join(changes.get(field.column) or _kept_or_new(field, models) for field in fields)
            select, parameters = rows.order_by().query.sql_with_params()
            cursor.execute(
                f"INSERT INTO {rows.model._meta.db_table} ({columns})"
                f" SELECT {values} FROM generate_series(1, {times}) n, ({select}) original ORDER BY n",
                parameters,
            )
    _vacuum(*models)


@contextmanager
def _unindexed(model: type[Model]) -> Iterator[None]:
    """Without checks of foreign keys, or the indexes that are not unique: those are far quicker built afterwards."""
    table = model._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = %s AND indexdef NOT LIKE '%%UNIQUE%%'",
            [table],
        )
        indexes = dict(cursor.fetchall())
        cursor.execute(f"DROP INDEX {', '.join(indexes)}; ALTER TABLE {table} DISABLE TRIGGER ALL, ENABLE TRIGGER USER")
        yield
        cursor.execute("; ".join([*indexes.values(), f"ALTER TABLE {table} ENABLE TRIGGER ALL"]))


def _vacuum(*models: type[Model]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"VACUUM ANALYZE {', '.join(model._meta.db_table for model in models)}")


def _kept_or_new(field: Field, copied: set[type[Model]]) -> str:
    is_an_id = field.related_model in copied or (field.primary_key and isinstance(field, UUIDField))
    return f'md5("{field.column}"::text || n)::uuid' if is_an_id else f'"{field.column}"'
