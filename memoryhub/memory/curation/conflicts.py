"""Two entries that may contradict each other, and what a person makes of them."""

from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.harness.folding import fold
from memoryhub.lib.errors import Conflict, Invalid, NotFound
from memoryhub.memory.models import Memory, MemoryConflict, Resolution, Status, having
from memoryhub.memory.writing import revisions
from memoryhub.memory.writing.drafts import clean_conditions
from memoryhub.memory.writing.scopes import lock_entries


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
        older.state, older.state_reason = Status.SUPERSEDED, newer.reason_for_replaced
    if resolution == Resolution.SPLIT:
        newer.conditions, older.conditions = clean_conditions(newer_holds), clean_conditions(older_holds)
        if len({fold(newer.conditions), fold(older.conditions), ""}) < 3:
            raise Invalid("To split, give each entry its own conditions.")
        for memory in (newer, older):
            revisions.store_revised(memory, actor=actor)
    Memory.objects.bulk_update([newer, older], ["state", "state_reason", "confirmed_at"])
    conflict.newer, conflict.older, conflict.resolution = newer, older, resolution
    conflict.save(update_fields=["resolution"])
    details = {"newer": str(newer), "older": str(older)}
    if resolution == Resolution.KEEP_OLDER:
        chain.record(actor, "memory.revoke", newer, from_state=before, to_state=Status.REVOKED)
    chain.record(actor, "memory.resolve", conflict, to_state=resolution, reason=reason, details=details)
    return conflict
