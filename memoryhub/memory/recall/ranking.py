"""Score entries against a query. It touches no database, and sees only entries that may be returned."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from itertools import accumulate, pairwise
from typing import NamedTuple
from uuid import UUID

import numpy as np
from ahocorasick_rs import AhoCorasick

from memoryhub.lib.text.periods import Period, asks_when, period_in
from memoryhub.lib.text.terms import key_terms
from memoryhub.memory.models import Type

# BM25's k1 and b.
SATURATION, LENGTH_PENALTY = 1.2, 0.5

# What each part can add to a score. Keywords and meaning can add 1 each.
SPEAKER = 0.3
DATE = 0.8
TELLS_WHEN = 0.4
# People tell of things some days after they happen.
DAYS_TO_TELL = 7
# The share of its own match that a turn lends to those this near it, to the answer if it asks, and to its thread.
NEARBY = (-2, -1, 1, 2)
NEIGHBOUR, ANSWER, THREAD = 0.3, 0.7, 0.4

# The most that age, no confidence at all, and being an unconfirmed belief can each take from a score.
AGE, NO_CONFIDENCE, UNCONFIRMED = 0.5, 0.5, 0.2
# What is left of a score after each open flag.
DOUBTED = 0.6
# A match that has less than this share of the best one's relevance is noise, unless it has every term.
NOISE = 0.2


class Candidate(NamedTuple):
    """What ranking needs to know of one entry."""

    id: UUID
    terms: str
    speaker: str
    is_question: bool
    tells_when: bool
    thread: str
    occurred_at: datetime
    confirmed_at: datetime | None
    type: str
    key: str
    confidence: float
    doubts: int


@dataclass(frozen=True)
class Why:
    """How an entry's score came about: the sum of the parts, times each of the factors."""

    terms: list[str]
    similarity: float | None
    parts: dict[str, float]
    factors: dict[str, float]
    # From 0 to 1, of the query and this entry alone. None if the reader did not read it.
    relevance: float | None = None

    @property
    def score(self) -> float:
        return round(sum(self.parts.values()) * math.prod(self.factors.values()), 4)


@dataclass(frozen=True)
class Ranking:
    # Every match, best first.
    matches: list[Candidate] = field(default_factory=list)
    # Of the first `limit` of them.
    reasons: dict[UUID, Why] = field(default_factory=dict)
    # If there are fewer, the entries that came nearest in meaning make up the number. One may answer in other words.
    near: dict[Candidate, Why] = field(default_factory=dict)


def rank(
    query: str,
    candidates: Sequence[Candidate],
    similarities: np.ndarray,
    *,
    floor: float,
    half_life_days: int,
    now: datetime,
    limit: int,
) -> Ranking:
    """Order the candidates that match a query, best first, and explain the first `limit` scores.

    Candidates come in the order in which they were written. A similarity is NaN where there is no vector.
    The query's dates are read in the time zone of `now`.
    """
    if not candidates:
        return Ranking()
    wanted = key_terms(query)
    counts, by_keywords = keywords(wanted, [each.terms for each in candidates])
    parts = {"keywords": by_keywords, "meaning": meaning(similarities, floor)}
    own = parts["keywords"] + parts["meaning"]
    # Scaling makes the best of any bad lot look good, so a match must also hold up in absolute terms.
    is_match = (by_keywords > 0) | (similarities >= floor)
    parts["neighbours"], parts["thread"] = _context(candidates, own * is_match)
    parts["speaker"] = SPEAKER * _is_named(candidates, wanted)
    period = period_in(query, today=now.date())
    parts["date"] = DATE * _in_period(candidates, period, now.tzinfo)
    parts["time"] = TELLS_WHEN * np.array([each.tells_when for each in candidates]) * asks_when(query)
    is_match |= parts["neighbours"] > 0
    # “What happened in May?” asks for all of May. “Is it warm today?” does not ask for all of today.
    if period and not period.first <= now.date() <= period.last:
        is_match |= parts["date"] > 0
    relevance = np.sum(list(parts.values()), axis=0) * is_match
    factors = _factors(candidates, half_life_days, now)
    scores = relevance * np.prod(list(factors.values()), axis=0)

    has_every_term = np.array([0 < len(counts.get(index, ())) == len(wanted) for index in range(len(candidates))])
    # Backwards, so that the later of two equals comes first.
    kept = np.flatnonzero((relevance > NOISE * relevance.max()) | has_every_term)[::-1]
    order = kept[np.argsort(-scores[kept], kind="stable")].tolist()
    nearest = np.argsort(-np.nan_to_num(similarities), kind="stable")[: limit if len(order) < limit else 0].tolist()
    near = [index for index in nearest if similarities[index] > 0 and index not in order][: limit - len(order)]

    def why(index: int) -> Why:
        return Why(
            terms=[term for term in wanted if term in counts.get(index, ())],
            similarity=None if np.isnan(similarities[index]) else round(float(similarities[index]), 4),
            parts={name: value for name, values in parts.items() if (value := round(float(values[index]), 4))},
            factors={name: value for name, values in factors.items() if (value := round(float(values[index]), 4)) < 1},
        )

    return Ranking(
        matches=[candidates[index] for index in order],
        reasons={candidates[index].id: why(index) for index in order[:limit]},
        near={candidates[index]: why(index) for index in near},
    )


