"""List outside the database each step that takes something away, so that a restore can take it away again."""

import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import starmap
from pathlib import Path
from typing import Any, Self
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from memoryhub.audit.models import Channel, Entry
from memoryhub.lib import ledger
from memoryhub.lib.errors import Invalid

NAME = "withdrawals.jsonl"
# `ops.backup.withdrawals` does each of these again.
ACTIONS = frozenset(
    {
        *("token.revoke", "link.revoke", "invitation.revoke", "invitation.accept", "webhook.remove"),
        *("password.reset", "password.change", "email.change"),
        *("member.remove", "member.role", "group.map", "group.unmap"),
        *("version.quarantine", "version.condemn", "version.restore"),
        *("version.reject", "version.request_changes", "version.withdraw", "version.stop", "version.purge"),
        *("skill.retire", "trajectory.delete"),
        *("memory.delete", "memory.revoke", "subject.opt_out", "subject.link", "subject.unlink"),
    }
)


class _Unlisted(threading.local):
    def __init__(self) -> None:
        self.ids: list[int] = []


_unlisted = _Unlisted()


@dataclass(frozen=True)
class Withdrawal:
    """A step that took something away, such as a revoked token: its audit entry, without names or text."""

    at: datetime
    project_id: UUID
    action: str
    object_id: UUID
    to_state: str

    @classmethod
    def read(cls, row: Mapping[str, Any]) -> Self:
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            if (at := datetime.fromisoformat(row["at"])).tzinfo and row["action"] in ACTIONS:
                return cls(at, UUID(row["project"]), row["action"], UUID(row["object"]), str(row["to_state"]))
        raise Invalid("That is not a list of withdrawals.")

    def as_row(self) -> dict[str, Any]:
        ids = {"project": str(self.project_id), "object": str(self.object_id)}
        return {"format": 1, "at": self.at.isoformat(), "action": self.action, **ids, "to_state": self.to_state}


def list_on_commit(entry: Entry) -> None:
    """Add an entry to the ledger on commit, if it is a withdrawal. If that fails, it stands, and a sweep lists it."""
    if entry.action in ACTIONS:
        _unlisted.ids.append(entry.pk)
        transaction.on_commit(_list_committed, robust=True)


def list_withdrawals(also: Iterable[Withdrawal] = ()) -> None:
    """Append the withdrawals that the ledger file lacks. It is read unlocked: a repeated line does no harm."""
    found = dict.fromkeys([*_among(Entry.objects.all()), *also])
    listed = set(map(Withdrawal.read, ledger.read(_path(), after_a_crash=True))) if _path().exists() else ()
    _append(each for each in found if each not in listed)


def _list_committed() -> None:
    """One transaction may delete a thousand entries, and the first call lists them all."""
    ids, _unlisted.ids = _unlisted.ids, []
    if found := _among(Entry.objects.filter(pk__in=ids)):
        _append(found)


def _among(entries: QuerySet[Entry]) -> list[Withdrawal]:
    """A replay's own entries stay out: they bear a later time than what they redo."""
    entries = entries.filter(action__in=ACTIONS).exclude(channel=Channel.REPLAY).order_by("sequence")
    return list(starmap(Withdrawal, entries.values_list(*(field.name for field in fields(Withdrawal)))))


def _append(withdrawals: Iterable[Withdrawal]) -> None:
    with ledger.locked(_path()):
        ledger.append(_path(), (each.as_row() for each in withdrawals))


def _path() -> Path:
    return Path(settings.LEDGER) / NAME
