"""Record how each use of a version went, and let canaries and reviewers know."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Q
from django.utils import timezone

from memoryhub.accounts.access import Actor
from memoryhub.audit import chain
from memoryhub.audit.models import Entry
from memoryhub.lib.errors import Invalid
from memoryhub.runs.models import Run
from skills.models import Canary, Skill, State, Use, Version
from skills.releases import canaries
from skills.versions import notices
from skills.versions.lifecycle import lock_skills

# One alert stands for all of a version's incidents within this time.
ALERT_PAUSE = timedelta(hours=1)
RECENT = timedelta(days=7)
_FROM_EXPOSURE = ("served_as", "canary_id", "share", "subject_hash", "exposure_hash")


@dataclass(frozen=True)
class Result:
    use: Use
    success: bool | None
    safety_incident: bool


def results_of(runs: Iterable[Run]) -> list[Result]:
    """Each use of a version by these runs, with its run's present outcome."""
    by_id = {run.id: run for run in runs}
    return [
        Result(use, by_id[use.run_id].success, by_id[use.run_id].safety_incident)
        for use in Use.objects.filter(run__in=by_id).order_by("at")
        if use.run_id
    ]


def record(results: Sequence[Result]) -> None:
    """Store how uses went, in order, and act on incidents and canaries. Call it in a transaction, before any audit."""
    unseen = {(result.use.key, result.use.version_id): result.use for result in results if result.use.pk is None}
    skill_of = _skills_of([result.use for result in results])
    Use.objects.bulk_create([unseen[key] for key in sorted(unseen)], ignore_conflicts=True, batch_size=1000)
    held = Use.objects.filter(key__in={result.use.key for result in results}).order_by("key", "version_id")
    rows = {(use.key, use.version_id): use for use in held.select_for_update(no_key=True)}

    outcomes: dict[UUID, list[tuple[Use, bool | None]]] = defaultdict(list)
    incidents: dict[UUID, set[UUID]] = defaultdict(set)
    for result in results:
        use = rows[result.use.key, result.use.version_id]
        # A run that retention has deleted can be sent again.
        use.run_id = result.use.run_id
        if not use.served_as:
            for name in _FROM_EXPOSURE:
                setattr(use, name, getattr(result.use, name))
        if result.success is not None:
            use.success = result.success
        if use.canary_id:
            outcomes[skill_of[use.canary_id]].append((use, result.success))
        if result.safety_incident and not use.safety_incident:
            use.safety_incident = True
            incidents[skill_of[use.version_id]].add(use.version_id)
    columns = ["run", "success", "safety_incident", *_FROM_EXPOSURE]
    Use.objects.bulk_create(
        rows.values(), update_conflicts=True, unique_fields=["id"], update_fields=columns, batch_size=1000
    )

    if not (touched := {*outcomes, *incidents}):
        return
    lock_skills(touched)
    for skill in Skill.objects.filter(id__in=touched).select_related("project", "suite").order_by("id"):
        for version in skill.versions.filter(id__in=incidents[skill.id]):
            _raise_incident(version)
        canaries.observe(skill, outcomes[skill.id])


@dataclass(frozen=True)
class Health:
    """How a version's uses went in the last week."""

    uses: int
    outcomes: int
    successes: int
    incidents: int

    @property
    def success_rate(self) -> float | None:
        return self.successes / self.outcomes if self.outcomes else None


def health_of(version: Version) -> Health:
    counts = version.uses.filter(at__gte=timezone.now() - RECENT).aggregate(
        uses=Count("id"),
        outcomes=Count("success"),
        successes=Count("id", filter=Q(success=True)),
        incidents=Count("id", filter=Q(safety_incident=True)),
    )
    return Health(**counts)


def runs_of_quarantined_versions() -> Q:
    """A filter for the runs that used a quarantined version. They are kept for study, past retention."""
    return Q(id__in=Use.objects.filter(version__state=State.QUARANTINED, run__isnull=False).values("run"))


def _skills_of(uses: Sequence[Use]) -> dict[UUID, UUID]:
    """By version and by canary. A sound exposure can name what is missing, after a restore from before it."""
    versions, canaries = {use.version_id for use in uses}, {use.canary_id for use in uses if use.canary_id}
    skill_of = dict(Version.objects.filter(id__in=versions).values_list("id", "skill_id"))
    skill_of.update(Canary.objects.filter(id__in=canaries).values_list("id", "version__skill_id"))
    if len(skill_of) < len(versions) + len(canaries):
        raise Invalid("An exposure names a version or a canary that is not on record. Leave it out.", code="exposure")
    return skill_of


def _raise_incident(version: Version) -> None:
    if version.state in (State.CANARY, State.APPROVED):
        canaries.condemn(version, "A safety incident was reported on its canary.")
    elif version.state != State.QUARANTINED:
        alerts = Entry.objects.filter(object_id=version.id, action="version.incident")
        if not alerts.filter(at__gte=timezone.now() - ALERT_PAUSE).exists():
            chain.record(Actor.system(version.skill.project), "version.incident", version)
            notices.of_incident(version)
