"""List every erasure outside the database, so that a backup from before it can be made to forget too."""

from pathlib import Path

from django.conf import settings

from memoryhub import ledger
from memoryhub.privacy.models import Erasure

NAME = "erasures.jsonl"


def list_erasures() -> None:
    """Add those that the list lacks."""
    with ledger.held(path()):
        listed = [row["id"] for row in ledger.read(path())]
        ledger.append(
            path(),
            (
                {"format": 1, "id": str(each.id), "project": str(each.project_id), "at": each.created_at.isoformat()}
                | each.trail
                for each in Erasure.objects.exclude(id__in=listed).order_by("created_at")
            ),
        )


def path() -> Path:
    return Path(settings.LEDGER) / NAME
