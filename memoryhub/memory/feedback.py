"""An agent's or a person's doubt about an entry. It lowers the entry's rank until a person has looked."""

from uuid import UUID

from django.db import transaction

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.errors import NotFound
from memoryhub.memory.locks import lock_entries
from memoryhub.memory.models import Memory


def find_entry(entry_id: UUID, *, actor: Actor) -> Memory:
    """For an agent, which may name an entry that it was given, but not read one."""
    actor.require(Right.REMEMBER)
    if memory := actor.project.memories.filter(id=entry_id).first():
        return memory
    raise NotFound("There is no such entry. It may have been deleted.")


@transaction.atomic
def flag(memory: Memory, kind: str, *, actor: Actor) -> Memory:
    """Each kind counts once, so repeating a complaint cannot bury an entry."""
    actor.require(Right.REMEMBER)
    [memory] = lock_entries(actor.project_id, [memory])
    _, is_new = memory.flags.get_or_create(kind=kind, is_open=True, defaults={"author": actor.name})
    if is_new:
        memory.doubts += 1
        memory.save(update_fields=["doubts"])
        chain.record(actor, "memory.flag", memory, details={"kind": kind})
    return memory
