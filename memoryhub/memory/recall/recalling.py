"""What an agent should know before it answers: constraints, core entries, then matches, within a budget."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import partial
from typing import Any
from uuid import UUID

from django.db import models
from django.db.models import Q

from memoryhub.accounts.access import Actor
from memoryhub.lib.text.terms import estimate_tokens
from memoryhub.llm.embeddings import Unavailable
from memoryhub.memory.models import SHARED, Memory, Type
from memoryhub.memory.recall import reranking, updating
from memoryhub.memory.recall.matching import STANDING, Embeddings, Matches, match
from memoryhub.memory.recall.ranking import Ranking, Why
from memoryhub.memory.recall.visibility import Visibility
from memoryhub.memory.rules import rules_of

DEFAULT_LIMIT = 10
DEFAULT_BUDGET = 8_000
INDEX_CHARACTERS = 80
SUMMARY_KEYS = 20
FIRST_DAY, LAST_DAY = date(1900, 1, 1), date(2999, 12, 31)


class Level(models.TextChoices):
    """How much is said of the matches. Constraints and core entries are always whole."""

    SUMMARY = "summary"
    INDEX = "index"
    DETAIL = "detail"


@dataclass(frozen=True, kw_only=True)
class Ask:
    """A request to recall: for whom, about what, and how much."""

    subject: str = ""
    query: str = ""
    thread: str = ""
    # In place of a query: entries that an index listed.
    ids: Sequence[UUID] = ()
    limit: int = DEFAULT_LIMIT
    budget: int = DEFAULT_BUDGET
    level: str = Level.DETAIL
    run: str = ""
    as_of: date | None = None
    # With one above 0, the reader judges more matches, and of any kind.
    min_relevance: float | None = None
    # A match has all of these.
    tags: Sequence[str] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Match:
    """A matching entry, the text that is shown of it, and why it matched. It has the entry's attributes too."""

    memory: Memory
    shown: str
    why: Why | None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.memory, name)

    @property
    def is_cut(self) -> bool:
        return self.shown != self.memory.content


@dataclass(frozen=True)
class LeftOut:
    id: UUID
    section: str
    tokens: int


@dataclass(frozen=True)
class Summary:
    """An overview of all the matches, including those past the limit."""

    matches: int
    types: dict[str, int]
    keys: list[str]
    earliest: datetime | None
    latest: datetime | None


@dataclass
class Recalled:
    summary: Summary
    embeddings: Embeddings
    constraints: list[Memory] = field(default_factory=list)
    core: list[Memory] = field(default_factory=list)
    memories: list[Match] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    tokens: int = 0
    outdated: set[UUID] = field(default_factory=set)
    # What a model would have added, had it been there.
    lacking: list[str] = field(default_factory=list)

    def spend(self, budget: int, memory: Memory, text: str, section: str) -> bool:
        """Count an entry against the budget, or list it as left out, and return whether it fits.

        An entry is never cut to fit: half of a sentence can say the opposite of the whole.
        """
        tokens = estimate_tokens(text + memory.conditions)
        if self.tokens + tokens > budget:
            self.left_out.append(LeftOut(memory.id, section, tokens))
            return False
        self.tokens += tokens
        return True


def recall(ask: Ask, *, actor: Actor, preview: bool = False) -> Recalled:
    """Give an agent the constraints, core entries and best matches that fit its budget, and log the recall.

    It may call the embedder, so call it outside any transaction.
    """
    visibility = Visibility.of(actor, subject=ask.subject, thread=ask.thread, preview=preview, as_of=ask.as_of)
    matches = _matches(ask, visibility)
    has_compared, uncompared = updating.catch_up(visibility.entries(), matches.ranking.reasons)
    if has_compared:
        matches = _matches(ask, visibility)
    reasons, unread = _reranked(ask, matches.ranking, visibility)
    summary = _summary(matches.ranking, reasons)
    successors = updating.successors(visibility.entries().filter(_labelled(ask)))
    reasons = reranking.latest_first(reasons, successors)
    chosen = [] if ask.level == Level.SUMMARY else list(dict.fromkeys(ask.ids or list(reasons)[: ask.limit]))
    recalled = Recalled(
        summary, matches.embeddings, outdated=set(successors), lacking=[*filter(None, [uncompared, unread])]
    )
    fits = partial(recalled.spend, ask.budget)
    with visibility.handing_out(ask.run) as given:
        # Through the filter again: an entry may have been revoked, or have expired, while the model ran.
        entries = sorted(visibility.entries().filter(STANDING | Q(_labelled(ask), id__in=chosen)), key=_precedence)
        constraints = [each for each in entries if each.type == Type.CONSTRAINT]
        core = [each for each in entries if each.core and each.type != Type.CONSTRAINT]
        others = {each.id: each for each in entries if not each.core and each.type != Type.CONSTRAINT}
        recalled.constraints = [each for each in constraints if fits(each, each.content, "constraints")]
        recalled.core = [each for each in core if fits(each, each.content, "core")]
        for memory in filter(None, map(others.get, chosen)):
            shown = memory.content if ask.level == Level.DETAIL else index_line(memory.content)
            if fits(memory, shown, "memories"):
                recalled.memories.append(Match(memory, shown, reasons.get(memory.id)))
        given += [*recalled.constraints, *recalled.core, *(each.memory for each in recalled.memories)]
    return recalled


def _matches(ask: Ask, visibility: Visibility) -> Matches:
    if ask.ids or not ask.query.strip():
        return Matches(Embeddings("skipped", "No query was matched."))
    half_life_days = rules_of(visibility.actor.project_id).half_life_days
    entries, limit = visibility.entries().filter(_labelled(ask)), max(ask.limit, reranking.MOST_READ)
    return match(ask.query, entries, now=visibility.moment, half_life_days=half_life_days, limit=limit)


def _labelled(ask: Ask) -> Q:
    labels = {"tags__contains": list(ask.tags), "metadata__contains": dict(ask.metadata)}
    has_them = Q(**{lookup: wanted for lookup, wanted in labels.items() if wanted})
    # The labels of what one subject shares with the others stay hidden, from filters too.
    return has_them and has_them & (Q(subject=None) | ~Q(scope__in=SHARED))


def _reranked(ask: Ask, ranking: Ranking, visibility: Visibility) -> tuple[reranking.Reasons, str]:
    try:
        return reranking.rerank(ask.query, ranking, visibility.entries(), least=ask.min_relevance), ""
    except Unavailable as failure:
        return ranking.reasons, f"Matches have no relevance, and none was dropped for it. {failure}"


def _precedence(memory: Memory) -> tuple[int, float, UUID]:
    """What nobody doubts gets the budget first, and then the newest."""
    return memory.doubts, -memory.occurred_at.timestamp(), memory.id


def index_line(text: str) -> str:
    """An entry's text, cut short as the `index` level shows it."""
    return text if len(text) <= INDEX_CHARACTERS else f"{text[: INDEX_CHARACTERS - 1]}…"


def _summary(ranking: Ranking, kept: Collection[UUID]) -> Summary:
    # Matches past the best few were not read, and count unless none of those was kept.
    unread = ranking.matches[len(ranking.reasons) :] if kept else []
    matches = [*(each for each in (*ranking.matches, *ranking.near) if each.id in kept), *unread]
    return Summary(
        matches=len(matches),
        types=dict(Counter(each.type for each in matches)),
        keys=list(dict.fromkeys(each.key for each in matches if each.key))[:SUMMARY_KEYS],
        earliest=min((each.occurred_at for each in matches), default=None),
        latest=max((each.occurred_at for each in matches), default=None),
    )
