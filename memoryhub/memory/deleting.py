"""Delete entries for good: their revisions and index go with them, and so does their text in logs."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Q

from memoryhub.accounts.access import Actor
from memoryhub.accounts.erasures import ERASED, forget_replies
from memoryhub.audit import chain
from memoryhub.audit.models import Note
from memoryhub.memory.editing import require_control
from memoryhub.memory.locks import lock_entries
from memoryhub.memory.models import Clash, Memory, Recall, Revision
from memoryhub.text.phrases import Phrases
from memoryhub.trajectories.rules import redactor_for, rules_of

# Shorter text is too likely to stand in other words by chance.
LEAST_QUOTE = 8
# One of redaction's own markers, so that a run which is sent again still agrees with the stored one.
_GONE = "[redacted]"


@transaction.atomic
def delete(memories: Sequence[Memory], *, actor: Actor, reason: str = "") -> int:
    require_control(memories, actor)
    memories = lock_entries(actor.project_id, memories)
    texts = set(Revision.objects.filter(memory__in=memories).values_list("content", flat=True))
    quotes = Phrases(text for text in texts if len(text) >= LEAST_QUOTE)
    reason = quotes.replace(reason, ERASED)
    _strike_from_runs(memories, texts, actor)
    _strike_from_notes(memories, quotes, actor)
    Memory.objects.filter(id__in=[memory.id for memory in memories]).only("id").delete()
    for memory in memories:
        details = {"of": str(memory.subject)} if memory.subject else {}
        chain.record(actor, "memory.delete", memory, from_state=memory.status, reason=reason, details=details)
    return len(memories)


def _strike_from_notes(memories: Sequence[Memory], quotes: Phrases, actor: Actor) -> None:
    clashes = Clash.objects.filter(Q(newer__in=memories) | Q(older__in=memories)).values_list("id", flat=True)
    reasoned = Note.objects.filter(entry__project_id=actor.project_id).exclude(reason="")
    reasoned.filter(entry__object_id__in=[*(memory.id for memory in memories), *clashes]).delete()
    of_memory = reasoned.filter(entry__action__startswith="memory.").values_list("pk", "reason")
    reasoned.filter(pk__in=[pk for pk, reason in of_memory.iterator() if quotes.found_in(reason)]).delete()


def _strike_from_runs(memories: Sequence[Memory], texts: Collection[str], actor: Actor) -> None:
    """Where an agent logged what it recalled: a step's `memories`, and system messages. What was said stays."""
    recalls = Recall.objects.filter(project=actor.project, memory_ids__overlap=[memory.id for memory in memories])
    owners = actor.project.subjects.filter(id__in={memory.subject_id for memory in memories}).values("hash")
    runs = actor.project.trajectories.order_by("id_hash").only("messages", "parts")
    if not any(memory.is_shared for memory in memories):
        runs = runs.filter(Q(subject_hash__in=owners) | Q(id_hash__in=recalls.values("run_hash")))
    logged = {*texts, *map(redactor_for(rules_of(actor.project)).text, texts)}
    quotes = Phrases(text for text in logged if len(text) >= LEAST_QUOTE)

    def strike(value: Any, is_recalled: bool = False) -> Any:
        if isinstance(value, list):
            return [strike(item, is_recalled) for item in value]
        if isinstance(value, dict):
            places = ("memories", "content") if value.get("role") == "system" else ("memories",)
            return {name: strike(item, name in places) for name, item in value.items()}
        if is_recalled and isinstance(value, str):
            return _GONE if value in logged else quotes.replace(value, _GONE)
        return value

    holding = [run.id for run in runs.iterator(chunk_size=50) if strike(run.messages) != run.messages]
    for run in runs.filter(id__in=holding).select_for_update(no_key=True).iterator(chunk_size=50):
        run.messages, run.parts = strike(run.messages), strike(run.parts)
        run.save(update_fields=["messages", "parts"])
    if holding:
        forget_replies(actor.project_id)
