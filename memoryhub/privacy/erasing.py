"""Erase a subject, in one transaction, and list the erasure outside the database for later restores."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import CharField, Func, Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, Tombstone
from memoryhub.accounts.subjects import ERASED, NOBODY, forget_replies, lock_for_erasure
from memoryhub.audit import chain
from memoryhub.campaigns.deleting import delete_campaigns
from memoryhub.db.locks import retry_on_lock_wait
from memoryhub.evals.cases import suites
from memoryhub.evals.execution import experiments
from memoryhub.evals.models import HeldUpload
from memoryhub.evolution.models import CaseWriting
from memoryhub.evolution.playground import forget_exchanges
from memoryhub.lib import ledger
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.memory.curation.deleting import strike_from_runs
from memoryhub.memory.locks import lock_scopes
from memoryhub.memory.writing.remembering import moment_hash
from memoryhub.privacy.models import Erasure
from memoryhub.privacy.remarks import erase_notes_on, erase_remarks
from memoryhub.privacy.subject_data import Request, SubjectData
from skills.models import Exchange, HeldFile, Observation, Version
from skills.production import totals
from skills.production.imports import forget_files
from skills.versions.lifecycle import lock_skills

NAME = "erasures.jsonl"


def list_erasures() -> None:
    """Append each erasure not yet written there to the file outside the database, which a restore replays."""
    with ledger.locked(path()):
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
    """The file that lists erasures outside the database."""
    return Path(settings.LEDGER) / NAME


def erase(request: Request, *, actor: Actor, reason: str, receipt_id: UUID | None = None) -> Erasure:
    """Delete all that the project holds of a subject. Other subjects' recalls and writes go on meanwhile.

    Erasing someone of whom nothing is stored is no error: the receipt says so, and their old data stays out.
    """
    actor.require(Right.EDIT_MEMORY)
    if not reason.strip():
        raise Invalid("Give a reason, such as the number of the request.")
    return retry_on_lock_wait(lambda: _erase(request, actor, reason, receipt_id))


def _erase(request: Request, actor: Actor, reason: str, receipt_id: UUID | None) -> Erasure:
    """The search comes first, and the locks that others need often come last."""
    project = actor.project
    lock_for_erasure(project.id)
    lock_for_erasure(project.id, of=[request.hash_in(project)])
    data = SubjectData(request, actor)
    receipt = Erasure(project=project, erased_by=actor.name, counts=data.counts, skills=data.skills)
    receipt.id = receipt_id or receipt.id
    reason = data.identifiers.replace(reason, ERASED)
    found, struck = sorted(map(str, data.ids)), data.struck
    drafted = list(data.drafted_versions.values_list("id", flat=True))
    strike_from_runs(data.memories, project)

    # What has no subject may be a part of one of their runs.
    lock_for_erasure(project.id, of=[NOBODY])
    # Another subject's write may be strengthening a shared entry that is about to go.
    lock_scopes(project.id, data.memories)
    receipt.trail = {
        "subject_hash": data.hash,
        "found": found,
        "unchecked": request.is_unchecked,
        "struck": sorted({*struck, *request.struck}),
        "spare": sorted(map(str, request.spare)),
        "tombstones": sorted(_leave_tombstones(data)),
        "opted_out": project.tombstones.get(hash=data.hash).opted_out,
    }
    # Totals and a canary's evidence keep their counts, with nothing that leads back to a person.
    data.uses.update(subject_hash="", share=None)
    observations = Observation.objects.filter(canary__version__skill__project=project, subject_hash=data.hash)
    observations.update(subject_hash=Func(function="gen_random_uuid", output_field=CharField()))
    # A topic's mean is made of their vectors. Its other runs are clustered again.
    project.topics.filter(id__in=list(data.runs.values_list("member__cluster__topic", flat=True))).delete()
    for rows in (data.notes, data.runs, data.recalls, data.memories, data.cards, data.suggestions):
        rows.only("pk").delete()
    totals.forget_stale(project)
    project.subjects.filter(hash=data.hash).delete()
    data.labelled_pairs.only("pk").delete()
    HeldUpload.objects.filter(suite__project=project).only("id").delete()
    HeldFile.objects.filter(project=project).only("id").delete()
    forget_files(project)

    # A verdict that is being reached reads cases, and a step writes its version's whole row.
    versions = [*drafted, *(remark.version_id for remark in data.remarks if remark.version_id)]
    tested = Q(suite__in=data.frozen_cases.values("experiment__suite"))
    touched = project.skills.filter(tested | Q(id__in=Version.objects.filter(id__in=versions).values("skill")))
    lock_skills(touched.values_list("id", flat=True))
    erase_notes_on(data.frozen_cases)
    experiments.erase_cases(data.frozen_cases)
    erase_remarks(data.remarks)
    Version.objects.filter(id__in=drafted).update(note=ERASED)
    delete_campaigns(data.campaigns)
    forget_exchanges(Exchange.objects.filter(base__skill__project=project))
    CaseWriting.objects.filter(skill__project=project).update(purpose="")
    forget_replies(project.id)
    suites.erase_cases(data.cases, actor=actor)

    entry = chain.record(actor, "subject.erase", data.subject or receipt, reason=reason, details=receipt.counts)
    receipt.audit_sequence, receipt.audit_hash = entry.sequence, entry.hash
    receipt.save()
    transaction.on_commit(list_erasures, robust=True)
    return receipt


def receipts(actor: Actor) -> QuerySet[Erasure]:
    """The project's erasures, each of which is the receipt for one erased subject."""
    actor.require(Right.READ_MEMORY)
    return actor.project.erasures.all()


def find_receipt(receipt_id: UUID, *, actor: Actor) -> Erasure:
    if receipt := receipts(actor).filter(id=receipt_id).first():
        return receipt
    raise NotFound("There is no such receipt.")


def put_tombstones(project: Project, moments: Mapping[str, datetime]) -> None:
    """Record when each hash was erased, so that older data which is sent again under it stays out."""
    Tombstone.objects.bulk_create(
        [Tombstone(project=project, hash=key, erased_at=at) for key, at in moments.items()],
        update_conflicts=True,
        unique_fields=["project", "hash"],
        update_fields=["erased_at"],
        batch_size=1000,
    )


def _leave_tombstones(data: SubjectData) -> set[str]:
    now = timezone.now()
    ahead = data.memories.filter(subject__hash=data.hash, occurred_at__gt=now).values_list("occurred_at", flat=True)
    keys = {data.hash, *data.run_hashes, *(moment_hash(data.project.id, data.hash, at) for at in ahead)}
    put_tombstones(data.project, dict.fromkeys(keys, now))
    if data.subject and data.subject.opted_out:
        data.project.tombstones.filter(hash=data.hash).update(opted_out=True)
    return keys
