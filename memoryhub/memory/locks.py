"""Lock the entries that share a scope, so that two writers cannot each miss the other's entry."""

from collections.abc import Iterable
from uuid import UUID

from memoryhub.accounts.subjects import NOBODY, lock_against_erasure
from memoryhub.lib.errors import NotFound
from memoryhub.memory.models import Memory, Rules, Subject


def lock_scopes(project_id: UUID, memories: Iterable[Memory]) -> None:
    """Lock the entries' scopes, by the subject's row or else the project's rules. Lock against erasure first."""
    owners = {None if memory.is_shared else memory.subject_id for memory in memories}
    subjects = Subject.objects.filter(id__in=[*filter(None, owners)]).order_by("hash")
    list(subjects.select_for_update(no_key=True).values("id"))
    if None in owners:
        Rules.objects.select_for_update().get_or_create(project_id=project_id)


def lock_entries(project_id: UUID, memories: Iterable[Memory]) -> list[Memory]:
    """Lock the entries' scopes, and return the entries as they stand then."""
    ids = {memory.id: memory for memory in memories}
    lock_against_erasure(project_id, of={each.subject.hash if each.subject else NOBODY for each in ids.values()})
    lock_scopes(project_id, ids.values())
    current = Memory.objects.filter(project=project_id).select_related("subject").in_bulk(ids)
    if len(current) < len(ids):
        raise NotFound("That entry was deleted meanwhile.")
    return [current[entry] for entry in ids]
