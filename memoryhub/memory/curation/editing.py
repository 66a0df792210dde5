"""What a person does to entries: correct, restore, confirm, revoke and flag them."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.db.records import validate
from memoryhub.lib.errors import Conflict, Forbidden, Invalid, NotFound
from memoryhub.memory.locks import lock_entries
from memoryhub.memory.models import ONCE_HELD, STANDING, Flag, Memory, Source, Status, Type, having
from memoryhub.memory.writing import revisions
from memoryhub.memory.writing.drafts import clean_conditions, clean_content
from memoryhub.memory.writing.remembering import INJECTION, is_injection
from memoryhub.memory.writing.revisions import REVISED
from memoryhub.memory.writing.scopes import PLACING, Scopes, cancel_replacements, digest_of

EDITABLE = ("content", "conditions", "about", "confidence", "core", "expires_at")
_CLEANERS = {"content": clean_content, "conditions": clean_conditions}


def require_control(memories: Sequence[Memory], actor: Actor) -> None:
    """Refuse an actor who may not change these entries. Admins may change any, and a subject their own."""
    if actor.subject_id is None:
        actor.require(Right.EDIT_MEMORY)
    elif any(memory.subject_id != actor.subject_id for memory in memories):
        raise Forbidden("That entry is not yours.")


def revise(memory: Memory, changes: Mapping[str, Any], *, actor: Actor, reason: str = "") -> Memory:
    """Change what an entry says, as a new revision. Its owner and its status cannot be among the changes."""
    require_control([memory], actor)
    if fixed := [name for name in changes if name not in EDITABLE]:
        raise Invalid(f"`{fixed[0][:40]}` cannot be changed. These can: {', '.join(EDITABLE)}.")
    return _rewrite(memory, changes, actor, reason)


def restore(memory: Memory, number: int, *, actor: Actor, reason: str = "") -> Memory:
    """Bring back an entry's earlier revision as a new one, with the source and confidence that it had then."""
    require_control([memory], actor)
    if (revision := memory.revisions.filter(number=number).first()) is None:
        raise NotFound(f"This entry has no revision {number}.")
    return _rewrite(memory, {name: getattr(revision, name) for name in REVISED}, actor, reason)


@transaction.atomic
def _rewrite(memory: Memory, changes: Mapping[str, Any], actor: Actor, reason: str) -> Memory:
    if memory.is_shared and actor.subject_id:
        raise Forbidden("Others share this entry, so only an admin can change it. You can delete it.")
    if memory.is_shared:
        actor.require(Right.DECIDE_MEMORY)
    [memory] = lock_entries(actor.project_id, [memory])
    before, status = {name: getattr(memory, name) for name in REVISED}, memory.status
    for name, value in changes.items():
        setattr(memory, name, _CLEANERS[name](value) if name in _CLEANERS else value)
    validate(memory, only=EDITABLE)
    if not (changed := [name for name in REVISED if getattr(memory, name) != before[name]]):
        return memory
    if "content" in changed:
        _close_flags([memory])
        memory.last_said_at = timezone.now()
        # A model's guess was about the old words. The new ones are compared afresh.
        for conflicts in (memory.conflicts_as_newer, memory.conflicts_as_older):
            conflicts.filter(resolution="").exclude(reason="").delete()
        if actor.subject_id:
            # The words are theirs now: no longer an agent's promise, or what a person confirmed.
            memory.source, memory.confidence, memory.confirmed_at = Source.USER, 1, None
            memory.type = memory.type if memory.type == Type.CONSTRAINT else Type.ASSERTION
    if memory.status in STANDING:
        refuse_a_twin(memory)
    is_reworded = bool({"content", "conditions"}.intersection(changed))
    if memory.state in ONCE_HELD and is_reworded and is_injection(memory) and not actor.can(Right.DECIDE_MEMORY):
        memory.state, memory.state_reason = Status.PENDING, INJECTION
    elif memory.status == Status.ACTIVE and memory.key and ("conditions" in changed or status == Status.EXPIRED):
        (scopes := Scopes([memory])).admit(memory, by_a_person=True)
        scopes.save()
    details = {"revision": revisions.store_revised(memory, actor=actor).number, "changed": changed}
    chain.record(
        actor, "memory.edit", memory, from_state=status, to_state=memory.status, reason=reason, details=details
    )
    return memory