def keywords(wanted: Sequence[str], candidates: Sequence[str]) -> tuple[dict[int, dict[str, int]], np.ndarray]:
    """Count the wanted terms in each candidate (its terms, joined by spaces), and score each from 0 to 1."""
    counts = _count(wanted, candidates)
    scores = _bm25(counts, candidates)
    return counts, np.asarray(scores / (scores.max() or 1))


def _count(wanted: Sequence[str], candidates: Sequence[str]) -> dict[int, dict[str, int]]:
    """How often each wanted term is in each candidate that has any, by the candidate's place."""
    # One search of all the text is several times faster than splitting each candidate's.
    text = f" {' '.join(candidates)} "
    ends = list(accumulate([len(each) + 1 for each in candidates]))
    counts: dict[int, dict[str, int]] = {}
    finder = AhoCorasick([f" {term} " for term in wanted])
    for number, start, _ in finder.find_matches_as_indexes(text, overlapping=True):
        terms = counts.setdefault(bisect(ends, start), {})
        terms[wanted[number]] = terms.get(wanted[number], 0) + 1
    return counts


def _bm25(counts: dict[int, dict[str, int]], candidates: Sequence[str]) -> np.ndarray:
    """A term's rarity is judged among the candidates alone, so no other subject's words sway a score."""
    holders = Counter(term for terms in counts.values() for term in terms)
    rarity = {term: math.log(1 + (len(candidates) - held + 0.5) / (held + 0.5)) for term, held in holders.items()}
    lengths = np.array([each.count(" ") + 1 for each in candidates])
    damping = (SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths / lengths.mean())).tolist()
    scores = np.zeros(len(candidates))
    for index, terms in counts.items():
        scores[index] = sum(rarity[term] * count / (count + damping[index]) for term, count in terms.items())
    return scores


def meaning(similarities: np.ndarray, floor: float) -> np.ndarray:
    """Scale cosines to scores: 0 for an entry that is no closer than most, and up to 1 for the closest."""
    known = similarities[~np.isnan(similarities)]
    if not known.size:
        return np.zeros(len(similarities))
    above = np.nan_to_num(similarities - min(float(np.median(known)), floor / 2)).clip(0)
    return np.asarray(above / max(above.max(), floor))


def _context(candidates: Sequence[Candidate], own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """“Yes, in Oslo” means little alone. What nearby turns lend to each entry, and what its thread's best does."""
    nearby, best = np.zeros(len(own)), np.zeros(len(own))
    turns = sorted((each.thread, each.occurred_at, index) for index, each in enumerate(candidates) if each.thread)
    if not turns:
        return nearby, best
    order = np.array([index for _, _, index in turns])
    threads = np.cumsum([0, *(before[0] != after[0] for before, after in pairwise(turns))])
    asks = np.array([each.is_question for each in candidates])
    for later in NEARBY:
        lenders = np.arange(max(0, -later), len(turns) - max(0, later))
        lenders = lenders[threads[lenders] == threads[lenders + later]]
        lender, borrower = order[lenders], order[lenders + later]
        lent = own[lender] * np.where(asks[lender] & (later == 1), ANSWER, NEIGHBOUR)
        nearby[borrower] = np.maximum(nearby[borrower], lent)
    tops = np.zeros(threads[-1] + 1)
    np.maximum.at(tops, threads, own[order])
    # An entry of no thread is its own context, or it could never keep up with those that have one.
    best[:], best[order] = own, tops[threads]
    return nearby, THREAD * best


def _is_named(candidates: Sequence[Candidate], wanted: Sequence[str]) -> np.ndarray:
    speakers = {each.speaker for each in candidates if each.speaker}
    named = {speaker for speaker in speakers if set(speaker.split()).issubset(wanted)}
    return np.array([each.speaker in named for each in candidates])


def _in_period(candidates: Sequence[Candidate], period: Period | None, zone: tzinfo | None) -> np.ndarray:
    """1 within the period that the query names, and fading over the days after it."""
    if period is None:
        return np.zeros(len(candidates))
    late = np.array([period.days_after(each.occurred_at.astimezone(zone).date()) for each in candidates])
    return np.asarray((late >= 0) * (1 - late / (DAYS_TO_TELL + 1)).clip(0))


def _factors(candidates: Sequence[Candidate], half_life_days: int, now: datetime) -> dict[str, np.ndarray]:
    ages = np.array([(now - max(each.occurred_at, each.confirmed_at or each.occurred_at)).days for each in candidates])
    unconfirmed = [each.type == Type.BELIEF and not each.confirmed_at for each in candidates]
    return {
        "age": 1 - AGE * (1 - 0.5 ** (ages.clip(0) / half_life_days)),
        "confidence": 1 - NO_CONFIDENCE * (1 - np.array([each.confidence for each in candidates])),
        "unconfirmed": 1 - UNCONFIRMED * np.array(unconfirmed),
        "doubts": DOUBTED ** np.array([each.doubts for each in candidates]),
    }
