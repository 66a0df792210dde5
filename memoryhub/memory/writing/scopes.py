"""Settle what a new entry does to its neighbours in its scope.

A scope is one subject's entries, one task's, or those that a project or team shares. Duplicates, supersession and
conflicts are looked for in one scope, and never across two.
"""

import json
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from uuid import UUID

from django.db.models import Q
from django.utils import timezone
from rapidfuzz import process
from rapidfuzz.distance import Indel

from memoryhub.harness.folding import fold
from memoryhub.lib.digests import sha256_of
from memoryhub.memory.models import SHARED, Memory, MemoryConflict, Scope, Status, Type, having

# The share of words, in order, that makes two entries a conflict: "Lives in Oslo" and "Lives in Bergen" reach it.
NEAR = 0.66
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+")
_WORDS_COMPARED = 200
_UNTIL = "It holds until the date of {}."
# What admitting an entry can change, in it and in others.
PLACING = ("state", "state_reason", "superseded_at", "expires_at", "replaces")

Place = tuple[str, UUID | None, str]
# A scope, and folded conditions and key. The last two are empty for an entry that has none.
_Slot = tuple[Place, str, str]


def place_of(memory: Memory) -> Place:
    """The scope that an entry is in: its kind, and the subject and thread where they matter."""
    return _place(memory.scope, memory.subject_id, memory.thread)


def digest_of(memory: Memory) -> str:
    """A hash of an entry's scope and folded text. Two entries with one digest state the same fact."""
    said = [fold(memory.key), fold(memory.conditions), fold(memory.content).rstrip(".!。 ")]
    return sha256_of(json.dumps([memory.project_id, *place_of(memory), *said], default=str))


class Scopes:
    """The active entries of the scopes that some entries of one project are in. Changes wait for `save`."""

    def __init__(self, coming: Collection[Memory], read: Iterable[Memory] = ()) -> None:
        """Take the entries that may be admitted. Those in `read` are changed in place, for the caller to see."""
        self._unloaded = coming
        self._entries = {memory.id: memory for memory in read}
        self._slots: dict[UUID, _Slot] = {}
        self._in_slot: dict[_Slot, set[UUID]] = defaultdict(set)
        # By scope, conditions, and whether they have a key.
        self._wording: dict[tuple[Place, str, bool], dict[UUID, str]] = defaultdict(dict)
        self._displaced: set[Memory] = set()
        self._conflicts: list[MemoryConflict] = []

    def admit(self, memory: Memory, *, by_a_person: bool = False) -> None:
        """Make an entry active, unless one that it would replace is newer or has more standing.

        One that has ended replaces nothing, and one that is dated in the future nothing until then.
        """
        self._load()
        self._unlist(memory.id)
        slot = place_of(memory), _when(memory.form, memory.conditions), fold(memory.key)
        if memory.expires_at and memory.expires_at <= timezone.now():
            memory.state, memory.state_reason = Status.ACTIVE, ""
            return
        rivals = self._rivals(memory, slot)
        coming = {rival for rival in rivals if rival.is_ahead and _outdates(rival, memory)}
        rivals = [rival for rival in rivals if rival not in coming]
        if not by_a_person and (stronger := [rival for rival in rivals if rival.outranks(memory)]):
            memory.state, memory.state_reason = Status.PENDING, "It would replace what the user said."
            self._conflicts.append(MemoryConflict(newer=memory, older=stronger[0]))
        elif not by_a_person and any(_outdates(rival, memory) for rival in rivals):
            memory.state, memory.state_reason = Status.SUPERSEDED, "A later entry had its key already."
            memory.superseded_at = min(rival.occurred_at for rival in rivals if _outdates(rival, memory))
        else:
            memory.state, memory.state_reason = Status.ACTIVE, ""
            self._displaced.update(rivals)
            if successor := min(coming, key=lambda rival: rival.occurred_at, default=None):
                _hand_over(memory, to=successor)
                self._displaced.add(successor)
            for rival in rivals:
                if memory.is_ahead and rival.occurred_at < memory.occurred_at:
                    _hand_over(rival, to=memory)
                else:
                    rival.give_way_to(memory)
                    self._unlist(rival.id)
            if not rivals and not coming and (near := self._nearest(memory, slot)):
                self._conflicts.append(MemoryConflict(newer=memory, older_id=near))
            self._entries[memory.id] = memory
            self._list(memory.id, slot, memory.content)

    def save(self, *, but: Collection[UUID] = ()) -> None:
        """Store what admitting entries did to others, `but` for some that are stored as they now stand."""
        displaced = [memory for memory in self._displaced if memory.id not in but]
        Memory.objects.bulk_update(displaced, PLACING, batch_size=500)
        MemoryConflict.objects.bulk_create(self._conflicts, ignore_conflicts=True, batch_size=1000)

    def _load(self) -> None:
        """Not before it is needed: a batch of duplicates admits nothing."""
        if not self._unloaded:
            return
        places, project_id = set(map(place_of, self._unloaded)), next(iter(self._unloaded)).project_id
        self._unloaded = ()
        users = Q(scope=Scope.USER, subject__in={owner for scope, owner, _ in places if scope == Scope.USER})
        tasks = Q(scope=Scope.TASK, thread__in={thread for _, _, thread in places if thread})
        shared = Q(scope__in={scope for scope, _, _ in places if scope in SHARED})
        stored = Memory.objects.filter(users | Q(project=project_id) & (tasks | shared), having(Status.ACTIVE))
        columns = ("id", "scope", "subject", "thread", "form", "conditions", "key", "content")
        for entry, scope, owner, thread, form, conditions, key, content in stored.order_by().values_list(*columns):
            if (place := _place(scope, owner, thread)) in places:
                self._list(entry, (place, _when(form, conditions), key and fold(key)), content)

    def _rivals(self, memory: Memory, slot: _Slot) -> list[Memory]:
        ids = set(self._in_slot[slot]) if slot[-1] else set()
        ids |= {memory.replaces_id} if memory.replaces_id in self._slots else set()
        if unread := [rival for rival in ids if rival not in self._entries]:
            self._entries |= Memory.objects.in_bulk(unread)
        return [self._entries[rival] for rival in ids]

    def _nearest(self, memory: Memory, slot: _Slot) -> UUID | None:
        if memory.type == Type.COMMITMENT or memory.scope == Scope.TASK:
            return None  # Steps and promises are worded alike, and add up rather than contradict.
        (place, conditions, key), spelt = slot, _spelt(memory.content)
        # Different keys or conditions are the writer's word that the two are different facts.
        groups = [self._wording[place, conditions, has_key] for has_key in ([False] if key else [False, True])]
        nearest = partial(process.extractOne, spelt, scorer=Indel.normalized_similarity, score_cutoff=NEAR)
        matches = [match for group in groups if spelt and (match := nearest(group))]
        return max(matches, key=lambda match: match[1])[2] if matches else None

    def _list(self, entry: UUID, slot: _Slot, content: str) -> None:
        place, conditions, key = self._slots[entry] = slot
        self._in_slot[slot].add(entry)
        self._wording[place, conditions, bool(key)][entry] = _spelt(content)

    def _unlist(self, entry: UUID) -> None:
        if slot := self._slots.pop(entry, None):
            place, conditions, key = slot
            self._in_slot[slot].remove(entry)
            del self._wording[place, conditions, bool(key)][entry]


