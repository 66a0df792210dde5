"""Delete entries for good: their revisions and index go with them, and so does their text in logs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import ERASED, forget_replies
from memoryhub.audit import chain
from memoryhub.audit.models import Note
from memoryhub.lib.text.phrases import Phrases, spellings
from memoryhub.memory.curation.editing import require_control
from memoryhub.memory.locks import lock_entries
from memoryhub.memory.models import Memory, MemoryConflict, Recall, Revision, Status
from memoryhub.memory.recall.recalling import index_line
from memoryhub.memory.writing.scopes import cancel_replacements
from memoryhub.runs.mentions import Mentions
from memoryhub.runs.models import Run
from memoryhub.runs.rules import redactor_for, rules_of

# One word of fewer bytes is too likely to stand in other text by chance.
LEAST_QUOTE = 8
# One of redaction's own markers, so that a run which is sent again still agrees with the stored one.
_GONE = "[redacted]"


@transaction.atomic
def delete(memories: Sequence[Memory], *, actor: Actor, reason: str = "") -> int:
    """Delete entries for good, and remove their text from runs and audit notes. Returns how many went."""
    require_control(memories, actor)
    memories = lock_entries(actor.project_id, memories)
    quotes = _quotes(_wordings(memories))
    reason = quotes.replace(reason, ERASED)
    strike_from_runs(memories, actor.project)
    _strike_from_notes(memories, quotes, actor)
    Memory.objects.filter(id__in=[memory.id for memory in memories]).only("id").delete()
    cancel_replacements(memories)
    for memory in memories:
        details = {"of": str(memory.subject)} if memory.subject else {}
        chain.record(actor, "memory.delete", memory, from_state=memory.status, reason=reason, details=details)
    return len(memories)


def strike_from_runs(memories: Iterable[Memory], project: Project) -> None:
    """Redact these entries' text in runs: in a step's `memories`, and in system messages. What was said stays."""
    # An owner at a time, since another subject's run may hold the same words about someone else.
    shared: list[Memory] = []
    owned: dict[UUID | None, list[Memory]] = defaultdict(list)
    for memory in memories:
        was_shared = memory.is_shared and (memory.state != Status.PENDING or memory.last_used_at)
        (shared if was_shared else owned[memory.subject_id]).append(memory)
    runs, redact = project.runs.all(), redactor_for(rules_of(project)).text
    groups = [(runs, shared)] if shared else []
    for owner, entries in owned.items():
        recalls = Recall.objects.filter(project=project, memory_ids__overlap=[memory.id for memory in entries])
        theirs = runs.filter(subject_hash__in=project.subjects.filter(id__in=[owner]).values("hash")).order_by()
        given = runs.filter(id_hash__in=recalls.values("run_hash")).order_by()
        groups.append((runs.filter(id__in=theirs.values("id").union(given.values("id"))), entries))
    for logs, entries in groups:
        texts = _wordings(entries)
        logged = {spelling for text in texts for form in (text, redact(text)) for spelling in spellings(form)}
        if _strike(logs, Mentions(project.id), logged):
            forget_replies(project.id)


def _wordings(memories: Sequence[Memory]) -> set[str]:
    """All that they ever said, whole or as an index cuts it."""
    said = Revision.objects.filter(memory__in=memories).values_list("content", "conditions")
    texts = {text for revision in said for text in revision if text}
    return texts | set(map(index_line, texts))


def _quotes(texts: Iterable[str]) -> Phrases:
    return Phrases(text for text in texts if " " in text or len(text.encode()) >= LEAST_QUOTE)


def _strike_from_notes(memories: Sequence[Memory], quotes: Phrases, actor: Actor) -> None:
    conflicts = MemoryConflict.objects.filter(Q(newer__in=memories) | Q(older__in=memories))
    reasoned = Note.objects.filter(entry__project_id=actor.project_id).exclude(reason="")
    about = [*(memory.id for memory in memories), *conflicts.values_list("id", flat=True)]
    reasoned.filter(entry__object_id__in=about).delete()
    of_memory = reasoned.filter(entry__action__startswith="memory.").values_list("pk", "reason")
    reasoned.filter(pk__in=[pk for pk, reason in of_memory.iterator() if quotes.found_in(reason)]).delete()


def _strike(runs: QuerySet[Run], mentions: Mentions, logged: set[str]) -> bool:
    """Whether any run held the text."""
    runs, quotes = runs.order_by("id_hash").only("messages", "parts", "mentions"), _quotes(logged)

    def struck(run: Run) -> list[Any]:
        # The run holds markers where an entry names one of its people.
        details = mentions.details(run.mentions)
        texts = logged.union(map(details.hide, logged)) if details else logged
        return [
            _struck(value, texts, quotes if texts == logged else _quotes(texts)) for value in (run.messages, run.parts)
        ]

    holding = [run.id for run in runs.iterator(chunk_size=50) if struck(run)[0] != run.messages]
    for run in runs.filter(id__in=holding).select_for_update(no_key=True).iterator(chunk_size=50):
        run.messages, run.parts = struck(run)
        run.save(update_fields=["messages", "parts"])
    return bool(holding)


def _struck(value: Any, logged: set[str], quotes: Phrases, is_recalled: bool = False) -> Any:
    if isinstance(value, list):
        return [_struck(item, logged, quotes, is_recalled) for item in value]
    if isinstance(value, dict):
        places = ("memories", "content") if value.get("role") == "system" else ("memories",)
        return {name: _struck(item, logged, quotes, name in places) for name, item in value.items()}
    if is_recalled and isinstance(value, str):
        return _GONE if value in logged else quotes.replace(value, _GONE)
    return value
