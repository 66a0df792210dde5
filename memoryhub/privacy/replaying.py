"""Erase again, in a restored database, whoever was erased after its backup was made."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_for_erasure
from memoryhub.audit.models import Channel
from memoryhub.lib.errors import Invalid
from memoryhub.privacy import erasing
from memoryhub.privacy.models import Erasure
from memoryhub.privacy.subject_data import Request


@dataclass(frozen=True)
class Listed:
    """One erasure, as the list outside the database records it."""

    id: UUID
    project_id: UUID
    at: datetime
    request: Request
    tombstones: list[str]
    opted_out: bool

    @classmethod
    def read(cls, row: Mapping[str, Any]) -> Self:
        try:
            found, spare = ([UUID(each) for each in row[name]] for name in ("found", "spare"))
            struck = [str(each) for each in row.get("struck", ())]
            request = Request(
                subject_hash=str(row["subject_hash"]),
                found=found,
                spare=spare,
                struck=struck,
                is_unchecked=bool(row.get("unchecked")),
            )
            at, tombstones = datetime.fromisoformat(row["at"]), [str(each) for each in row["tombstones"]]
            return cls(UUID(row["id"]), UUID(row["project"]), at, request, tombstones, bool(row["opted_out"]))
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Invalid("That is not a list of erasures.") from None


def replay(erasures: Iterable[Listed]) -> int:
    """Repeat the erasures that a restored database has not seen, and return how many. Safe to do twice."""
    return sum(map(_replay, erasures))


@transaction.atomic
def _replay(listed: Listed) -> bool:
    project = Project.objects.filter(id=listed.project_id).first()
    if project is None or Erasure.objects.filter(id=listed.id).exists():
        return False
    reason = f"Replayed after a restore. It was first done on {listed.at:%Y-%m-%d}."
    lock_for_erasure(project.id)
    later = dict(project.tombstones.filter(erased_at__gt=listed.at).values_list("hash", "erased_at"))
    actor = Actor.console(project, Channel.REPLAY)
    receipt = erasing.erase(listed.request, actor=actor, reason=reason, receipt_id=listed.id)
    # As they were: of runs that this database never had too, and dated so as to keep out nothing that came since.
    keys = {*listed.tombstones, *receipt.trail["tombstones"]}
    erasing.put_tombstones(project, {key: later.get(key, listed.at) for key in keys})
    if listed.opted_out:
        project.tombstones.filter(hash=listed.request.subject_hash).update(opted_out=True)
    # It is listed anew, and must then serve a backup that holds more than this one did.
    found = {*map(str, listed.request.found), *receipt.trail["found"]}
    receipt.trail |= {"found": sorted(found), "tombstones": sorted(keys), "opted_out": listed.opted_out}
    receipt.created_at = listed.at
    receipt.save()
    return True
