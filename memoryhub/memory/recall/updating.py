"""Compare each new entry with its subject's nearest ones, and supersede or mark what it makes out of date.

Writes do not wait for this. A sweep does it, and a recall does it first for the entries that it might serve.
"""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor
from memoryhub.audit import chain
from memoryhub.harness.folding import fold
from memoryhub.lib.errors import NotFound
from memoryhub.llm.embeddings import Unavailable, reader
from memoryhub.memory.locks import lock_entries
from memoryhub.memory.models import MEM0, Memory, MemoryConflict, Passage, Resolution, Scope, Status, Type, having
from memoryhub.memory.recall import matching, replacing
from memoryhub.memory.recall.indexing import can_change, tells_of_an_allergy
from memoryhub.memory.recall.replacing import Guess

# A new entry is compared with this many, which are chosen from that many of the nearest entries of any kind.
COMPARED, NEAREST = 4, 40
# The least likeness of two entries that are compared.
RELATED = 0.2
# A sweep ends before the next begins.
SWEEP_SECONDS, RECALL_SECONDS = 8, 3
# With more waiting than this, as after an import, a recall compares only its own best matches.
FEW = 20


def projects_waiting() -> set[UUID]:
    """The projects that have new entries to compare."""
    return set(
        _waiting(Memory.objects.all()).order_by().values_list("project", flat=True).distinct() if reader() else ()
    )


def compare_waiting(project_id: UUID) -> None:
    """Compare a project's new entries, oldest first, for `SWEEP_SECONDS`. The next sweep does the rest."""
    with suppress(Unavailable):
        _compare_all(list(_waiting(Memory.objects.filter(project=project_id))[:1000]), SWEEP_SECONDS)


def catch_up(entries: QuerySet[Memory], best: Collection[UUID]) -> tuple[bool, str]:
    """Compare those of the entries that are new. Returns whether any were, and what is still lacking."""
    if not (waiting := list(_waiting(entries).values_list("id", flat=True))):
        return False, ""
    urgent = waiting if len(waiting) <= FEW else [entry for entry in waiting if entry in best]
    try:
        done = _compare_all(list(_waiting(entries).filter(id__in=urgent)), RECALL_SECONDS)
    except Unavailable as failure:
        return False, f"New entries were not compared with earlier ones. {failure}"
    left = len(waiting) - done
    return done > 0, f"New entries that have yet to be compared with earlier ones: {left:,}." if left else ""


def successors(entries: QuerySet[Memory]) -> dict[UUID, UUID]:
    """For each entry that one of these outdates, the latest that does."""
    marks = MemoryConflict.objects.filter(outdates=True, resolution="", newer__in=entries)
    marks = marks.exclude(older__type=Type.CONSTRAINT).order_by("newer__occurred_at")
    return dict(marks.values_list("older", "newer"))


def record(earlier: Memory, later: Memory, guess: Guess) -> None:
    """Act on a guess, as far as a guess may. Hold the lock on the entries' scope."""
    is_dated = later.last_said_at or not later.is_undated
    if not (earlier.status == later.status == Status.ACTIVE and is_dated and _can_be_one_fact(earlier, later)):
        return
    # Said again, the earlier of a pair has become the later.
    MemoryConflict.objects.filter(newer=earlier, older=later).exclude(resolution=Resolution.KEEP_BOTH).delete()
    if MemoryConflict.objects.filter(newer=earlier, older=later).exists():
        return
    conflict, _ = MemoryConflict.objects.get_or_create(newer=later, older=earlier)
    if conflict.resolution:
        return  # A person has decided.
    is_protected = earlier.type == Type.CONSTRAINT or tells_of_an_allergy(earlier) or earlier.outranks(later)
    conflict.reason, conflict.outdates = guess.reason, not is_protected
    if guess.is_clear and not is_protected and _can_take_its_place(later, of=earlier):
        conflict.resolution = Resolution.REPLACE
        earlier.give_way_to(later)
        earlier.save(update_fields=["state", "state_reason", "superseded_at"])
        states = {"from_state": Status.ACTIVE, "to_state": Status.SUPERSEDED}
        chain.record(Actor.system(later.project), "memory.supersede", earlier, details={"by": str(later)}, **states)
    conflict.save()


def _can_be_one_fact(one: Memory, other: Memory) -> bool:
    """Different keys or conditions are the writer's word that two are different facts."""
    are_apart = (one.key and other.key) or fold(one.conditions) != fold(other.conditions)
    return can_change(one) and can_change(other) and not are_apart


def _can_take_its_place(later: Memory, *, of: Memory) -> bool:
    """Whether the later entry lasts, and is found wherever the earlier is: by its key, as core, or by a filter."""
    has_its_labels = set(of.tags) <= set(later.tags) and all(
        later.metadata.get(name) == value for name, value in of.metadata.items() if name != MEM0
    )
    return has_its_labels and not (of.key or of.core or of.confirmed_at or later.expires_at)


def _current(entries: QuerySet[Memory]) -> QuerySet[Memory]:
    return entries.filter(having(Status.ACTIVE), occurred_at__lte=timezone.now(), subject__opted_out=False)


def _waiting(entries: QuerySet[Memory]) -> QuerySet[Memory]:
    waiting = _current(entries).filter(passage__is_new=True)
    return waiting.select_related("passage", "subject", "project").order_by("passage__id")


def _compare_all(memories: Sequence[Memory], seconds: float) -> int:
    deadline = time.monotonic() + seconds
    for done, memory in enumerate(memories):
        if time.monotonic() > deadline:
            return done
        with suppress(NotFound):  # It was deleted meanwhile, or a neighbour was: then it is still new.
            _compare(memory, seconds)
    return len(memories)


def _compare(memory: Memory, seconds: float) -> None:
    """Neighbours on both sides in time, so that of two entries written at once, the one stored last sees the other."""
    near = sorted(_nearest(memory), key=_when_said)
    pairs = [(each, memory) if _when_said(each) < _when_said(memory) else (memory, each) for each in near]
    texts = [(earlier.content, later.content) for earlier, later in pairs]
    guesses = replacing.guess(texts, memory.project, seconds=seconds) if pairs else []
    with transaction.atomic():
        locked = {each.id: each for each in lock_entries(memory.project_id, [memory, *near])}
        if any(
            (locked[each.id].digest, locked[each.id].said_at) != (each.digest, each.said_at) for each in (memory, *near)
        ):
            return
        Passage.objects.filter(memory=memory).update(is_new=False)
        for (earlier, later), guess in zip(pairs, guesses, strict=True):
            if guess:
                record(locked[earlier.id], locked[later.id], guess)


def _when_said(memory: Memory) -> tuple[float, int]:
    return memory.said_at.timestamp(), memory.passage.id


def _nearest(memory: Memory) -> list[Memory]:
    others = _current(Memory.objects.filter(subject=memory.subject_id, scope=Scope.USER, form="")).exclude(id=memory.id)
    likeness = matching.likeness_to(memory, others.order_by())
    nearest = [entry for entry, alike in Counter(likeness).most_common(NEAREST) if alike >= RELATED]
    found = map(others.select_related("passage", "subject").in_bulk(nearest).get, nearest)
    return [each for each in found if each and _can_be_one_fact(each, memory)][:COMPARED]
