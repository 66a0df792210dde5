"""Let an app do for one named subject what they could ask for: see, correct and delete entries, or be erased."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Role, Scope
from memoryhub.accounts.subjects import ERASED
from memoryhub.lib.errors import NotFound
from memoryhub.memory import browsing
from memoryhub.memory.curation import deleting, editing
from memoryhub.memory.models import Memory
from memoryhub.privacy import erasing
from memoryhub.privacy.models import Erasure
from memoryhub.privacy.subject_data import Request


def entries_of(subject: str, *, actor: Actor) -> QuerySet[Memory]:
    """A subject's own entries, of every status. The look is audited."""
    actor.require(Right.ACT_FOR_SUBJECT)
    if (found := browsing.find_subject(actor.project_id, subject)) is None:
        return Memory.objects.none()
    browsing.note_look(found, actor=actor)
    return found.memories.select_related("subject")


def correct(subject: str, entry_id: UUID, changes: Mapping[str, Any], *, actor: Actor, reason: str = "") -> Memory:
    """Change one of a subject's entries. The new words count as theirs."""
    actor = _acting_for(subject, actor)
    [memory] = browsing.find_entries([entry_id], actor=actor)
    return editing.revise(memory, changes, actor=actor, reason=reason)


def delete(subject: str, ids: list[UUID], *, actor: Actor, reason: str = "") -> int:
    """Delete some of a subject's entries for good, all or none."""
    actor = _acting_for(subject, actor)
    return deleting.delete(browsing.find_entries(ids, actor=actor), actor=actor, reason=reason)


def erase(subject: str, *, actor: Actor, reason: str) -> Erasure:
    """Erase all that is linked to a subject or quotes them. Only an admin's erasure searches for their id."""
    actor.require(Right.ACT_FOR_SUBJECT)
    request = Request(subject=subject, is_unchecked=True)
    return erasing.erase(
        request, actor=replace(actor, role=Role.ADMIN, scope=Scope.WRITE), reason=reason.replace(subject, ERASED)
    )


def _acting_for(subject: str, actor: Actor) -> Actor:
    actor.require(Right.ACT_FOR_SUBJECT)
    if (found := browsing.find_subject(actor.project_id, subject)) is None:
        raise NotFound("There is no such entry. It may have been deleted.")
    return replace(actor, subject_id=found.id)
