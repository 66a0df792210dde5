"""Append to the hash chain, and check that it still holds."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC
from typing import Any, Protocol
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from memoryhub.audit.models import GENESIS, Channel, Entry, Head, Note
from memoryhub.records import Record


class Doer(Protocol):
    """What the log needs to know of an actor."""

    @property
    def id(self) -> UUID | None: ...
    @property
    def name(self) -> str: ...
    @property
    def project_id(self) -> UUID: ...
    @property
    def channel(self) -> Channel: ...


def record(
    actor: Doer,
    action: str,
    target: Record,
    *,
    from_state: str = "",
    to_state: str = "",
    reason: str = "",
    details: Mapping[str, Any] | None = None,
) -> Entry:
    """Append an entry. Call it inside the transaction that makes the change, after taking other locks."""
    # One fixed row is locked. Writers who lock the newest entry instead wake up holding a stale one, and fork.
    head, _ = Head.objects.select_for_update().get_or_create(id=True)
    note = Note(salt=secrets.token_hex(16), reason=reason, details_json=_canonical(details or {}))
    entry = Entry(
        sequence=head.sequence + 1,
        at=timezone.now(),
        project_id=actor.project_id,
        actor_id=actor.id,
        actor_name=actor.name,
        channel=actor.channel,
        action=action,
        object_id=target.id,
        object_name=str(target),
        from_state=from_state,
        to_state=to_state,
        salt=secrets.token_hex(16),
        note_commitment=_commit_to(note),
    )
    entry.text = _chained_text(entry, previous=head.hash)
    entry.hash = _sha256(entry.text)
    entry.save(force_insert=True)
    note.entry = entry
    note.save(force_insert=True)
    head.sequence, head.hash = entry.sequence, entry.hash
    head.save()
    return entry


@dataclass(frozen=True)
class Verification:
    entries: int
    head: str
    erased_notes: int
    fault: str | None

    @property
    def holds(self) -> bool:
        return self.fault is None

    @property
    def summary(self) -> str:
        if self.fault:
            return f"The audit chain is broken: {self.fault}"
        erased = f" The free text of {self.erased_notes} of them was erased." if self.erased_notes else ""
        return f"The audit chain holds: {self.entries} entries, ending in {self.head}.{erased}"


def verify() -> Verification:
    """Walk the whole chain, across projects, and name the first fault."""
    count, previous, erased = 0, GENESIS, 0
    with transaction.atomic():  # Keeps the server-side cursor from being materialised.
        head = Head.objects.first() or Head()
        entries = Entry.objects.filter(sequence__lte=head.sequence).select_related("note").order_by("sequence")
        for entry in entries.iterator():
            if fault := _fault_in(entry, expected_sequence=count + 1, previous=previous):
                return Verification(count, previous, erased, fault)
            count, previous = count + 1, entry.hash
            erased += not hasattr(entry, "note")
    return Verification(count, previous, erased, _fault_at_end(head, count, previous))


def _fault_in(entry: Entry, *, expected_sequence: int, previous: str) -> str | None:
    if entry.sequence != expected_sequence:
        return f"entry {expected_sequence} is missing."
    if entry.text != _chained_text(entry, previous=previous) or entry.hash != _sha256(entry.text):
        return f"entry {entry.sequence} was altered or moved."
    if hasattr(entry, "note") and _commit_to(entry.note) != entry.note_commitment:
        return f"the reason or details of entry {entry.sequence} were altered."
    return None


def _fault_at_end(head: Head, count: int, last_hash: str) -> str | None:
    if (head.sequence, head.hash) != (count, last_hash):
        return f"it ends at entry {count}, which is not the head (entry {head.sequence})."
    # The newest entry is read before the head, so an append made meanwhile cannot look like a stray.
    newest = Entry.objects.first()
    if newest and newest.sequence > (Head.objects.first() or Head()).sequence:
        return f"entry {newest.sequence} lies past the head."
    return None


def _chained_text(entry: Entry, *, previous: str) -> str:
    """Format 1. Stored entries are verified against this, so a change of shape needs a new format number."""
    return _canonical(
        {
            "format": 1,
            "sequence": entry.sequence,
            "previous": previous,
            "at": entry.at.astimezone(UTC).isoformat(timespec="microseconds"),
            "project": entry.project_id,
            "actor": entry.actor_id,
            "channel": entry.channel,
            "action": entry.action,
            "object": entry.object_id,
            "from": entry.from_state,
            "to": entry.to_state,
            "names": _sha256(_canonical([entry.salt, entry.actor_name, entry.object_name])),
            "note": entry.note_commitment,
        }
    )


def _commit_to(note: Note) -> str:
    return _sha256(_canonical([note.salt, note.reason, note.details_json]))


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=str)


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
