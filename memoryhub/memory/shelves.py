"""Entries that are recalled together, and what a newcomer does to its neighbours.

A shelf is one subject's entries, one task's, or those that a project or team shares. Duplicates, supersession and
conflicts are looked for on one shelf, and never across two.
"""

import hashlib
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Q
from rapidfuzz import process
from rapidfuzz.distance import Indel

from memoryhub.memory.models import Clash, Memory, Scope, Source, Status, Type, having
from memoryhub.text.folding import fold

# The share of words, in order, that makes two entries a conflict: "Lives in Oslo" and "Lives in Bergen" reach it.
NEAR = 0.66
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+")
_WORDS_COMPARED = 200

Place = tuple[str, UUID | None, str]


def place_of(memory: Memory) -> Place:
    """Which of its project's shelves an entry is on."""
    owner = None if memory.is_shared else memory.subject_id
    return str(memory.scope), owner, memory.thread if memory.scope == Scope.TASK else ""


def digest_of(memory: Memory) -> str:
    said = [fold(memory.key), fold(memory.conditions), fold(memory.content).rstrip(".!。 ")]
    return hashlib.sha256(json.dumps([memory.project_id, *place_of(memory), *said], default=str).encode()).hexdigest()


class Shelf:
    """The active entries of one shelf. It changes them in memory, and lists what its owner has to save."""

    def __init__(self, like: Memory, read: Iterable[Memory] = ()) -> None:
        """Entries that the owner has `read` already are changed in place, so that it sees the change."""
        scope, owner, thread = place_of(like)
        here = Q(scope=scope) & (Q() if like.is_shared else Q(subject=owner)) & (Q(thread=thread) if thread else Q())
        self._stored = Memory.objects.filter(here, having(Status.ACTIVE), project=like.project_id).order_by()
        self._entries = {memory.id: memory for memory in read}
        self._by_key: dict[tuple[str, str], set[UUID]] = defaultdict(set)
        self._wording: dict[UUID, str] = {}
        self._context: dict[UUID, tuple[str, str]] = {}
        for row in self._stored.values_list("id", "key", "conditions", "content"):
            self._list(*row)
        self.displaced: list[Memory] = []
        self.clashes: list[Clash] = []

    def admit(self, memory: Memory, *, by_a_person: bool = False) -> None:
        """Make an entry active, unless one that it would replace is newer or has more standing."""
        self._unlist(memory.id)
        rivals = self._rivals(memory)
        if not by_a_person and (stronger := [rival for rival in rivals if _outranks(rival, memory)]):
            memory.state, memory.state_reason = Status.PENDING, "It would replace what the user said."
            self.clashes.append(Clash(newer=memory, older=stronger[0]))
        elif not by_a_person and any(_outdates(rival, memory) for rival in rivals):
            memory.state, memory.state_reason = Status.SUPERSEDED, "A later entry had its key already."
        else:
            memory.state, memory.state_reason = Status.ACTIVE, ""
            for rival in rivals:
                rival.state, rival.state_reason = Status.SUPERSEDED, f"Replaced by {memory}."
                self.displaced.append(rival)
                self._unlist(rival.id)
            if not rivals and (near := self._nearest(memory)):
                self.clashes.append(Clash(newer=memory, older_id=near))
            self._entries[memory.id] = memory
            self._list(memory.id, memory.key, memory.conditions, memory.content)

    def _rivals(self, memory: Memory) -> list[Memory]:
        ids = set(self._by_key[fold(memory.key), fold(memory.conditions)]) if memory.key else set()
        ids |= {memory.replaces_id} if memory.replaces_id in self._wording else set()
        if unread := ids - self._entries.keys():
            self._entries |= self._stored.in_bulk(unread)
        return [self._entries[rival] for rival in ids if rival in self._entries]

    def _nearest(self, memory: Memory) -> UUID | None:
        if memory.type == Type.COMMITMENT or memory.scope == Scope.TASK:
            return None  # Steps and promises are worded alike, and add up rather than contradict.
        key, conditions = fold(memory.key), fold(memory.conditions)
        matches = process.extract(
            _spelt(memory.content), self._wording, scorer=Indel.normalized_similarity, score_cutoff=NEAR
        )
        for _, _, near in matches:
            other_key, other_conditions = self._context[near]
            # Different keys or conditions are the writer's word that the two are different facts.
            if other_conditions == conditions and not (key and other_key):
                return near
        return None

    def _list(self, entry: UUID, key: str, conditions: str, content: str) -> None:
        self._context[entry] = (key and fold(key), conditions and fold(conditions))
        self._wording[entry] = _spelt(content)
        self._by_key[self._context[entry]].add(entry)

    def _unlist(self, entry: UUID) -> None:
        if entry in self._context:
            self._by_key[self._context.pop(entry)].remove(entry)
            del self._wording[entry]


def save_moves(shelves: Iterable[Shelf]) -> None:
    """Store what admitting entries did to others. The newcomers must have been stored."""
    shelves = list(shelves)
    displaced = [memory for shelf in shelves for memory in shelf.displaced]
    Memory.objects.bulk_update(displaced, ["state", "state_reason"], batch_size=500)
    Clash.objects.bulk_create([clash for shelf in shelves for clash in shelf.clashes], ignore_conflicts=True)


def _outranks(rival: Memory, memory: Memory) -> bool:
    return rival.source == Source.USER and not rival.is_inferred and memory.is_inferred


def _outdates(rival: Memory, memory: Memory) -> bool:
    return rival.occurred_at > memory.occurred_at and rival.id != memory.replaces_id and not _outranks(memory, rival)


def _spelt(content: str) -> str:
    """A character for each word, so that a fast comparison of strings compares words."""
    words = _WORD.findall(content.lower())[:_WORDS_COMPARED]
    return "".join([chr(zlib.crc32(word.encode()) & 0xFFFFF) for word in words])
