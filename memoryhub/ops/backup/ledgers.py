"""Read from a ledger all that a restore must replay."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from memoryhub.accounts.models import User
from memoryhub.audit.credentials import NAME as NAME_OF_CREDENTIALS
from memoryhub.audit.credentials import Credential
from memoryhub.audit.models import Entry
from memoryhub.audit.withdrawals import NAME as NAME_OF_WITHDRAWALS
from memoryhub.audit.withdrawals import Withdrawal, list_withdrawals
from memoryhub.lib import ledger
from memoryhub.lib.errors import Invalid
from memoryhub.ops.backup import withdrawals
from memoryhub.privacy import erasing, replaying


@dataclass(frozen=True)
class Backlog:
    """The erasures and withdrawals that a restore must replay. Read whole first, so a damaged ledger does no harm."""

    erasures: list[replaying.Listed]
    withdrawals: list[Withdrawal]
    credentials: list[Credential]

    @classmethod
    def read(cls, folders: Iterable[Path]) -> Self:
        folders = list(folders)
        if strangers := [folder for folder in folders if not is_ledger(folder)]:
            raise Invalid(
                f"{strangers[0]} is no ledger. Name the folder that holds {erasing.NAME} and {NAME_OF_WITHDRAWALS}."
            )
        return cls(
            list(map(replaying.Listed.read, _rows(folders, erasing.NAME))),
            list(map(Withdrawal.read, _rows(folders, NAME_OF_WITHDRAWALS))),
            list(map(Credential.read, _rows(folders, NAME_OF_CREDENTIALS))),
        )

    def replay(self) -> str:
        """Apply the erasures and withdrawals to the database, and return what was done, in words."""
        erased, withdrawn = replaying.replay(self.erasures), withdrawals.replay(self.withdrawals)
        # So that this installation's own ledger will do for the same backup next time.
        list_withdrawals(also=self.withdrawals)
        said = f"Erasures replayed: {erased}. Other changes replayed: {withdrawn}."
        ended = Entry.objects.filter(action="password.end").values("object_id")
        if names := [user.username for user in User.objects.filter(id__in=ended) if not user.has_usable_password()]:
            said += (
                f"\nThese people had changed their password since, so the old one no longer works: {', '.join(names)}. "
                "`manage reset_password NAME` makes a link that sets a new one."
            )
        return said


def is_ledger(folder: Path) -> bool:
    """Whether the folder holds a list of erasures, withdrawals or credentials."""
    return any((folder / name).exists() for name in (erasing.NAME, NAME_OF_WITHDRAWALS, NAME_OF_CREDENTIALS))


def _rows(folders: Iterable[Path], name: str) -> Iterator[dict[str, Any]]:
    for folder in folders:
        if (folder / name).exists():
            yield from ledger.read(folder / name, after_a_crash=True)
