"""A subject's profile: what is believed of them now, where it came from, and what it replaced."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from uuid import UUID

from django.db.models import Case, Q, QuerySet, TextChoices, Value, When

from memoryhub.memory.models import (
    SHARED,
    Memory,
    MemoryConflict,
    Resolution,
    Revision,
    Scope,
    Status,
    Subject,
    Type,
    having,
)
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
    # What a model found that it replaces or outdates. A person can undo each.
    guesses: list[MemoryConflict]
    is_outdated: bool
    # Its last revision that had other words, and the one that changed them.
    earlier: Revision | None
    rewording: Revision | None

    @property
    def replaced_for_certain(self) -> list[Memory]:
        return [old for old in self.replaced if all(old != guess.older for guess in self.guesses)]


def entries_of(subject: Subject) -> QuerySet[Memory]:
    """A subject's active entries, section by section, those with a key first. Pass a page of them to `facts_of`."""
    sections = (When(fits, then=Value(section.value)) for section, fits in _FITS.items())
    places = (When(section=section, then=place) for place, section in enumerate(Section))
    return (
        subject.memories.filter(having(Status.ACTIVE))
        .annotate(section=Case(*sections, default=Value(Section.FACTS.value)))
        .prefetch_related("revisions")
        .order_by(Case(*places), Case(When(key="", then=1), default=0), "-occurred_at", "id")
    )


def facts_of(entries: Iterable[Memory]) -> list[Fact]:
    """Some of one subject's `entries_of`, each with the entries and the wording that it took the place of."""
    entries = list(entries)
    if not entries:
        return []
    # A superseded entry names its successor only in its reason.
    reasons = {memory: memory.reason_for_replaced for memory in entries}
    lapsed = Q(state=Status.SUPERSEDED, state_reason__in=reasons.values())
    lapsed |= Q(having(Status.EXPIRED), id__in=[memory.replaces_id for memory in entries])
    older = list(Memory.objects.filter(lapsed, subject=entries[0].subject_id).select_related("subject"))
    runs = Run.objects.filter(project=entries[0].project_id, id_hash__in=[memory.run_hash for memory in entries])
    run_ids = dict(runs.values_list("id_hash", "id"))
    stands = Q(resolution=Resolution.REPLACE, older__state=Status.SUPERSEDED)
    stands |= Q(having(Status.ACTIVE, "older__"), having(Status.ACTIVE, "newer__"), resolution="", outdates=True)
    theirs = MemoryConflict.objects.filter(stands, Q(newer__in=entries) | Q(older__in=entries))
    guesses = list(theirs.exclude(reason="").select_related("older__subject", "newer__subject"))
    return [
        Fact(
            memory,
            Section(memory.section),  # type: ignore[attr-defined]
            run_ids.get(memory.run_hash),
            [old for old in older if old.state_reason == reasons[memory] or old.id == memory.replaces_id],
            [guess for guess in guesses if guess.newer == memory],
            any(guess.older == memory for guess in guesses),
            *_last_rewording(memory),
        )
        for memory in entries
    ]


def _last_rewording(memory: Memory) -> tuple[Revision | None, Revision | None]:
    changes = ((old, new) for new, old in pairwise(memory.revisions.all()) if old.content != new.content)
    return next(changes, (None, None))
