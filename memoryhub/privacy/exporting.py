"""A subject's copy of their memory entries."""

import json
from collections.abc import Iterator
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.lib.text.markdown import as_plain_text
from memoryhub.memory.models import Memory, Status, Subject
from memoryhub.memory.writing.revisions import REVISED
from memoryhub.runs.browsing import readable_by
from memoryhub.runs.formats.annotations import ANNOTATIONS

FORMATS = ("json", "md")
_ENTRY = ("id", "status", "scope", "thread", "key", *REVISED, "occurred_at", "metadata", "tags")


@transaction.atomic
def export(subject: Subject, file_format: str, *, actor: Actor) -> bytes:
    """A subject's entries of every status, as `md` or `json`. JSON adds revisions and, for an admin, their runs."""
    if actor.subject_id != subject.id:
        actor.require(Right.READ_MEMORY)
    memories = list(subject.memories.order_by("occurred_at", "id").prefetch_related("revisions"))
    if file_format == "md":
        text = "\n".join(_markdown(subject, memories))
    else:
        text = json.dumps(_document(subject, memories, actor), cls=DjangoJSONEncoder, ensure_ascii=False, indent=2)
    chain.record(actor, "subject.export", subject, details={"format": file_format})
    return f"{text}\n".encode()


def _document(subject: Subject, memories: list[Memory], actor: Actor) -> dict[str, Any]:
    def pick(row: object, *names: str) -> dict[str, Any]:
        return {name: getattr(row, name) for name in names}

    entries = [
        {"subject": subject.external_id}
        | pick(memory, *_ENTRY)
        | {"revisions": [pick(revision, "number", "created_at", *REVISED) for revision in memory.revisions.all()]}
        for memory in memories
    ]
    document = {"format": 1, "subject": subject.external_id, "exported_at": timezone.now()}
    document |= {"opted_out": subject.opted_out, "time_zone": subject.time_zone, "memories": entries}
    if actor.can(Right.READ_CASES):
        # Runs hold prompts and tool results, so a person decides what of them to pass on.
        runs = subject.project.runs.filter(readable_by(actor), subject_hash=subject.hash).defer("parts")
        shown = ("external_id", "started_at", "feedback", "note", "messages", *ANNOTATIONS)
        document["trajectories"] = [pick(run, *shown) for run in runs.order_by("started_at")]
    return document


def _markdown(subject: Subject, memories: list[Memory]) -> Iterator[str]:
    yield f"# What is remembered of {as_plain_text(subject.external_id)}\n"
    yield f"As of {timezone.now():%Y-%m-%d %H:%M} UTC."
    yield "Agents recall only active entries, unless they ask about a past day."
    for status in sorted(Status, key=lambda status: status != Status.ACTIVE):
        if entries := [memory for memory in memories if memory.status == status]:
            yield f"\n## {status.label}\n"
            yield from (f"- {as_plain_text(memory.content)} ({_provenance(memory)})" for memory in entries)


def _provenance(memory: Memory) -> str:
    facts = [f"{memory.type} from the {memory.source}", f"{memory.occurred_at:%Y-%m-%d}"]
    facts += [f"holds when: {as_plain_text(memory.conditions)}"] if memory.conditions else []
    facts += [f"until {memory.expires_at:%Y-%m-%d %H:%M} UTC"] if memory.expires_at else []
    facts += [f"tags: {as_plain_text(', '.join(memory.tags))}"] if memory.tags else []
    facts += [as_plain_text(json.dumps(memory.metadata, ensure_ascii=False))] if memory.metadata else []
    return "; ".join(facts)
