"""Two entries that may contradict each other, and what a person makes of them."""

from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.harness.folding import fold
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from memoryhub.memory.curation.editing import refuse_a_twin
from memoryhub.memory.locks import lock_entries
from memoryhub.memory.models import Memory, MemoryConflict, Resolution, Status, having
from memoryhub.memory.writing import revisions
from memoryhub.memory.writing.drafts import clean_conditions


def visible_conflicts(actor: Actor) -> QuerySet[MemoryConflict]:
    actor.require(Right.READ_MEMORY)
    conflicts = MemoryConflict.objects.filter(newer__project=actor.project)
    return conflicts.select_related("newer__subject", "older__subject")


def open_conflicts(actor: Actor) -> QuerySet[MemoryConflict]:
    """The unresolved conflicts. One ends by itself when either entry is revoked, superseded or has expired."""
    stands = having(Status.ACTIVE, "newer__") | having(Status.PENDING, "newer__")
    return visible_conflicts(actor).filter(stands, having(Status.ACTIVE, "older__"), resolution="")


def conflicts_of(memory: Memory, actor: Actor) -> QuerySet[MemoryConflict]:
    """The unresolved conflicts that this entry is part of."""
    return open_conflicts(actor).filter(Q(newer=memory) | Q(older=memory))


def find_conflict(conflict_id: UUID, *, actor: Actor) -> MemoryConflict:
    if conflict := visible_conflicts(actor).filter(id=conflict_id).first():
        return conflict
    raise NotFound("There is no such conflict. One of its entries may have been deleted.")


@transaction.atomic
def resolve(
    conflict: MemoryConflict,
    resolution: str,
    *,
    actor: Actor,
    newer_holds: str = "",
    older_holds: str = "",
    reason: str = "",
) -> MemoryConflict:
    """End a conflict by keeping one entry or both. To split, give the conditions under which each holds."""
    actor.require(Right.DECIDE_MEMORY)
    newer, older = lock_entries(actor.project_id, [conflict.newer, conflict.older])
    if not open_conflicts(actor).filter(id=conflict.id).exists():
        if (current := find_conflict(conflict.id, actor=actor)).resolution == resolution:
            return current
        raise Conflict("This conflict was resolved, or one of its entries no longer stands.")
    before = newer.status
    if resolution == Resolution.KEEP_OLDER:
        newer.state, newer.state_reason = Status.REVOKED, f"{actor.name} kept {older} instead."
    else:
        newer.state, newer.state_reason, newer.confirmed_at = Status.ACTIVE, "", timezone.now()
    if resolution == Resolution.REPLACE:
        older.give_way_to(newer)
    if resolution == Resolution.SPLIT:
        newer.conditions, older.conditions = clean_conditions(newer_holds), clean_conditions(older_holds)
        if len({fold(newer.conditions), fold(older.conditions), ""}) < 3:
            raise Invalid("To split, give each entry its own conditions.")
        for memory in (newer, older):
            revisions.store_revised(memory, actor=actor)
    Memory.objects.bulk_update([newer, older], ["state", "state_reason", "superseded_at", "confirmed_at"])
    conflict.newer, conflict.older, conflict.resolution = newer, older, resolution
    conflict.save(update_fields=["resolution"])
    details = {"newer": str(newer), "older": str(older)}
    if resolution == Resolution.KEEP_OLDER:
        chain.record(actor, "memory.revoke", newer, from_state=before, to_state=Status.REVOKED)
    chain.record(actor, "memory.resolve", conflict, to_state=resolution, reason=reason, details=details)
    return conflict


@transaction.atomic
def undo(conflict: MemoryConflict, *, actor: Actor) -> MemoryConflict:
    """Undo a model's guess that one entry replaces another. Both stay, unmarked, and are not compared again."""
    actor.require(Right.DECIDE_MEMORY)
    _, older = lock_entries(actor.project_id, [conflict.newer, conflict.older])
    conflict = find_conflict(conflict.id, actor=actor)
    if conflict.resolution == Resolution.KEEP_BOTH:
        return conflict
    if not conflict.reason or conflict.resolution not in ("", Resolution.REPLACE):
        raise Conflict("Only a model's guess can be undone. To bring an entry back, confirm it.")
    before = older.status
    if conflict.resolution == Resolution.REPLACE and older.state == Status.SUPERSEDED:
        refuse_a_twin(older)
        older.state, older.state_reason = Status.ACTIVE, ""
        older.save(update_fields=["state", "state_reason"])
    conflict.older, conflict.resolution = older, Resolution.KEEP_BOTH
    conflict.save(update_fields=["resolution"])
    chain.record(actor, "memory.undo", older, from_state=before, to_state=older.status)
    return conflict
