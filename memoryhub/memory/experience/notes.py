"""Keep and recall what agents learn from tasks, as an architecture says.

Notes are ordinary entries: they meet every write rule, and are recalled only if the caller may see them. An
architecture chooses their form, and chooses among those that the rules have let through.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.harness.architecture import MOST_ENTRIES, Architecture, Form
from memoryhub.lib.redaction.redactor import without_secrets
from memoryhub.memory import browsing
from memoryhub.memory.experience.banks import Bank, Entry, has_helped
from memoryhub.memory.experience.encoding import Episode, Note, encode
from memoryhub.memory.experience.retrieval import as_prompt, retrieve
from memoryhub.memory.models import About, Memory, Recall, Scope, Source, Status, Type, having
from memoryhub.memory.recall import matching
from memoryhub.memory.recall.matching import Embeddings
from memoryhub.memory.recall.visibility import Visibility
from memoryhub.memory.writing.drafts import BELIEF_CONFIDENCE, Draft, NoteDraft, require_place
from memoryhub.memory.writing.remembering import Written, remember
from memoryhub.runs.storing import id_hash


@dataclass(frozen=True, kw_only=True)
class Caller:
    """The subject, thread and run for which an agent records or recalls experience."""

    subject: str = ""
    thread: str = ""
    # The agent's own id for the run. It ties a recall to the outcome that is recorded later.
    run: str = ""


@dataclass(frozen=True)
class Given:
    memory: Memory
    score: float


@dataclass(frozen=True)
class Experience:
    """The notes that were recalled for a task, and counts of those that were not."""

    entries: list[Given]
    # How many were visible, and how many of those each of Manage's operators has set aside.
    within_reach: int
    set_aside: dict[str, int]
    # How many did not fit the budget.
    left_out: int
    embeddings: Embeddings

    @property
    def text(self) -> str:
        """The notes as text for a prompt, word for word as an evaluation would give them to the model."""
        return as_prompt(note_of(each.memory) for each in self.entries)


@transaction.atomic
def record(episode: Episode, caller: Caller, *, scope: Scope, by: Architecture, actor: Actor) -> list[Written]:
    """Store notes of a finished task. They are the agent's beliefs, so in a shared scope they await a person."""
    actor.require(Right.REMEMBER)
    require_place(scope, caller.subject, caller.thread)
    # Before it is cut, or half of a secret would not be known for one.
    texts: dict[str, Any] = {
        name: without_secrets(text) for name, text in vars(episode).items() if isinstance(text, str)
    }
    episode, now = replace(episode, **texts), timezone.now()
    written = remember([_draft(note, caller, scope, now) for note in encode(episode, by.encode)], actor=actor)
    repeated = [each.memory.id for each in written if each.memory and each.result == "duplicate"]
    # It is the latest word on its task again. A shared entry stays as the person who confirmed it left it.
    own = Memory.objects.filter(having(Status.ACTIVE), id__in=repeated, scope__in=(Scope.USER, Scope.TASK))
    own.exclude(form="").update(occurred_at=now)
    if caller.run and not actor.environment:
        _credit(episode, caller, actor)
    return written


def recall(
    task: str, caller: Caller, *, has_tools: bool = False, by: Architecture, actor: Actor, preview: bool = False
) -> Experience:
    """Retrieve the notes that suit a task. It may call the embedder, so call it outside any transaction."""
    visibility = Visibility.of(actor, subject=caller.subject, thread=caller.thread, preview=preview)
    latest = visibility.experience().select_related("passage").order_by("-occurred_at", "-created_at")
    stored = _entries(_in_the_best_forms(list(latest[:MOST_ENTRIES])[::-1], by) if by.encode else [])

    def compare(task: str, entries: Sequence[Entry]) -> tuple[np.ndarray | None, Embeddings]:
        passages = (stored[entry].passage for entry in entries)
        return matching.compare(task, {each.memory_id: (each.embedder, bytes(each.vector)) for each in passages})

    bank = Bank(by, stored)
    found = retrieve(bank, task, has_tools=has_tools, compare=compare, floor=settings.EMBEDDER_FLOOR)
    scores = {stored[entry].id: score for entry, score in found.given.items()}
    with visibility.handing_out(caller.run) as given:
        # Through the filter again: an entry may have been revoked or erased while the embedder ran.
        given += filter(None, map(visibility.experience().in_bulk(scores).get, scores))
    entries = [Given(memory, scores[memory.id]) for memory in given]
    set_aside = dict(Counter(bank.set_aside.values()))
    return Experience(entries, len(stored), set_aside, len(found.left_out), found.embeddings)


def visible_notes(actor: Actor) -> QuerySet[Memory]:
    return browsing.visible_entries(actor).exclude(form="")


def note_of(memory: Memory) -> Note:
    return Note(Form(memory.form), cue=memory.conditions, text=memory.content)


def _draft(note: Note, caller: Caller, scope: Scope, now: datetime) -> Draft:
    return NoteDraft(
        form=note.form,
        content=without_secrets(note.text),
        conditions=note.cue,
        about=About.TASK,
        type=Type.BELIEF,
        source=Source.AGENT,
        confidence=BELIEF_CONFIDENCE,
        scope=scope,
        # The notes of one task are known by their one time.
        occurred_at=now,
        **asdict(caller),
    )


def _in_the_best_forms(notes: Sequence[Memory], by: Architecture) -> list[Memory]:
    """Of each task, the notes in the forms that it encodes. A task with none keeps what an earlier one wrote of it."""
    covered = {each.occurred_at for each in notes if each.form in by.encode}
    return [each for each in notes if each.form in by.encode or each.occurred_at not in covered]


def _entries(memories: Sequence[Memory]) -> dict[Entry, Memory]:
    turns = {moment: turn for turn, moment in enumerate(dict.fromkeys(each.occurred_at for each in memories))}
    entries = {}
    for each in memories:
        entry = Entry(each.id, note_of(each), turns[each.occurred_at], each.helped, each.misled)
        entry.terms, entries[entry] = each.passage.terms, each
    return entries


def _credit(episode: Episode, caller: Caller, actor: Actor) -> None:
    """Each recall is credited once, so repeating an outcome can neither raise an entry nor bury it."""
    recalls = Recall.objects.filter(run_hash=id_hash(actor.project, caller.run), is_credited=False)
    # Never wait: the audit log's lock is held, and whoever has a row may be waiting for that.
    open_recalls = dict(recalls.select_for_update(skip_locked=True).values_list("id", "memory_ids"))
    Recall.objects.filter(id__in=open_recalls).update(is_credited=True)
    used = actor.project.memories.filter(id__in={id_ for ids in open_recalls.values() for id_ in ids}).exclude(form="")
    for memory in used.select_for_update(skip_locked=True, no_key=True):
        tally = "helped" if has_helped(note_of(memory), episode) else "misled"
        Memory.objects.filter(id=memory.id).update(**{tally: F(tally) + 1})
