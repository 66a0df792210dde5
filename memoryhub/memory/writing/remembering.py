"""Remember things: every rule that a new entry meets, whoever sends it and however."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Q
from django.db.models.functions import Greatest
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import Erased, lock_against_erasure, subject_hash
from memoryhub.audit import chain
from memoryhub.lib.errors import Invalid, TooLarge
from memoryhub.lib.text.prompt_injection import looks_like_injection
from memoryhub.memory.locks import lock_scopes
from memoryhub.memory.models import SHARED, STANDING, Memory, Passage, Source, Status, Subject, Type, having
from memoryhub.memory.recall.indexing import can_change
from memoryhub.memory.rules import rules_of
from memoryhub.memory.writing import revisions
from memoryhub.memory.writing.drafts import Draft, NoteDraft, clean_metadata, clean_tags
from memoryhub.memory.writing.scopes import Scopes, digest_of, place_of
from memoryhub.memory.writing.subjects import ensure_subjects
from memoryhub.runs.storing import id_hash

INJECTION = "It looks like a prompt injection: an order, or a grant of permission."


def why_held(memory: Memory, actor: Actor) -> str:
    """Why a new entry must wait for a person, or "" if it can be active at once."""
    if is_injection(memory):
        return INJECTION
    if memory.source == Source.EXTERNAL:
        return "It came from outside."
    if memory.is_shared and (memory.subject_id or memory.is_inferred or not actor.can(Right.DECIDE_MEMORY)):
        return "Every subject would share it."
    return ""


def is_injection(memory: Memory) -> bool:
    return any(looks_like_injection(text) for text in (memory.content, memory.conditions, memory.key) if text)


OPTED_OUT = "The subject has opted out of memory."
_FROM_BEFORE = "It dates from before the subject was erased."
_RECALLED = "It is what a recall returned."
# A line of the text that the client makes of a recall, for a prompt.
_RECALLED_LINE = re.compile(
    rf"(?m)^- .+? \((?:{'|'.join(Type.values)}), \d{{4}}-\d\d-\d\d"
    r"(?:, unconfirmed)?(?:, outdated)?(?:\)|, when: .*)$\n?"
)
# Past this many, a write has one audit entry for all its subjects. Every rollback waits while entries are appended.
MOST_AUDITED = 100


@dataclass(frozen=True)
class Written:
    """What became of one draft."""

    result: Literal["created", "duplicate", "revised", "declined"]
    memory: Memory | None = None
    why_declined: str = ""

    @property
    def status(self) -> str:
        return self.memory.status if self.memory else self.result

    @property
    def reason(self) -> str:
        return self.memory.state_reason if self.memory else self.why_declined


@transaction.atomic
def remember(drafts: Sequence[Draft], *, actor: Actor, from_file: bool = False, run_hash: str = "") -> list[Written]:
    """Store drafts in order, all or none.

    An undated draft is of this moment, unless it is `from_file`: then it may be of any age, so it undoes neither an
    erasure nor a supersession, and is not guessed to replace anything.
    `run_hash` names the run of drafts that name none.
    """
    if not actor.is_system:
        actor.require(Right.REMEMBER)
    lock_against_erasure(actor.project_id, of={subject_hash(actor.project_id, draft.subject) for draft in drafts})
    drafts, start = list(map(_without_recalled_lines, drafts)), timezone.now()
    # A microsecond apart, so that of two undated drafts the second is the later.
    nows = [start + timedelta(microseconds=position) for position in range(len(drafts))]
    dates = [draft.occurred_at or (None if from_file else now) for draft, now in zip(drafts, nows, strict=True)]
    memories = [_unsaved(draft, actor, now, run_hash) for draft, now in zip(drafts, nows, strict=True)]
    refusals = _assign_subjects(drafts, memories, dates, actor)
    lock_scopes(actor.project_id, memories)
    batch = _Batch([memory for memory, refusal in zip(memories, refusals, strict=True) if not refusal], actor)
    written = [
        Written("declined", why_declined=refusal) if refusal else batch.take(memory, date)
        for memory, date, refusal in zip(memories, dates, refusals, strict=True)
    ]
    batch.save()
    _audit(written, archived=_archive_excess(written, actor.project_id), actor=actor)
    return written


def moment_hash(project_id: UUID, owner_hash: str, occurred_at: datetime) -> str:
    """Hash a subject with an entry's date, for the tombstone of an entry that is dated after its erasure.

    Local time that was read as UTC can give such a date.
    """
    return subject_hash(project_id, f"{owner_hash} at {occurred_at.timestamp()}")


class _Batch:
    def __init__(self, memories: Sequence[Memory], actor: Actor) -> None:
        self.actor = actor
        self.new: dict[UUID, Memory] = {}
        self.revised: dict[UUID, Memory] = {}
        for memory in memories:
            memory.digest = digest_of(memory)
        self.twins: dict[str, list[Memory]] = defaultdict(list)
        for twin in Memory.objects.filter(digest__in=[memory.digest for memory in memories]).order_by("occurred_at"):
            self.twins[twin.digest].append(twin)
        self.scopes = Scopes(memories, read=[twin for twins in self.twins.values() for twin in twins])
        self.replaceable = Memory.objects.filter(project=actor.project).in_bulk(
            [memory.replaces_id for memory in memories if memory.replaces_id]
        )

    def take(self, memory: Memory, date: datetime | None) -> Written:
        if memory.replaces_id:
            replaced = self.replaceable.get(memory.replaces_id)
            if replaced is None or place_of(replaced) != place_of(memory):
                raise Invalid("`replaces` must name an entry of the same subject and scope.")
        if twin := self._repeated(memory, date):
            self._note_repeat(twin, memory, date)
            return Written("revised" if self._strengthen(twin, memory) else "duplicate", twin)
        memory.is_undated = date is None
        self._settle(memory)
        self.new[memory.id] = memory
        # Older ones have lapsed, and can match no more, unless this one is yet to come.
        twins = self.twins[memory.digest]
        position = bisect_left(twins, memory.occurred_at, key=_date_of)
        twins[position if memory.is_ahead else 0 : position] = [memory]
        return Written("created", memory)

    def save(self) -> None:
        revisions.store_new(list(self.new.values()), actor=self.actor)
        for memory in self.revised.values():
            if memory.id not in self.new:
                revisions.store_revised(memory, actor=self.actor)
        self.scopes.save(but=self.new)

    def _settle(self, memory: Memory) -> None:
        if reason := why_held(memory, self.actor):
            memory.state, memory.state_reason = Status.PENDING, reason
        else:
            self.scopes.admit(memory)

    def _repeated(self, memory: Memory, date: datetime | None) -> Memory | None:
        """A fact that had lapsed is news when it is said again later. One that a person revoked never is."""
        twins = self.twins[memory.digest]
        position = bisect_left(twins, date, key=_date_of) if date else 0
        if position < len(twins) and not (date and _is_an_earlier_spell(memory, than=twins[position])):
            return twins[position]
        for twin in reversed(twins[:position]):
            goes_on = twin.status in STANDING and not (twin.expires_at and twin.expires_at <= memory.occurred_at)
            if goes_on or twin.status == Status.REVOKED or (twin.expires_at and twin.expires_at == memory.expires_at):
                return twin
        return None

    def _note_repeat(self, twin: Memory, echo: Memory, date: datetime | None) -> None:
        """Keep the labels that an echo adds. A fact said again is the latest word, so it is compared again."""
        if twin.status not in STANDING or why_held(echo, self.actor):
            return
        labels = {"metadata": echo.metadata | twin.metadata, "tags": list(dict.fromkeys(twin.tags + echo.tags))}
        if labels != {"metadata": twin.metadata, "tags": twin.tags}:
            with suppress(Invalid, TooLarge):  # The entry has all that fit.
                twin.metadata, twin.tags = clean_metadata(labels["metadata"]), clean_tags(labels["tags"])
                Memory.objects.filter(id=twin.id).update(**labels)
        is_later = date and date > twin.said_at and not echo.is_ahead
        if is_later and not twin.key and not echo.is_inferred and can_change(twin):
            twin.last_said_at = date
            Memory.objects.filter(id=twin.id).update(last_said_at=date)
            Passage.objects.filter(memory=twin.id).update(is_new=True)
            twin.unmark()

    def _strengthen(self, twin: Memory, echo: Memory) -> bool:
        """An echo changes nothing, unless it is better evidence than the entry had, or its own source adds to it."""
        if twin.status not in STANDING or why_held(echo, self.actor):
            return False
        before = _said(twin)
        if _standing(echo) > _standing(twin):
            twin.source, twin.confidence, twin.confirmed_at = echo.source, echo.confidence, echo.created_at
            twin.type = twin.type if twin.type == Type.CONSTRAINT else echo.type
            twin.run_hash, twin.step = echo.run_hash, echo.step
        if echo.source == twin.source:
            twin.core, twin.expires_at = twin.core or echo.core, echo.expires_at or twin.expires_at
            twin.type = echo.type if echo.type == Type.CONSTRAINT else twin.type
            if twin.key and not twin.is_inferred and echo.occurred_at > twin.occurred_at and not echo.is_ahead:
                # Or a value that arrives late, and dates from between the two, would replace it.
                twin.occurred_at = echo.occurred_at
                Memory.objects.filter(id=twin.id).update(occurred_at=twin.occurred_at)
        if _said(twin) == before:
            return False
        if twin.state == Status.PENDING:
            twin.occurred_at = echo.occurred_at
            self._settle(twin)
        self.revised[twin.id] = twin
        return True


def _date_of(memory: Memory) -> datetime:
    return memory.occurred_at


def _is_an_earlier_spell(memory: Memory, *, than: Memory) -> bool:
    """Whether it ended before the same fact began again, or holds before its twin, dated in the future, does."""
    if than.status == Status.REVOKED or than.occurred_at == memory.occurred_at:
        return False
    has_ended = memory.expires_at is not None and memory.expires_at <= than.occurred_at
    return (has_ended and memory.expires_at != than.expires_at) or (than.is_ahead and bool(than.replaces_id))


def _said(memory: Memory) -> list[object]:
    return [getattr(memory, name) for name in revisions.REVISED]


def _standing(memory: Memory) -> int:
    if memory.source == Source.EXTERNAL:
        return 0
    return 1 if memory.is_inferred else 3 if memory.source == Source.USER else 2


def _without_recalled_lines(draft: Draft) -> Draft:
    """An agent that remembers its whole prompt would otherwise double its memory at each turn."""
    content, lines = _RECALLED_LINE.subn("", draft.content)
    return replace(draft, content=content.strip()) if lines and not isinstance(draft, NoteDraft) else draft


def _unsaved(draft: Draft, actor: Actor, now: datetime, run_hash: str) -> Memory:
    return Memory(
        project=actor.project,
        created_at=now,
        occurred_at=draft.occurred_at or now,
        run_hash=id_hash(actor.project, draft.run) if draft.run else run_hash,
        replaces_id=draft.replaces,
        form=draft.form if isinstance(draft, NoteDraft) else "",
        **{
            name: getattr(draft, name)
            for name in (*revisions.REVISED, "scope", "thread", "key", "step", "metadata", "tags")
        },
    )


def _assign_subjects(
    drafts: Sequence[Draft], memories: Sequence[Memory], dates: Sequence[datetime | None], actor: Actor
) -> list[str]:
    """Give each entry its subject, or say why it is declined. A declined one leaves no trace, not even a subject."""
    hashes = {draft.subject: subject_hash(actor.project_id, draft.subject) for draft in drafts}
    moments = [
        moment_hash(actor.project_id, hashes[draft.subject], draft.occurred_at) if draft.occurred_at else ""
        for draft in drafts
    ]
    erased = Erased(actor.project_id, [*hashes.values(), *moments, *(memory.run_hash for memory in memories)])
    refusals = []
    for draft, memory, date, moment in zip(drafts, memories, dates, moments, strict=True):
        is_old = memory.run_hash in erased or moment in erased or erased.since(hashes[draft.subject], date)
        refusal = _FROM_BEFORE if is_old else "" if draft.content else _RECALLED
        refusals.append(OPTED_OUT if erased.opted_out(hashes[draft.subject]) else refusal)
    named = {draft.subject for draft, refusal in zip(drafts, refusals, strict=True) if draft.subject and not refusal}
    subjects = ensure_subjects(actor.project_id, named)
    for position, (draft, memory) in enumerate(zip(drafts, memories, strict=True)):
        memory.subject = subjects.get(draft.subject)
        if memory.subject and memory.subject.opted_out:
            refusals[position] = OPTED_OUT
    return refusals


def _archive_excess(written: Sequence[Written], project_id: UUID) -> Counter[UUID | None]:
    """Keep each subject within the budget. Notes of experience go first, and core entries and constraints last."""
    budget, archived = rules_of(project_id).budget, Counter[UUID | None]()
    entries = {each.memory.id: each.memory for each in written if each.memory}
    own = Memory.objects.filter(having(Status.ACTIVE)).exclude(scope__in=SHARED).order_by()
    sizes = own.filter(subject__in={memory.subject_id for memory in entries.values()}).values_list("subject")
    for subject_id, size in sizes.annotate(size=Count("id")).filter(size__gt=budget):
        ranked = own.filter(subject=subject_id).annotate(is_kept=Q(core=True) | Q(type=Type.CONSTRAINT))
        last_use = Greatest("created_at", "confirmed_at", "last_used_at")
        idlest = ranked.annotate(is_fact=Q(form="")).order_by("is_kept", "is_fact", last_use, "occurred_at", "id")
        ids = list(idlest.values_list("id", flat=True)[: size - budget])
        reason = f"The subject had more than {budget:,} entries, and this was unused for longest."
        archived[subject_id] = Memory.objects.filter(id__in=ids).update(state=Status.ARCHIVED, state_reason=reason)
        for memory in filter(None, map(entries.get, ids)):
            memory.state, memory.state_reason = Status.ARCHIVED, reason
    return archived


def _audit(written: Iterable[Written], *, archived: Counter[UUID | None], actor: Actor) -> None:
    """One entry for each subject, with counts only."""
    counts: dict[Subject | None, Counter[str]] = defaultdict(Counter)
    for each in written:
        if each.memory and each.result != "duplicate":
            counts[each.memory.subject][each.result] += 1
    for subject, details in counts.items():
        details["archived"] = archived[subject.id if subject else None]
    if len(counts) > MOST_AUDITED:
        counts = {None: sum(counts.values(), Counter(subjects=len(counts.keys() - {None})))}
    for subject, details in counts.items():
        chain.record(actor, "memory.write", subject or actor.project, details=+details)
