"""Have the reader judge the best few matches, and put outdated ones in their place."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from uuid import UUID

from django.db.models import QuerySet

from memoryhub.lib.text.terms import key_terms
from memoryhub.llm.embeddings import LONGEST_TEXT, OFF, Unavailable, reader
from memoryhub.memory.models import Memory
from memoryhub.memory.recall.indexing import STATEMENT_CHARACTERS, is_statement, tells_of_an_allergy
from memoryhub.memory.recall.ranking import Ranking, Why

MOST_READ, MOST_READ_FOR_LEAST = 10, 50
# Low, since a fact that the agent needed costs more to lose than a near miss costs to send.
LEAST_RELEVANCE = 0.01
# A bare question wants an answer, where a message wants whatever bears on it. If no entry reaches this, it has none.
ANSWER = 0.4
_BARE_QUESTION = re.compile(r"[^.!?,;。！？，；\n]{1,60}[?？]")
# What full relevance adds to a score.
READER = 6
# What is left of an outdated entry's score.
OUTDATED = 0.9

Reasons = dict[UUID, Why]


def rerank(query: str, ranking: Ranking, entries: QuerySet[Memory], *, least: float | None) -> Reasons:
    """Give the best statements a relevance, order them again, and drop the irrelevant. Raises `Unavailable`.

    Turns of a conversation and long texts are left as they are: the reader did not learn from such, and they are slow
    to read. With a `least` relevance, it reads those too, and keeps only what reaches it.
    """
    if (model := reader()) is None and least:
        raise Unavailable(OFF)
    if model is None or (len(query) > STATEMENT_CHARACTERS and not least):
        return ranking.reasons
    known = ranking.reasons | {each.id: why for each, why in ranking.near.items()}
    best = list(known)[: MOST_READ_FOR_LEAST if least else MOST_READ]
    stored = entries.only("content", "conditions", "key", "thread").in_bulk(best)
    read = [each for each in map(stored.get, best) if each and (least or is_statement(each))]
    chances = model.answers(query[:LONGEST_TEXT], [_as_read(each) for each in read])
    judged = {each.id: _with_relevance(known[each.id], chance) for each, chance in zip(read, chances, strict=True)}
    terms = key_terms(query)
    is_unanswered = _BARE_QUESTION.fullmatch(query.strip()) and max(chances, default=0) < ANSWER

    def needed(entry: UUID, why: Why) -> float:
        if least is not None:
            return least if entry in ranking.reasons else max(LEAST_RELEVANCE, least)
        # Whoever asks for a word or a day wants what has it, whether or not that answers anything.
        if entry in ranking.reasons and (0 < len(why.terms) == len(terms) or "date" in why.parts):
            return 0
        return ANSWER if is_unanswered and not tells_of_an_allergy(stored[entry]) else LEAST_RELEVANCE

    kept = {entry: why for entry, why in judged.items() if (why.relevance or 0) >= needed(entry, why)}
    # If all of the best were read, and none will do, then neither will the rest.
    if least or (not kept and len(read) == len(best)):
        return _best_first(kept)
    return _best_first(kept | {entry: why for entry, why in ranking.reasons.items() if entry not in judged})


def latest_first(reasons: Reasons, successors: Mapping[UUID, UUID]) -> Reasons:
    """Put the entry that outdates a match just before it, even if its own words match less or not at all."""
    reasons = dict(reasons)
    for entry in [entry for entry in reasons if entry in successors]:
        why, seen, latest = reasons[entry], {entry}, entry
        reasons[entry] = replace(why, factors=why.factors | {"outdated": OUTDATED})
        while (latest := successors.get(latest, entry)) not in seen:
            seen.add(latest)
            own = reasons.get(latest) or Why([], None, {}, {})
            if (lacking := why.score - own.score) > 0:
                lent = own.parts.get("successor", 0) + lacking / math.prod(own.factors.values())
                reasons[latest] = replace(own, parts=own.parts | {"successor": round(lent, 4)})
    return _best_first(reasons)


def _as_read(memory: Memory) -> str:
    conditions = f" ({memory.conditions})" if memory.conditions else ""
    return f"{memory.key}{': ' if memory.key else ''}{memory.content[:LONGEST_TEXT]}{conditions}"


def _with_relevance(why: Why, relevance: float) -> Why:
    return replace(why, parts=why.parts | {"reader": round(READER * relevance, 4)}, relevance=relevance)


def _best_first(reasons: Reasons) -> Reasons:
    return dict(sorted(reasons.items(), key=lambda item: -item[1].score))
