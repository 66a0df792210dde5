"""Read the visible entries from the index, compare them with a query, and have them ranked."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import numpy as np
import psycopg
from django.conf import settings
from django.db import connection
from django.db.models import Q, QuerySet

from memoryhub.llm.embeddings import OFF, Embedder, Unavailable, memory_embedder
from memoryhub.memory.models import Memory, Type
from memoryhub.memory.recall import indexing
from memoryhub.memory.recall.ranking import Candidate, Ranking, rank

# How long a recall spends on entries that have no vector yet, as after an import.
CATCH_UP_SECONDS = 3
_ONLY_KEYWORDS = "Only keywords were matched."

# Always returned, whatever the query.
STANDING = Q(core=True) | Q(type=Type.CONSTRAINT)
_COLUMNS = (
    *("passage__id", "passage__embedder", "passage__vector", "id", "passage__terms", "passage__speaker"),
    *("passage__is_question", "passage__tells_when", "thread", "occurred_at", "confirmed_at", "type", "key"),
    *("confidence", "doubts"),
)


@dataclass(frozen=True)
class Embeddings:
    """Whether meaning was compared as well as keywords, and if not, why."""

    state: Literal["used", "partial", "skipped", "off", "unavailable"]
    detail: str = ""


@dataclass(frozen=True)
class Matches:
    embeddings: Embeddings
    ranking: Ranking = field(default_factory=Ranking)


def match(query: str, entries: QuerySet[Memory], *, now: datetime, half_life_days: int, limit: int) -> Matches:
    """Rank entries against a query by keywords and meaning, leaving out core entries and constraints.

    The scan is exact: an approximate index would miss entries, since it can filter only after it has searched.
    """
    rows = sorted(_read(entries.exclude(STANDING).filter(passage__isnull=False).values_list(*_COLUMNS)))
    candidates = [Candidate._make(row[3:]) for row in rows]
    similarities, embeddings = compare(query, {row[3]: (row[1], row[2]) for row in rows})
    ranking = rank(
        query,
        candidates,
        np.full(len(rows), np.nan) if similarities is None else similarities,
        floor=settings.EMBEDDER_FLOOR,
        half_life_days=half_life_days,
        now=now,
        limit=limit,
    )
    return Matches(embeddings, ranking)


def likeness_to(memory: Memory, others: QuerySet[Memory]) -> dict[UUID, float]:
    """How like an entry each of the others is in meaning. Raises `Unavailable`."""
    columns = ("id", "passage__embedder", "passage__vector")
    if not (rows := _read(others.filter(passage__isnull=False).values_list(*columns))):
        return {}
    if (model := memory_embedder()) is None:
        raise Unavailable(OFF)
    rows.append((memory.id, memory.passage.embedder, bytes(memory.passage.vector)))
    vectors = {entry: vector for entry, name, vector in rows if name == model.name}
    vectors |= indexing.embed([row[0] for row in rows if row[0] not in vectors], model, seconds=CATCH_UP_SECONDS)
    if len(vectors) < len(rows):
        raise Unavailable("Some entries have no vector yet.")
    own = np.frombuffer(vectors.pop(memory.id), np.int8).astype(np.float32)
    vectors = {entry: vector for entry, vector in vectors.items() if len(vector) == len(own)}
    likeness = model.likeness(indexing.similarities(own / np.linalg.norm(own), vectors.values()))
    return dict(zip(vectors, likeness.tolist(), strict=True))


def _read(rows: QuerySet) -> list[tuple[Any, ...]]:
    """In PostgreSQL's binary format, which Django never asks for. Vectors and times are slow to parse as text."""
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(*rows.query.sql_with_params(), binary=True).fetchall()


def compare(query: str, stored: dict[UUID, tuple[str, bytes]]) -> tuple[np.ndarray | None, Embeddings]:
    """A query's likeness to each entry, or None, and how embedding went. `stored` has (embedder, vector)."""

    def measure(model: Embedder) -> tuple[np.ndarray | None, Embeddings]:
        if not stored:
            return None, Embeddings("skipped", "There are no entries to compare the query with.")
        [asked] = model.embed([query])
        vectors = {
            id_: vector for id_, (name, vector) in stored.items() if name == model.name and len(vector) == len(asked)
        }
        if missing := [id_ for id_ in stored if id_ not in vectors]:
            vectors |= indexing.embed(missing, model, seconds=CATCH_UP_SECONDS, lapsed_too=True)
        similarities = indexing.similarities(asked, (vectors.get(id_, b"") for id_ in stored))
        if lacking := len(stored) - len(vectors):
            return similarities, Embeddings("partial", f"{lacking:,} of {len(stored):,} entries have no vector yet.")
        return similarities, Embeddings("used")

    return compare_with(measure)


def compare_with(
    measure: Callable[[Embedder], tuple[np.ndarray | None, Embeddings]],
) -> tuple[np.ndarray | None, Embeddings]:
    """Have `measure` take cosines with memory's embedder, and scale them. Or say why only keywords can be matched."""
    if (model := memory_embedder()) is None:
        return None, Embeddings("off", f"{OFF} {_ONLY_KEYWORDS}")
    try:
        cosines, embeddings = measure(model)
    except Unavailable as failure:
        return None, Embeddings("unavailable", f"{failure} {_ONLY_KEYWORDS}")
    return None if cosines is None else model.likeness(cosines), embeddings