def cancel_replacements(gone: Collection[Memory]) -> None:
    """Keep alive the entries that these future-dated ones, just revoked or deleted, were to replace."""
    for planned in (memory for memory in gone if memory.is_ahead):
        ending = Memory.objects.filter(project=planned.project_id, expires_at=planned.occurred_at)
        spared = list(ending.filter(having(Status.ACTIVE), state_reason=_UNTIL.format(planned)))
        scopes = Scopes(spared, read=spared)
        for memory in spared:
            own = memory.revisions.latest("number").expires_at
            memory.expires_at = None if own == planned.occurred_at else own
            scopes.admit(memory)
            memory.save(update_fields=PLACING)
        scopes.save()


def _place(scope: str, subject_id: UUID | None, thread: str) -> Place:
    return str(scope), None if scope in SHARED else subject_id, thread if scope == Scope.TASK else ""


def _when(form: str, conditions: str) -> str:
    """Two forms of one task say the same in other words, which is no conflict."""
    return form + (conditions and fold(conditions))


def _hand_over(earlier: Memory, *, to: Memory) -> None:
    """Have an entry end on the date of one that is dated in the future."""
    if earlier.expires_at is None or earlier.expires_at > to.occurred_at:
        earlier.expires_at, earlier.state_reason = to.occurred_at, _UNTIL.format(to)
    to.replaces_id = to.replaces_id or earlier.id


def _outdates(rival: Memory, memory: Memory) -> bool:
    return rival.occurred_at > memory.occurred_at and rival.id != memory.replaces_id and not memory.outranks(rival)


def _spelt(content: str) -> str:
    """A character for each word, so that a fast comparison of strings compares words."""
    words = _WORD.findall(content.lower())[:_WORDS_COMPARED]
    return "".join([chr(zlib.crc32(word.encode()) & 0xFFFFF) for word in words])
