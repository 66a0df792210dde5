"""Append to the hash chain, and check that it still holds."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Protocol
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from memoryhub.audit import proofs, withdrawals
from memoryhub.audit.models import Channel, Entry, Head, Note
from memoryhub.audit.proofs import GENESIS, Checkpoint, Link, Verification, canonical, commitment
from memoryhub.lib.digests import sha256_of


class AuditedActor(Protocol):
    """What the log needs to know of an actor."""

    @property
    def id(self) -> UUID | None: ...
    @property
    def name(self) -> str: ...
    @property
    def project_id(self) -> UUID: ...
    @property
    def channel(self) -> Channel: ...


class Target(Protocol):
    """What was acted on. Its `str` is its name in the log."""

    @property
    def id(self) -> UUID: ...


_clock: ContextVar[Callable[[], datetime] | None] = ContextVar("clock", default=None)


@contextmanager
def one_moment() -> Iterator[None]:
    """Give the entries of one step the time of the first, so that no moment lies between two of them."""
    token = _clock.set(_clock.get() or cache(timezone.now))
    try:
        yield
    finally:
        _clock.reset(token)


def lock() -> Head:
    """Hold back every other writer until the commit. It is the last lock that a step takes."""
    # One fixed row is locked. Writers who lock the newest entry instead wake up holding a stale one, and fork.
    return Head.objects.select_for_update().get_or_create(id=True)[0]


def record(
    actor: AuditedActor,
    action: str,
    target: Target,
    *,
    from_state: str = "",
    to_state: str = "",
    reason: str = "",
    details: Mapping[str, Any] | None = None,
) -> Entry:
    """Append to the audit log. Call it inside the transaction that makes the change, after taking other locks."""
    head = lock()
    note = Note(salt=secrets.token_hex(16), reason=reason, details_json=canonical(details or {}))
    entry = Entry(
        sequence=head.sequence + 1,
        at=(_clock.get() or timezone.now)(),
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
    entry.hash = sha256_of(entry.text)
    entry.save(force_insert=True)
    note.entry = entry
    note.save(force_insert=True)
    head.sequence, head.hash = entry.sequence, entry.hash
    head.save()
    withdrawals.list_on_commit(entry)
    return entry


def verify(checkpoints: Sequence[Checkpoint], key: str) -> Verification:
    """Return whether the audit chain of all projects holds. Read the checkpoints first, or one may be too new."""
    with transaction.atomic():  # Keeps the server-side cursor from being materialised.
        head = Head.objects.first() or Head()
        entries = Entry.objects.filter(sequence__lte=head.sequence).select_related("note").order_by("sequence")
        found = proofs.verify(_links(entries.iterator()), checkpoints, key)
    return replace(found, fault=found.fault or _fault_at_end(head, found.entries, found.head))


def _links(entries: Iterable[Entry]) -> Iterator[Link]:
    previous = GENESIS
    for entry in entries:
        is_intact = entry.text == _chained_text(entry, previous=previous) and entry.hash == sha256_of(entry.text)
        note_is_intact = _commit_to(entry.note) == entry.note_commitment if hasattr(entry, "note") else None
        yield Link(entry.sequence, entry.hash, previous, is_intact, note_is_intact)
        previous = entry.hash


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
    return canonical(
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
            "names": commitment(entry.salt, entry.actor_name, entry.object_name),
            "note": entry.note_commitment,
        }
    )


def _commit_to(note: Note) -> str:
    return commitment(note.salt, note.reason, note.details_json)
