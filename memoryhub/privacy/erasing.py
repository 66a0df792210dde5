"""Erase a subject, in one transaction, while other work goes on."""

from collections.abc import Mapping
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import CharField, Func, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.erasures import ERASED, forget_replies, keep_out_writers
from memoryhub.accounts.models import Project, Tombstone
from memoryhub.audit import chain
from memoryhub.campaigns import forgetting
from memoryhub.errors import Invalid, NotFound
from memoryhub.evals import cases, evaluations
from memoryhub.evals.models import HeldUpload
from memoryhub.memory.deleting import strike_from_runs
from memoryhub.memory.writing import moment_hash
from memoryhub.privacy import listing
from memoryhub.privacy.extent import Extent, Request
from memoryhub.privacy.models import Erasure
from memoryhub.privacy.remarks import erase_remarks
from skills.lifecycle import lock_every_skill
from skills.models import Observation


@transaction.atomic
def erase(request: Request, *, actor: Actor, reason: str, receipt_id: UUID | None = None) -> Erasure:
    """Erasing someone of whom nothing is stored is no error: the receipt says so, and their old data stays out."""
    actor.require(Right.EDIT_MEMORY)
    if not reason.strip():
        raise Invalid("Give a reason, such as the number of the request.")
    keep_out_writers(actor.project_id)
    extent = Extent(request, actor)
    receipt = Erasure(project=actor.project, erased_by=actor.name, counts=extent.counts, skills=extent.skills)
    receipt.id = receipt_id or receipt.id
    reason = extent.traces.replace(reason, ERASED)

    # A verdict that is being reached reads cases and writes reasons.
    lock_every_skill(actor.project)
    receipt.trail = {
        "subject_hash": extent.hash,
        "found": sorted(map(str, extent.ids)),
        "spare": sorted(map(str, request.spare)),
        "tombstones": sorted(_leave_tombstones(extent)),
        "opted_out": actor.project.tombstones.get(hash=extent.hash).opted_out,
    }
    # Totals and a canary's evidence keep their counts, with nothing that leads back to a person.
    extent.uses.update(subject_hash="", share=None)
    observations = Observation.objects.filter(rollout__version__skill__project=actor.project, subject_hash=extent.hash)
    observations.update(subject_hash=Func(function="gen_random_uuid", output_field=CharField()))
    evaluations.erase_cases(extent.frozen_cases)
    extent.labelled_pairs.only("pk").delete()
    erase_remarks(extent.remarks)
    HeldUpload.objects.filter(suite__project=actor.project).only("id").delete()
    extent.drafted_versions.update(note=ERASED)
    forgetting.forget(extent.campaigns)
    # A cluster's mean is made of their vectors. Its other runs are clustered again.
    actor.project.clusters.filter(id__in=list(extent.runs.values_list("member__cluster", flat=True))).delete()
    extent.runs.only("pk").delete()
    strike_from_runs(extent.memories, actor.project)
    for rows in (extent.notes, extent.recalls, extent.memories, extent.cards, extent.suggestions):
        rows.only("pk").delete()
    actor.project.subjects.filter(hash=extent.hash).delete()
    cases.erase_cases(extent.cases, actor=actor)
    forget_replies(actor.project_id)

    entry = chain.record(actor, "subject.erase", extent.subject or receipt, reason=reason, details=receipt.counts)
    receipt.audit_sequence, receipt.audit_hash = entry.sequence, entry.hash
    receipt.save()
    transaction.on_commit(listing.list_erasures, robust=True)
    return receipt


def receipts(actor: Actor) -> QuerySet[Erasure]:
    actor.require(Right.READ_MEMORY)
    return actor.project.erasures.all()


def find_receipt(receipt_id: UUID, *, actor: Actor) -> Erasure:
    if receipt := receipts(actor).filter(id=receipt_id).first():
        return receipt
    raise NotFound("There is no such receipt.")


def put_tombstones(project: Project, moments: Mapping[str, datetime]) -> None:
    Tombstone.objects.bulk_create(
        [Tombstone(project=project, hash=key, erased_at=at) for key, at in moments.items()],
        update_conflicts=True,
        unique_fields=["project", "hash"],
        update_fields=["erased_at"],
        batch_size=1000,
    )


def _leave_tombstones(extent: Extent) -> set[str]:
    now = timezone.now()
    ahead = extent.memories.filter(subject__hash=extent.hash, occurred_at__gt=now).values_list("occurred_at", flat=True)
    keys = {extent.hash, *extent.run_hashes, *(moment_hash(extent.project.id, extent.hash, at) for at in ahead)}
    put_tombstones(extent.project, dict.fromkeys(keys, now))
    if extent.subject and extent.subject.opted_out:
        extent.project.tombstones.filter(hash=extent.hash).update(opted_out=True)
    return keys
