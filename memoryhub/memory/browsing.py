"""Find subjects and entries. Looking at what is remembered of someone is audited."""

from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Max, Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import subject_hash
from memoryhub.audit import chain
from memoryhub.audit.models import Entry
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid, NotFound, TooLarge
from memoryhub.memory.models import Memory, Recall, Status, Subject, having
from memoryhub.runs.models import Run

# One audit entry stands for all that a person reads of a subject within this time.
LOOK_PAUSE = timedelta(minutes=15)
MOST_SHOWN = 30


def find_subject(project_id: UUID, external_id: str) -> Subject | None:
    return Subject.objects.filter(project=project_id, hash=subject_hash(project_id, external_id)).first()


def visible_subjects(actor: Actor) -> QuerySet[Subject]:
    actor.require(Right.READ_MEMORY)
    return actor.project.subjects.all()


def with_totals(subjects: QuerySet[Subject]) -> QuerySet[Subject]:
    """Annotate each subject with its numbers of `active` and `pending` entries, and `last_written_at`."""
    return subjects.annotate(
        active=Count("memories", filter=having(Status.ACTIVE, "memories__")),
        pending=Count("memories", filter=having(Status.PENDING, "memories__")),
        last_written_at=Max("memories__created_at"),
    ).order_by(*Subject._meta.ordering or ())


def pick_subject(subject_id: UUID, *, actor: Actor) -> Subject:
    """Find a subject without auditing a look, for a step that shows nothing of theirs.

    Auditing it would take the audit log's lock before the subject's.
    """
    if subject := with_totals(visible_subjects(actor)).filter(id=subject_id).first():
        return subject
    raise NotFound("There is no such subject. They may have been erased.")


def open_subject(subject_id: UUID, *, actor: Actor) -> Subject:
    """Find a subject, and audit that the actor looked at them."""
    note_look(subject := pick_subject(subject_id, actor=actor), actor=actor)
    return subject


def visible_entries(actor: Actor) -> QuerySet[Memory]:
    """The memory entries that the actor may read. Pass those that are shown to `note_looks`."""
    if actor.subject_id:
        return Memory.objects.filter(subject=actor.subject_id)
    actor.require(Right.READ_MEMORY)
    return actor.project.memories.select_related("subject")


def find_entries(ids: Iterable[UUID], *, actor: Actor) -> list[Memory]:
    """The entries with these ids, or a refusal if one is missing. To act on entries, each must be named."""
    if not (wanted := set(ids)):
        raise Invalid("Choose at least one entry.")
    if len(wanted) > limits.BATCH_ITEMS:
        raise TooLarge(f"Choose {limits.BATCH_ITEMS:,} entries at most.")
    if len(found := list(visible_entries(actor).filter(id__in=wanted))) < len(wanted):
        raise NotFound("There is no such entry. It may have been deleted.")
    return found


def open_entry(entry_id: UUID, *, actor: Actor) -> Memory:
    """Find a memory entry, and audit that the actor looked at its subject."""
    [memory] = find_entries([entry_id], actor=actor)
    note_looks([memory], actor=actor)
    return memory


def open_entries_from(run: Run, *, actor: Actor) -> list[Memory]:
    """The first memory entries that came from a run. The look at their subjects is audited."""
    memories = list(visible_entries(actor).filter(run_hash=run.id_hash).order_by("step", "id")[:MOST_SHOWN])
    note_looks(memories, actor=actor)
    return memories


def note_looks(memories: Iterable[Memory], *, actor: Actor) -> None:
    """Audit that the actor looked at the subjects of these entries."""
    for subject in {memory.subject for memory in memories if memory.subject}:
        note_look(subject, actor=actor)


@transaction.atomic
def note_look(subject: Subject, *, actor: Actor) -> None:
    """Audit that the actor looked at a subject's memory, at most once in `LOOK_PAUSE`."""
    looks = Entry.objects.filter(object_id=subject.id, action="subject.look", actor_id=actor.id, channel=actor.channel)
    if not looks.filter(at__gte=timezone.now() - LOOK_PAUSE).exists():
        chain.record(actor, "subject.look", subject)


def source_run(memory: Memory) -> Run | None:
    return _runs(memory).filter(id_hash=memory.run_hash).first()


def recalls_of(memory: Memory) -> QuerySet[Recall]:
    return Recall.objects.filter(project=memory.project_id, memory_ids__contains=[memory.id])


def runs_that_used(memory: Memory) -> QuerySet[Run]:
    """The runs that an entry was recalled for, and those of its subject that list its id in a step."""
    used = Q(id_hash__in=recalls_of(memory).values("run_hash"))
    if memory.subject:
        used |= Q(subject_hash=memory.subject.hash, messages__contains=[{"memories": [str(memory.id)]}])
    return _runs(memory).filter(used)


def _runs(memory: Memory) -> QuerySet[Run]:
    return Run.objects.filter(project=memory.project_id).defer("messages", "parts")
