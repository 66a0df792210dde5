"""Keep the ledger's list of withdrawals, and read from a ledger all that a restore must replay."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from django.conf import settings
from django.utils import timezone

from memoryhub import ledger
from memoryhub.audit.models import Channel, Entry
from memoryhub.errors import Invalid
from memoryhub.ops import withdrawals
from memoryhub.ops.withdrawal_steps import STEPS
from memoryhub.ops.withdrawals import Withdrawal
from memoryhub.privacy import listing, replaying

_WITHDRAWALS = "withdrawals.jsonl"
# An entry bears the time of the machine that wrote it, so a later one can seem this much earlier.
_SKEW = timedelta(hours=1)


def list_withdrawals(also: Iterable[Withdrawal] = ()) -> None:
    """Add those that the list lacks. A replay's own entries stay out: they bear a later time than what they redo."""
    now = timezone.now()
    with ledger.held(path := Path(settings.LEDGER) / _WITHDRAWALS):
        listed = set(map(Withdrawal.read, ledger.read(path)))
        entries = Entry.objects.filter(action__in=STEPS).exclude(channel=Channel.REPLAY).order_by("sequence")
        # One that is dated in the future says nothing of how far the list has got.
        if past := [each.at for each in listed if each.at <= now]:
            entries = entries.filter(at__gt=max(past) - _SKEW)
        found = dict.fromkeys([*map(Withdrawal.of, entries.defer("text").iterator()), *also])
        ledger.append(path, (each.as_row() for each in found if each not in listed))


@dataclass(frozen=True)
class Backlog:
    """What some ledgers list. It is read whole first, so that a damaged one changes nothing."""

    erasures: list[replaying.Listed]
    withdrawals: list[Withdrawal]

    @classmethod
    def read(cls, folders: Iterable[Path]) -> Self:
        folders = list(folders)
        if strangers := [folder for folder in folders if not is_ledger(folder)]:
            raise Invalid(f"{strangers[0]} is no ledger. Name the folder that holds {listing.NAME} and {_WITHDRAWALS}.")
        return cls(
            list(map(replaying.Listed.read, _rows(folders, listing.NAME))),
            list(map(Withdrawal.read, _rows(folders, _WITHDRAWALS))),
        )

    def replay(self) -> str:
        """Returns what was done, in words."""
        erased, withdrawn = replaying.replay(self.erasures), withdrawals.replay(self.withdrawals)
        # So that this installation's own ledger will do for the same backup next time.
        list_withdrawals(also=self.withdrawals)
        return f"Erasures replayed: {erased}. Other changes replayed: {withdrawn}."


def is_ledger(folder: Path) -> bool:
    return any((folder / name).exists() for name in (listing.NAME, _WITHDRAWALS))


def _rows(folders: Iterable[Path], name: str) -> Iterator[dict[str, Any]]:
    for folder in folders:
        if (folder / name).exists():
            yield from ledger.read(folder / name, after_a_crash=True)
