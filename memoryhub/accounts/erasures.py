"""What every writer of personal data owes to an erasure: to wait for one, and to bring nothing back after it."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from memoryhub.accounts.models import StoredReply, Tombstone
from memoryhub.locks import lock_until_commit

# What stands in the place of erased text, in a row that has to stay.
ERASED = "[erased]"


def keep_out_erasure(project_id: UUID) -> None:
    """Call it first in a transaction that stores or copies personal data. Such transactions run side by side."""
    lock_until_commit(f"erasure in {project_id}", shared=True)


def keep_out_writers(project_id: UUID) -> None:
    """Wait for those transactions to end, and hold back new ones until this one has."""
    lock_until_commit(f"erasure in {project_id}")


class Erased:
    """Which of some subjects and runs were erased, by their hashes."""

    def __init__(self, project_id: UUID, hashes: Iterable[str]) -> None:
        found = Tombstone.objects.filter(project=project_id, hash__in={*hashes})
        self._tombstones = {tombstone.hash: tombstone for tombstone in found}

    def __contains__(self, key: str) -> bool:
        return key in self._tombstones

    def since(self, key: str, moment: datetime | None) -> bool:
        """Whether data of that moment, or of an unknown one, was covered by an erasure."""
        return key in self and (moment is None or moment <= self._tombstones[key].erased_at)

    def opted_out(self, key: str) -> bool:
        return key in self and self._tombstones[key].opted_out


def forget_replies(project_id: UUID) -> None:
    """Stored replies are sealed and cannot be searched, so all that may quote the project go."""
    StoredReply.objects.filter(quotes=project_id).update(quotes=None, sealed_body="")
