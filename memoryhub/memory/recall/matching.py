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

from memoryhub.llm.embeddings import BuiltIn, Embedder, Unavailable, embedder
from memoryhub.memory.models import Memory, Type
from memoryhub.memory.recall import indexing
from memoryhub.memory.recall.ranking import Candidate, Ranking, rank

# How long a recall spends on entries that have no vector yet, as after an import.
CATCH_UP_SECONDS = 10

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
        is_reranked=isinstance(embedder(), BuiltIn),
        half_life_days=half_life_days,
        now=now,
        limit=limit,
    )
    return Matches(embeddings, ranking)


def _read(rows: QuerySet) -> list[tuple[Any, ...]]:
    """In PostgreSQL's binary format, which Django never asks for. Vectors and times are slow to parse as text."""
    connection.ensure_connection()
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(*rows.query.sql_with_params(), binary=True).fetchall()


def compare(query: str, stored: dict[UUID, tuple[str, bytes]]) -> tuple[np.ndarray | None, Embeddings]:
    """A query's cosine with each entry, or None, and how embedding went. `stored` has (embedder, vector)."""

    def measure(model: Embedder) -> tuple[np.ndarray | None, Embeddings]:
        if not stored:
            return None, Embeddings("skipped", "There are no entries to compare the query with.")
        [asked] = model.embed([query])
        vectors = {
            id_: vector for id_, (name, vector) in stored.items() if name == model.name and len(vector) == len(asked)
        }
        if missing := [id_ for id_ in stored if id_ not in vectors]:
            vectors |= indexing.embed(missing, model, seconds=CATCH_UP_SECONDS)
        similarities = indexing.similarities(asked, (vectors.get(id_, b"") for id_ in stored))
        if lacking := len(stored) - len(vectors):
            return similarities, Embeddings("partial", f"{lacking:,} of {len(stored):,} entries have no vector yet.")
        return similarities, Embeddings("used")

    return compare_with(query, measure)


def compare_with(
    query: str, measure: Callable[[Embedder], tuple[np.ndarray | None, Embeddings]]
) -> tuple[np.ndarray | None, Embeddings]:
    """Call `measure` with the installation's embedder, or say why only keywords can be matched."""
    if (model := embedder()) is None:
        return None, Embeddings("off", "Embeddings are off, so only keywords were matched.")
    try:
        return measure(model)
    except Unavailable as failure:
        return None, Embeddings("unavailable", f"{failure} Only keywords were matched.")
