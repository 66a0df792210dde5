"""A subject's profile: what is believed of them now, where it came from, and what it replaced."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from uuid import UUID

from django.db.models import Case, OuterRef, Q, QuerySet, Subquery, TextChoices, Value, When

from memoryhub.memory.models import SHARED, Memory, Revision, Scope, Status, Subject, Type, having
from memoryhub.runs.models import Run


class Section(TextChoices):
    ALWAYS = "always", "Always recalled"
    FACTS = "facts", "Facts and preferences"
    TASKS = "tasks", "Tasks"
    EXPERIENCE = "experience", "Notes on past tasks"
    SHARED = "shared", "Shared with every subject"


# An entry is in the first that it fits, or else among the facts.
_FITS = {
    Section.SHARED: Q(scope__in=SHARED),
    Section.EXPERIENCE: ~Q(form=""),
    Section.TASKS: Q(scope=Scope.TASK),
    Section.ALWAYS: Q(core=True) | Q(type=Type.CONSTRAINT),
}


@dataclass(frozen=True)
class Fact:
    """An active entry, with its past."""

    memory: Memory
    section: Section
    # The run that it came from, while that is stored.
    run_id: UUID | None
    replaced: list[Memory]
    # Its last revision that had other words, and the one that changed them.
    earlier: Revision | None
    rewording: Revision | None


def entries_of(subject: Subject) -> QuerySet[Memory]:
    """A subject's active entries, section by section. Pass a page of them to `facts_of`."""
    places = (When(fits, then=Value([*Section].index(section))) for section, fits in _FITS.items())
    run = Run.objects.filter(project=subject.project_id, id_hash=OuterRef("run_hash")).order_by()
    return (
        subject.memories.filter(having(Status.ACTIVE))
        .annotate(place=Case(*places, default=[*Section].index(Section.FACTS)), run_id=Subquery(run.values("id")))
        .prefetch_related("revisions")
        .order_by("place", "-occurred_at", "id")
    )


def facts_of(entries: Iterable[Memory]) -> list[Fact]:
    """Some of one subject's `entries_of`, each with the entries and the wording that it took the place of."""
    entries = list(entries)
    if not entries:
        return []
    # A superseded entry names its successor only in its reason.
    reasons = {memory: f"Replaced by {memory}." for memory in entries}
    lapsed = Q(state=Status.SUPERSEDED, state_reason__in=reasons.values())
    lapsed |= Q(having(Status.EXPIRED), id__in=[memory.replaces_id for memory in entries])
    older = list(Memory.objects.filter(lapsed, subject=entries[0].subject_id).select_related("subject"))
    return [
        Fact(
            memory,
            [*Section][memory.place],
            memory.run_id,
            [old for old in older if old.state_reason == reasons[memory] or old.id == memory.replaces_id],
            *_last_rewording(memory),
        )
        for memory in entries
    ]


def _last_rewording(memory: Memory) -> tuple[Revision | None, Revision | None]:
    changes = ((old, new) for new, old in pairwise(memory.revisions.all()) if old.content != new.content)
    return next(changes, (None, None))
