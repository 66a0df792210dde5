"""Keep what recall searches in step with what entries say."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from uuid import UUID

import numpy as np
from django.db import transaction
from django.db.models import Q

from memoryhub.lib import limits
from memoryhub.lib.text.periods import tells_when
from memoryhub.lib.text.terms import terms
from memoryhub.llm.embeddings import Embedder, Unavailable, memory_embedder
from memoryhub.memory.models import ONCE_HELD, Memory, Passage, Scope, Status, Type, having

BATCH = 16
# How long a write goes on embedding after its commit. A recall or the sweep does the rest.
WRITE_SECONDS = 2
SWEEP_SECONDS = 40
STATEMENT_CHARACTERS = 300

_SPEAKER = re.compile(r"(\w[\w .'-]{0,39})(?::\s|：)")
_TALK = re.compile(r"(?i)\b(?:i|you|we|my|your|it|that|thanks)\b|[!?！？我你]")


def index(memories: Sequence[Memory]) -> None:
    """Make entries searchable. Call it inside the transaction that stored them, or changed their text."""
    Passage.objects.bulk_create(
        map(_passage, memories),
        update_conflicts=True,
        unique_fields=["memory"],
        update_fields=["stamp", "terms", "speaker", "is_question", "tells_when", "vector", "embedder", "is_new"],
    )
    transaction.on_commit(partial(_embed_if_possible, [memory.id for memory in memories], WRITE_SECONDS), robust=True)


def embed(ids: Sequence[UUID], model: Embedder, *, seconds: float, lapsed_too: bool = False) -> dict[UUID, bytes]:
    """Make and store vectors of entries until the time is up. Call it outside any transaction."""
    deadline = time.monotonic() + seconds
    vectors: dict[UUID, bytes] = {}
    allowed = Passage.objects.filter(_may_be_embedded(lapsed_too=lapsed_too))
    for start in range(0, len(ids), limits.BATCH_ITEMS):
        chosen = allowed.filter(memory__in=ids[start : start + limits.BATCH_ITEMS])
        # Texts of a length go together, since a batch is padded to its longest.
        passages = sorted(chosen.select_related("memory"), key=lambda passage: len(passage.memory.content))
        while passages:
            batch, passages = passages[:BATCH], passages[BATCH:]
            vectors |= _embed_batch(batch, model)
            if time.monotonic() > deadline:
                return vectors
    return vectors


def embed_missing() -> None:
    """Embed entries that have no vector, or one from another embedder."""
    if model := memory_embedder():
        # Two ranges, since an index cannot answer “is not”.
        stale = Passage.objects.filter(Q(embedder__lt=model.name) | Q(embedder__gt=model.name), _may_be_embedded())
        _embed_if_possible(list(stale.values_list("memory", flat=True)[: 10 * limits.BATCH_ITEMS]), SWEEP_SECONDS)


def similarities(query: np.ndarray, vectors: Iterable[bytes]) -> np.ndarray:
    """The cosine of a query with each stored vector, and NaN for one that is empty."""
    blank = bytes(len(query))
    joined = b"".join(vector or blank for vector in vectors)
    rows = np.frombuffer(joined, dtype=np.int8).reshape(-1, len(query)).astype(np.float32)
    # Not `@`, whose threads cost more than they save at this size.
    dots, squares = np.einsum("ij,j->i", rows, query), np.einsum("ij,ij->i", rows, rows)
    return np.asarray(dots / np.sqrt(np.where(squares > 0, squares, np.nan)))


def _passage(memory: Memory) -> Passage:
    speaker = _SPEAKER.match(memory.content)
    return Passage(
        memory=memory,
        terms=" ".join(terms(_text(memory))),
        speaker=" ".join(terms(speaker[1])) if speaker else "",
        is_question="?" in memory.content or "？" in memory.content,
        tells_when=tells_when(memory.content),
        is_new=can_change(memory),
    )


def is_statement(memory: Memory) -> bool:
    """Whether an entry is a short text that stands alone: no question, and no turn of a conversation."""
    text = memory.content
    is_turn = _SPEAKER.match(text) and (memory.thread or _TALK.search(text))
    return not is_turn and len(text) <= STATEMENT_CHARACTERS and not text.endswith(("?", "？"))


def tells_of_an_allergy(memory: Memory) -> bool:
    """An agent may well write one as a plain assertion, and no guess should take it away."""
    return bool(re.search(r"(?i)allerg|anaphyla|intoleran|过敏", memory.content))


def can_change(memory: Memory) -> bool:
    """Whether an entry states one fact of its subject, which a later one may replace. Steps and promises add up."""
    return memory.scope == Scope.USER and memory.type != Type.COMMITMENT and not memory.form and is_statement(memory)


def _text(memory: Memory) -> str:
    return "\n".join(filter(None, [memory.content, memory.conditions, memory.key]))


def _may_be_embedded(*, lapsed_too: bool = False) -> Q:
    """An embedder may be another company's, so it is sent only what recall could return."""
    held = Q(memory__state__in=ONCE_HELD) if lapsed_too else having(Status.ACTIVE, "memory__")
    return held & ~Q(memory__subject__opted_out=True)


def _embed_if_possible(ids: Sequence[UUID], seconds: float) -> None:
    if model := memory_embedder():
        with suppress(Unavailable):
            embed(ids, model, seconds=seconds)


def _embed_batch(passages: Sequence[Passage], model: Embedder) -> dict[UUID, bytes]:
    for passage, vector in zip(passages, model.embed([_text(each.memory) for each in passages]), strict=True):
        passage.vector = (vector * 127 / np.abs(vector).max()).round().astype(np.int8).tobytes()
        passage.embedder = model.name
    with transaction.atomic():
        # A row that is gone, locked or newly stamped was deleted or edited while the model ran.
        same = Passage.objects.filter(
            id__in=[each.id for each in passages], stamp__in=[each.stamp for each in passages]
        ).select_for_update(skip_locked=True)
        unchanged = set(same.values_list("id", flat=True))
        Passage.objects.bulk_update([each for each in passages if each.id in unchanged], ["vector", "embedder"])
    return {each.memory_id: bytes(each.vector) for each in passages if each.id in unchanged}
