"""Who may read the runs of other environments than production, which show what a candidate says."""

from uuid import UUID

from django.db.models import QuerySet

from memoryhub.accounts.tokens import PRODUCTION
from memoryhub.audit.models import Entry
from memoryhub.runs import browsing
from memoryhub.runs.models import Run
from reviews.blinding import Reader
from skills.models import Version


def runs_in(environment: str, reader: Reader) -> QuerySet[Run]:
    """The runs of the environment of this name, or else of production."""
    if environment in ("", PRODUCTION):
        return browsing.visible_runs(reader.actor)
    runs = browsing.visible_runs(reader.actor, everywhere=True).filter(environment=environment)
    _require_sight(reader)
    return runs


def find_run(run_id: UUID, reader: Reader) -> Run:
    """A run of any environment."""
    if (run := browsing.find_run(run_id, actor=reader.actor, everywhere=True)).environment:
        _require_sight(reader)
    return run


def _require_sight(reader: Reader) -> None:
    """A run need not name its versions, so any that was ever served there holds back them all."""
    staged = Entry.objects.filter(action="version.stage", object_id__in=reader.hidden).values("object_id")
    if version := Version.objects.filter(id__in=staged).first():
        reader.require_sight_of(version)
