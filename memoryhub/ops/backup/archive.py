"""A whole installation as one zip, which any later release can open on any PostgreSQL that it supports.

`manifest.json` names the migrations that the data fits, and `tables/NAME.tsv` is PostgreSQL's COPY text.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psycopg
from django.db import DatabaseError, connection, transaction
from django.db.backends.utils import CursorWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from django.utils.crypto import salted_hmac

from memoryhub.accounts.models import User
from memoryhub.audit.models import Head
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.runs.models import ImportPart

FORMAT = 1
MANIFEST, SECRET_KEY = "manifest.json", "secret_key"
# Uploaded runs that are not yet redacted.
_LEFT_OUT = {ImportPart._meta.db_table}
_CHUNK_BYTES = 1024 * 1024
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, psycopg.Error, DatabaseError)
_quote = connection.ops.quote_name


@dataclass(frozen=True)
class Manifest:
    """What a backup holds, and the migrations that its data fits."""

    format: int
    release: str
    made_at: str
    # As `app.name`.
    migrations: list[str]
    columns: dict[str, list[str]]
    rows: dict[str, int]
    audit_head: str
    # Subjects' hashes, tokens' exposures and endpoints' keys mean nothing under another secret key.
    key_fingerprint: str

    @property
    def summary(self) -> str:
        return f"{sum(self.rows.values()):,} rows in {len(self.rows)} tables, and the audit head {self.audit_head}"


def fingerprint(secret_key: str) -> str:
    """A hash that tells whether a backup was made under this secret key, without revealing the key."""
    return salted_hmac("memoryhub.backups", "fingerprint", secret=secret_key, algorithm="sha256").hexdigest()


def write(path: Path, secret_key: str, *, with_key: bool) -> Manifest:
    """Back the whole database up to a zip at `path`.

    It sees the database at one moment, and holds no writer up. A file is replaced only by a whole backup.
    """
    if (path := path.resolve()).exists() and not path.is_file():
        raise Invalid(f"{path} is a folder or a device. Name a file.")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:  # noqa: PTH123
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
                manifest = _dump(archive, secret_key)
                archive.writestr(MANIFEST, json.dumps(asdict(manifest), indent=1))
                if with_key:
                    archive.writestr(SECRET_KEY, secret_key)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)
    except OSError as error:
        raise Invalid(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
    return manifest


class Backup:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        stated = json.loads(archive.read(MANIFEST))
        if stated["format"] > FORMAT:
            raise Invalid(f"This backup was made by the later release {stated['release']}. Upgrade first.")
        self.manifest = Manifest(**stated)
        self.secret_key = archive.read(SECRET_KEY).decode() if SECRET_KEY in archive.namelist() else None

    @transaction.atomic
    def restore(self) -> None:
        """Fill an empty installation from this backup, all or nothing.

        The empty tables go back to the backup's migrations, are filled, and come forward again.
        """
        if User.objects.exists():
            raise Conflict("This installation has users already. Restore into a new data folder or database.")
        with _unguarded() as cursor:
            cursor.execute(f"TRUNCATE {', '.join(map(_quote, _tables()))}")
        is_older = _migrate_back_to(self.manifest)
        with _unguarded() as cursor:
            for table in self.manifest.columns:
                self._fill(cursor, table)
        if is_older:
            # They share one transaction, in which a table with checks outstanding cannot be altered.
            executor = MigrationExecutor(connection, progress_callback=lambda *_: connection.check_constraints())
            executor.migrate(executor.loader.graph.leaf_nodes())

    def _fill(self, cursor: CursorWrapper, table: str) -> None:
        statement = f"{_copy(table, self.manifest.columns[table])} FROM STDIN"
        with self._archive.open(f"tables/{table}.tsv") as rows, cursor.copy(statement) as copy:
            while chunk := rows.read(_CHUNK_BYTES):
                copy.write(chunk)
        if cursor.rowcount != self.manifest.rows[table]:
            raise ValueError(f"{table} has {cursor.rowcount} rows of {self.manifest.rows[table]}")
        for each in connection.introspection.get_sequences(cursor, table):
            highest = f"SELECT max({_quote(each['column'])}) FROM {_quote(table)}"
            # Never down, since a rollback does not undo it.
            cursor.execute(f"SELECT setval(%s, greatest(({highest}), nextval(%s)))", [_quote(each["name"])] * 2)


@contextmanager
def opened(path: Path) -> Iterator[Backup]:
    """Open a backup for the length of the block. A file that is damaged or unreadable raises `Invalid`."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield Backup(archive)
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from error
    except _DAMAGE as error:
        why = str(error).partition("\n")[0]
        raise Invalid(f"{path} is damaged, or is no backup of MemoryHub ({why}). Nothing was restored.") from error


