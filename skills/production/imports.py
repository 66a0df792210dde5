"""Import files of runs in the background, all or none.

The worker may be on another machine, so the files wait for it in the database. They are not yet redacted: they are
encrypted, left out of backups, and deleted when the import ends or a subject is erased.
"""

import io
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from typing import IO, Any
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit.models import Channel
from memoryhub.db import leases
from memoryhub.db.encryption import decrypt, encrypt
from memoryhub.lib import limits
from memoryhub.lib.errors import OUR_FAULT, Conflict, NotFound, Refusal, located
from memoryhub.runs.formats.reading import read_runs
from memoryhub.runs.formats.reported import ReportedRun
from memoryhub.runs.models import Import, ImportPart
from skills.models import Skill
from skills.production.attaching import Attached
from skills.production.intake import Intake, take_runs
from skills.versions.browsing import find_skill

logger = logging.getLogger(__name__)

# A file that kills its worker must not do so for ever.
MOST_TRIES = 3
REPORT_KEPT_FOR = timedelta(days=1)
FILES_GONE = "The files were dropped while they waited, by an erasure or a restore from a backup. Upload them again."
_PURPOSE = "import of runs"


@transaction.atomic
def start(
    files: Sequence[IO[bytes]], *, actor: Actor, skill: Skill | None = None, version: int | None = None
) -> Import:
    """Store the files for a worker. The caller sends its task."""
    actor.require(Right.REPORT)
    lock_against_erasure(actor.project_id)
    job = Import.objects.create(
        project=actor.project, started_by=actor.account, skill_name=skill.name if skill else "", version=version
    )
    for number, file in enumerate(files, 1):
        for piece in iter(partial(file.read, limits.MIB), b""):
            job.parts.create(file=number, encrypted=encrypt(piece.decode("latin-1"), purpose=_PURPOSE))
    return job


def own_imports(actor: Actor) -> QuerySet[Import]:
    """Newest first."""
    return Import.objects.filter(project=actor.project, started_by=actor.user).order_by("-created_at")


def find_import(import_id: UUID, *, actor: Actor) -> Import:
    actor.require(Right.REPORT)
    if (job := own_imports(actor).filter(id=import_id).first()) is None:
        raise NotFound("You have no such import. Its report is kept for a day.")
    return job


def intake_of(job: Import) -> Intake:
    """What an import that succeeded has stored."""
    attached = job.counts["attachment"]
    return Intake(**job.counts | {"attachment": attached and Attached(**attached)}, ignored=job.ignored)


def work_on(import_id: UUID) -> None:
    """Do an import, unless it has ended or another worker has it. It is safe to call twice."""
    progress: dict[str, Any] = {"stored": 0, "total": None}
    with leases.holding(Import, import_id, news=progress.copy) as held:
        ours = held.filter(finished_at=None)
        if not ours.update(tries=F("tries") + 1):
            return
        try:
            _store(ours, progress)
        except Refusal as refusal:
            _end(ours, problem=refusal.message)
        except (InterfaceError, OperationalError):
            raise  # The sweep sends it again once the database is back.
        except Exception:
            logger.exception("An import failed")
            _end(ours, problem=OUR_FAULT)


def sweep() -> list[UUID]:
    """Delete old reports, and return the ids of the imports that need a worker."""
    Import.objects.filter(finished_at__lt=timezone.now() - REPORT_KEPT_FOR).delete()
    return leases.abandoned(Import.objects.filter(finished_at=None).order_by("created_at"))


def forget_files(project: Project) -> None:
    """For an erasure: delete the files that wait, which cannot be searched, and the names that reports quote."""
    ImportPart.objects.filter(job__project=project).delete()
    Import.objects.filter(project=project).exclude(ignored=[]).update(ignored=[])


@transaction.atomic
def _store(ours: QuerySet[Import], progress: dict[str, Any]) -> None:
    """The runs and the end of the job are one transaction, so a worker that dies leaves both undone."""
    if (job := ours.select_related("project", "started_by").first()) is None:
        return
    if job.tries > MOST_TRIES:
        raise Conflict(f"The worker stopped {MOST_TRIES} times while it read these files. Upload them in parts.")
    lock_against_erasure(job.project_id)
    actor = Actor.of(job.started_by, job.project.slug, Channel.WEB)
    skill = find_skill(job.skill_name, actor=actor) if job.skill_name else None
    taken = take_runs(
        _runs_in(job),
        actor=actor,
        from_file=True,
        skill=skill,
        version=job.version,
        progress=lambda stored, total: progress.update(stored=stored, total=total),
    )
    counts = asdict(taken)
    if not _end(ours, ignored=counts.pop("ignored"), counts=counts):
        transaction.set_rollback(True)


@transaction.atomic
def _end(ours: QuerySet[Import], **report: object) -> bool:
    """False if the job has passed to another worker."""
    if (job := ours.select_for_update(no_key=True).first()) is None:
        return False
    job.parts.all().delete()
    ours.update(finished_at=timezone.now(), **report)
    return True


def _runs_in(job: Import) -> Iterator[ReportedRun]:
    if not (numbers := sorted(set(job.parts.values_list("file", flat=True)))):
        raise Conflict(FILES_GONE)
    for number in numbers:
        with located(f"File {number}"):
            yield from read_runs(_joined(job.parts.filter(file=number)))


def _joined(parts: QuerySet[ImportPart]) -> bytes:
    whole = io.BytesIO()
    for encrypted in parts.order_by("id").values_list("encrypted", flat=True).iterator(1):
        if (piece := decrypt(encrypted, purpose=_PURPOSE)) is None:
            raise Conflict("The files were stored under another secret key. Upload them again.")
        whole.write(piece.encode("latin-1"))
    return whole.getvalue()
