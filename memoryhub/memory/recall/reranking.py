"""Have a cross-encoder read the query with each of the best few matches, and put outdated ones in their place."""

import math
from collections.abc import Mapping
from dataclasses import replace
from uuid import UUID

from django.db.models import QuerySet

from memoryhub.llm import pairs
from memoryhub.llm.embeddings import BuiltIn, embedder
from memoryhub.memory.models import Memory
from memoryhub.memory.recall.indexing import text_of
from memoryhub.memory.recall.ranking import Why

# The model's time grows with the text, so it reads the best matches until it has read this much.
CHARACTERS, MOST_READ = 900, 12
# A logit adds to the score from here up, by this much a point.
LEAST_LOGIT, WEIGHT = -7, 0.125
# Relevance is a logistic curve over the logit and the cosine, as each finds answers that the other misses.
COSINE, MIDDLE, SPREAD = 10, 3, 3
DEFAULT_RELEVANCE = 0.1
# What is left of an outdated entry's score.
OUTDATED = 0.9

Reasons = dict[UUID, Why]


def rerank(query: str, reasons: Reasons, entries: QuerySet[Memory], *, least: float, read_all: bool) -> Reasons:
    """Give the best matches a relevance, order them again, and drop those under `least`. Raises `Unavailable`.

    Matches that were not read follow, unless none of those that were is relevant.
    """
    if not reasons or not isinstance(models := embedder(), BuiltIn):
        return reasons
    stored, size = entries.only("content", "conditions", "key").in_bulk(list(reasons)), 0
    texts: dict[UUID, str] = {}
    for entry in filter(stored.__contains__, reasons):
        if read_all or (size < CHARACTERS and len(texts) < MOST_READ):
            texts[entry] = text_of(stored[entry])
            size += len(query) + len(texts[entry])
    logits = pairs.answer_logits(models, query, list(texts.values())).tolist() if texts else []
    read = {entry: _with_logit(reasons[entry], logit) for entry, logit in zip(texts, logits, strict=True)}
    kept = {entry: why for entry, why in read.items() if (why.relevance or 0) >= least}
    # “Yes, in Oslo” is not relevant by itself, but is by the turns around it.
    rest = {
        entry: read.get(entry, why)
        for entry, why in reasons.items()
        if entry not in read or ("neighbours" in why.parts and not read_all)
    }
    return _best_first(kept | rest) if kept else {}


def _with_logit(why: Why, logit: float) -> Why:
    relevance = 1 / (1 + math.exp((MIDDLE - logit - COSINE * (why.similarity or 0)) / SPREAD))
    part = round(WEIGHT * max(0, logit - LEAST_LOGIT), 4)
    return replace(why, parts=why.parts | {"reranker": part}, relevance=round(relevance, 4))


def latest_first(reasons: Reasons, successors: Mapping[UUID, UUID]) -> Reasons:
    """Put the entry that outdates a match just before it, even if its own words match less or not at all."""
    reasons = dict(reasons)
    for entry in [entry for entry in reasons if entry in successors]:
        why, seen = reasons[entry], {entry}
        reasons[entry] = replace(why, factors=why.factors | {"outdated": OUTDATED})
        latest = entry
        while (latest := successors.get(latest, entry)) not in seen:
            seen.add(latest)
            own = reasons.get(latest) or Why([], None, {}, {}, why.relevance)
            if (lacking := why.score - own.score) > 0:
                lent = own.parts.get("successor", 0) + lacking / math.prod(own.factors.values())
                reasons[latest] = replace(own, parts=own.parts | {"successor": round(lent, 4)})
    return _best_first(reasons)


def _best_first(reasons: Reasons) -> Reasons:
    return dict(sorted(reasons.items(), key=lambda item: -item[1].score))