def _dump(archive: zipfile.ZipFile, secret_key: str) -> Manifest:
    is_outermost = not connection.in_atomic_block
    with transaction.atomic(), connection.cursor() as cursor:
        if is_outermost:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        columns, rows = {table: _columns(cursor, table) for table in _tables() if table not in _LEFT_OUT}, {}
        for table, names in columns.items():
            with (
                archive.open(f"tables/{table}.tsv", "w", force_zip64=True) as file,
                cursor.copy(f"{_copy(table, names)} TO STDOUT") as copy,
            ):
                file.writelines(copy)
            rows[table] = cursor.rowcount
        applied = sorted(map(".".join, _applied()))
        head = str(Head.objects.first() or Head())
    made_at = timezone.now().isoformat(timespec="seconds")
    return Manifest(FORMAT, version("memoryhub-server"), made_at, applied, columns, rows, head, fingerprint(secret_key))


def _applied() -> frozenset[tuple[str, str]]:
    return frozenset(MigrationRecorder(connection).applied_migrations())


def _tables() -> list[str]:
    """Ours alone: the database may hold someone else's too, which are neither to be copied nor emptied."""
    return sorted(_tables_after(_applied()).intersection(connection.introspection.table_names()))


@cache
def _tables_after(migrations: frozenset[tuple[str, str]]) -> frozenset[str]:
    loader = MigrationLoader(connection)
    squashed = {key for each in loader.disk_migrations.values() for key in each.replaces}
    if unknown := migrations - loader.disk_migrations.keys() - squashed:
        raise Conflict(f"The database has the migration {'.'.join(min(unknown))} of a later release. Upgrade first.")
    state = loader.project_state([key for key in loader.applied_migrations if key in loader.graph])
    return frozenset(model._meta.db_table for model in state.apps.get_models(include_auto_created=True))


def _columns(cursor: CursorWrapper, table: str) -> list[str]:
    cursor.execute(
        "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped"
        " AND attgenerated = '' ORDER BY attnum",
        [_quote(table)],
    )
    return [name for (name,) in cursor.fetchall()]


def _copy(table: str, columns: list[str]) -> str:
    if not all(name.isidentifier() for name in (table, *columns)):
        raise ValueError("a table or column has an odd name")
    return f"COPY {_quote(table)} ({', '.join(map(_quote, columns))})"


@contextmanager
def _unguarded() -> Iterator[CursorWrapper]:
    """With our own triggers off, since they refuse to empty the log or to add a file late. Foreign keys still hold."""

    def switch(position: str) -> None:
        connection.check_constraints()  # A table with checks outstanding cannot be altered.
        cursor.execute("; ".join(f"ALTER TABLE {_quote(table)} {position} TRIGGER USER" for table in _tables()))

    with connection.cursor() as cursor:
        switch("DISABLE")
        yield cursor
        switch("ENABLE")


def _migrate_back_to(manifest: Manifest) -> bool:
    """Undo the migrations that the backup lacks, and return whether there were any."""
    executor = MigrationExecutor(connection)
    graph, applied = executor.loader.graph, executor.loader.applied_migrations
    if unknown := set(manifest.migrations) - set(map(".".join, applied)):
        raise Invalid(f"This backup needs the migration {min(unknown)}. Upgrade, run `manage migrate`, and try again.")
    in_order = dict.fromkeys(key for leaf in graph.leaf_nodes() for key in graph.forwards_plan(leaf))
    later = [key for key in in_order if key in applied and ".".join(key) not in manifest.migrations]
    if later:
        executor.migrate([], plan=[(graph.nodes[key], True) for key in reversed(later)])
    return bool(later)
