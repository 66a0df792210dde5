"""Erase again, in a restored database, whoever was erased after its backup was made."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self
from uuid import UUID

from django.db import transaction

from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Project, Tombstone
from memoryhub.errors import Invalid
from memoryhub.privacy import erasing
from memoryhub.privacy.extent import Request
from memoryhub.privacy.models import Erasure


@dataclass(frozen=True)
class Listed:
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
            request = Request(subject_hash=str(row["subject_hash"]), found=found, spare=spare)
            at, tombstones = datetime.fromisoformat(row["at"]), [str(each) for each in row["tombstones"]]
            return cls(UUID(row["id"]), UUID(row["project"]), at, request, tombstones, bool(row["opted_out"]))
        except (KeyError, TypeError, ValueError, AttributeError):
            raise Invalid("That is not a list of erasures.") from None


def replay(erasures: Iterable[Listed]) -> int:
    """Returns how many the database had not seen. It is safe to do twice."""
    return sum(map(_replay, erasures))


@transaction.atomic
def _replay(listed: Listed) -> bool:
    project = Project.objects.filter(id=listed.project_id).first()
    if project is None or Erasure.objects.filter(id=listed.id).exists():
        return False
    reason = f"Replayed after a restore. It was first done on {listed.at:%Y-%m-%d}."
    receipt = erasing.erase(listed.request, actor=Actor.console(project), reason=reason, receipt_id=listed.id)
    # As they were: of runs that this database never had too, and dated so as to keep out nothing that came since.
    keys = {*listed.tombstones, *receipt.trail["tombstones"]}
    Tombstone.objects.bulk_create(
        [Tombstone(project=project, hash=key, erased_at=listed.at) for key in keys],
        update_conflicts=True,
        unique_fields=["project", "hash"],
        update_fields=["erased_at"],
        batch_size=1000,
    )
    if listed.opted_out:
        project.tombstones.filter(hash=listed.request.subject_hash).update(opted_out=True)
    receipt.created_at, receipt.trail = (
        listed.at,
        receipt.trail | {"tombstones": sorted(keys), "opted_out": listed.opted_out},
    )
    receipt.save()
    return True
