"""Attach runs to a skill that their logs do not name, and take that back.

An attached run is only an observation. It has no exposure, so no canary counts it.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.audit.models import Entry
from memoryhub.lib import limits
from memoryhub.lib.errors import Invalid
from memoryhub.runs.models import Run
from skills.models import Attachment, Skill, State, Use, named
from skills.versions.browsing import find_version


@dataclass(frozen=True)
class Attached:
    """How many runs were attached, how many of those to no version, and how many were left as they were."""

    attached: int = 0
    without_version: int = 0
    unchanged: int = 0
    batch: UUID | None = None


def runs_of_skill(project: Project, name: str) -> Q:
    """A filter for the runs that name a skill, used one of its versions, or were attached to it."""
    if (skill := project.skills.filter(named(name)).first()) is None:
        return Q(skill_names__contains=[name])
    used = Use.objects.filter(version__skill=skill, run__isnull=False).values("run")
    attached = skill.attachments.values("run")
    return Q(skill_names__overlap=skill.names) | Q(id__in=used.union(attached, all=True))


def runs_without_skill() -> Q:
    return Q(skill_names=[], uses=None, attachments=None)


def skills_of(run: Run) -> list[str]:
    """The present names of the skills that a run names, used or was attached to."""
    used = run.uses.values_list("version__skill__name", flat=True)
    renamed = run.project.skills.filter(former_names__overlap=run.skill_names)
    today = {old: skill.name for skill in renamed for old in skill.former_names}
    return sorted(
        {
            *(today.get(name, name) for name in run.skill_names),
            *used,
            *run.attachments.values_list("skill__name", flat=True),
        }
    )


@transaction.atomic
def attach(runs: QuerySet[Run], skill: Skill, *, actor: Actor, version: int | None = None) -> Attached:
    """Attach stored runs to a skill: to this version of it, or else to the one that was live when each began."""
    actor.require(Right.AUTHOR)
    lock_against_erasure(actor.project_id)
    done = attach_locked(_lock(runs, actor), skill, version)
    audit(done, skill, version, actor=actor)
    return done


def attach_locked(run_ids: Sequence[UUID], skill: Skill, version: int | None) -> Attached:
    """Attach runs whose rows are locked. One that reported a version of the skill itself is left alone."""
    version_for, batch, attached, without_version = _version_finder(skill, version), uuid4(), 0, 0
    for ids in _in_batches(run_ids):
        own = Use.objects.filter(Q(attachment=None) | ~Q(served_as=""), run__in=ids, version__skill=skill)
        runs = Run.objects.filter(id__in=ids, environment="").exclude(id__in=own.values("run"))
        before = dict(skill.attachments.filter(run__in=ids).values_list("run", "use__version"))
        versions = {}
        for run in runs.only("id_hash", "started_at", "is_dated", "success", "safety_incident"):
            if run.id not in before or (version is not None and before[run.id] != version_for(run)):
                versions[run] = version_for(run)
        _remove(skill.attachments.filter(run__in=versions))
        uses = {run: _use_of(run, version_id) for run, version_id in versions.items() if version_id}
        # A run that retention has deleted leaves its use behind, and can be sent again.
        Use.objects.bulk_create(
            uses.values(), update_conflicts=True, unique_fields=["key", "version"], update_fields=["run", "success"]
        )
        Attachment.objects.bulk_create(
            Attachment(run=run, skill=skill, use=uses.get(run), batch=batch) for run in versions
        )
        Run.objects.filter(id__in=[run.id for run in versions]).update(revised_at=timezone.now())
        attached, without_version = attached + len(versions), without_version + len(versions) - len(uses)
    return Attached(attached, without_version, len(run_ids) - attached, batch if attached else None)


def audit(done: Attached, skill: Skill, version: int | None, *, actor: Actor) -> None:
    if done.attached:
        details = {"runs": done.attached, "batch": str(done.batch)} | ({"version": version} if version else {})
        chain.record(actor, "trajectories.attach", skill, details=details)


@transaction.atomic
def detach(runs: QuerySet[Run], skill: Skill, *, actor: Actor) -> int:
    """Take back the attachment of these runs to a skill, and return how many had one. What a run reported stays."""
    actor.require(Right.AUTHOR)
    lock_against_erasure(actor.project_id)
    locked = _lock(runs.filter(attachments__skill=skill), actor)
    for ids in _in_batches(locked):
        _remove(skill.attachments.filter(run__in=ids))
        Run.objects.filter(id__in=ids).update(revised_at=timezone.now())
    if locked:
        chain.record(actor, "trajectories.detach", skill, details={"runs": len(locked)})
    return len(locked)


def _lock(runs: QuerySet[Run], actor: Actor) -> list[UUID]:
    """In the order in which an upload locks them."""
    rows = actor.project.runs.filter(id__in=runs.values("id")).order_by("id_hash")
    return list(rows.select_for_update(no_key=True).values_list("id", flat=True))


def _in_batches(ids: Sequence[UUID]) -> Iterator[Sequence[UUID]]:
    return (ids[start : start + limits.BATCH_ITEMS] for start in range(0, len(ids), limits.BATCH_ITEMS))


def _remove(attachments: QuerySet[Attachment]) -> None:
    # A use stays if the run's exposure has arrived since.
    Use.objects.filter(attachment__in=attachments, served_as="").delete()
    attachments.delete()


def _use_of(run: Run, version_id: UUID) -> Use:
    outcome = {"success": run.success, "safety_incident": run.safety_incident}
    return Use(version_id=version_id, key=run.id_hash, run=run, at=run.started_at, **outcome)


def _version_finder(skill: Skill, number: int | None) -> Callable[[Run], UUID | None]:
    if number is not None:
        version = find_version(skill, number)
        if version.first_published_at is None:
            raise Invalid(f"{version} was never live. Name a version that was, or none.")
        return lambda run: version.id
    times, live = _live_history(skill)
    return lambda run: live[bisect_right(times, run.started_at)] if run.is_dated else None


def _live_history(skill: Skill) -> tuple[list[datetime], list[UUID | None]]:
    """When the live version changed, and which was live before the first of those times and after each."""
    times, live = list[datetime](), list[UUID | None]([None])
    steps = Entry.objects.filter(object_id__in=skill.versions.values("id")).exclude(to_state="").order_by("sequence")
    for at, version_id, state in steps.values_list("at", "object_id", "to_state"):
        if state == State.PUBLISHED or version_id == live[-1]:
            times.append(at)
            live.append(version_id if state == State.PUBLISHED else None)
    return times, live
