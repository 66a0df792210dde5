"""List outside the database each token and key that is made, so that a restore can name those that it lacks."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from uuid import UUID

from django.conf import settings
from django.db import transaction

from memoryhub.audit.models import Entry
from memoryhub.lib import ledger
from memoryhub.lib.errors import Invalid

NAME = "credentials.jsonl"


@dataclass(frozen=True)
class Credential:
    """A token, link or key, by a label that people know it by. It holds nothing secret."""

    at: datetime
    object_id: UUID
    label: str

    @classmethod
    def read(cls, row: Mapping[str, Any]) -> Self:
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            if (at := datetime.fromisoformat(row["at"])).tzinfo:
                return cls(at, UUID(row["object"]), str(row["label"]))
        raise Invalid("That is not a list of credentials.")


def list_on_commit(entry: Entry, label: str) -> None:
    """Add the credential that an entry records to the ledger on commit. If that fails, the credential stands."""
    row = {"format": 1, "at": entry.at.isoformat(), "object": str(entry.object_id), "label": label}

    def append() -> None:
        with ledger.locked(path := Path(settings.LEDGER) / NAME):
            ledger.append(path, [row])

    transaction.on_commit(append, robust=True)