@transaction.atomic
def confirm(memories: Sequence[Memory], *, actor: Actor, reason: str = "") -> list[Memory]:
    """Record that a person vouches for entries. Each becomes active, and replaces any that has its key."""
    actor.require(Right.DECIDE_MEMORY)
    memories = sorted(lock_entries(actor.project_id, memories), key=lambda memory: memory.occurred_at)
    before = {memory.id: memory.status for memory in memories}
    changed = [memory for memory in memories if memory.doubts or not _is_confirmed(memory)]
    scopes = Scopes(changed, read=memories)
    _close_flags(changed)
    for memory in memories:
        memory.unmark()
    for memory in changed:
        if memory.expires_at and memory.expires_at <= timezone.now():
            raise Conflict(f"The {memory} has expired. Edit its expiry first.")
        memory.confirmed_at = timezone.now()
        if before[memory.id] != Status.ACTIVE:
            refuse_a_twin(memory)
            scopes.admit(memory, by_a_person=True)
        memory.save(update_fields=["confirmed_at", *PLACING])
    scopes.save()
    for memory in changed:
        chain.record(
            actor, "memory.confirm", memory, from_state=before[memory.id], to_state=memory.status, reason=reason
        )
    return memories


@transaction.atomic
def revoke(memories: Sequence[Memory], *, actor: Actor, reason: str = "") -> list[Memory]:
    """Keep entries from recall. They stay on record, so an agent that writes the same again changes nothing."""
    require_control(memories, actor)
    memories = lock_entries(actor.project_id, memories)
    before = {memory: memory.status for memory in memories if memory.state != Status.REVOKED}
    _close_flags(memories)
    for memory in before:
        memory.state, memory.state_reason = Status.REVOKED, f"Revoked by {actor.name}."
    Memory.objects.bulk_update(before, ["state", "state_reason"])
    cancel_replacements(before)
    for memory, status in before.items():
        chain.record(actor, "memory.revoke", memory, from_state=status, to_state=Status.REVOKED, reason=reason)
    return memories


def _is_confirmed(memory: Memory) -> bool:
    return memory.status == Status.ACTIVE and memory.confirmed_at is not None


def refuse_a_twin(memory: Memory) -> None:
    twins = Memory.objects.filter(having(Status.ACTIVE), digest=digest_of(memory)).exclude(id=memory.id)
    if twin := twins.first():
        raise Conflict(f"The {twin} says the same already. Keep one of the two.")


def _close_flags(memories: Sequence[Memory]) -> None:
    if doubted := [memory for memory in memories if memory.doubts]:
        Flag.objects.filter(memory__in=doubted).update(is_open=False)
        for memory in doubted:
            memory.doubts = 0
        Memory.objects.bulk_update(doubted, ["doubts"])


def find_entry(entry_id: UUID, *, actor: Actor) -> Memory:
    """Find a memory entry for an agent, which may name one that it was given, but not read one."""
    actor.require(Right.REMEMBER)
    if memory := actor.project.memories.filter(id=entry_id).first():
        return memory
    raise NotFound("There is no such entry. It may have been deleted.")


@transaction.atomic
def flag(memory: Memory, kind: str, *, actor: Actor) -> Memory:
    """Record a complaint that lowers an entry's rank. Each kind counts once, so repeats cannot bury an entry."""
    actor.require(Right.REMEMBER)
    [memory] = lock_entries(actor.project_id, [memory])
    _, is_new = memory.flags.get_or_create(kind=kind, is_open=True, defaults={"author": actor.name})
    if is_new:
        memory.doubts += 1
        memory.save(update_fields=["doubts"])
        chain.record(actor, "memory.flag", memory, details={"kind": kind})
    return memory
