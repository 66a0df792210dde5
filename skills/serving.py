"""What agents receive."""

import hashlib
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from django.db.models import QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import subject_hash
from memoryhub.errors import NotFound
from memoryhub.harness.components import Component
from memoryhub.harness.kinds import Kind, Trigger
from skills import exposures
from skills.exposures import Exposure
from skills.harness import kinds_kept_from
from skills.models import SERVABLE, Rollout, ServedAs, State, Version


@dataclass(frozen=True, kw_only=True)
class Served(Component):
    digest: str
    exposure: str


def resolve(name: str, *, actor: Actor, subject: str = "", number: int | None = None) -> Served:
    """The version for a subject, or a numbered one that has been live. One query; no cache outlives a rollback."""
    versions = _versions(actor).filter(skill__name=name)
    if number is None:
        served = next(_current(versions, actor, subject), None)
    else:
        pinned = versions.filter(number=number, state__in=SERVABLE).first()
        served = _serve(pinned, ServedAs.PINNED, subject_hash(actor.project_id, subject)) if pinned else None
    if served is None:
        raise NotFound(f"No version{'' if number is None else f' {number}'} of “{name}” is being served.")
    return served


def resolve_all(*, actor: Actor, subject: str = "", kinds: Collection[str] = (), brief: bool = False) -> list[Served]:
    """What `resolve` would give for every skill, by name. One query, so it is the harness of one moment.

    With `brief`, only always-on components have their instructions.
    """
    versions = _versions(actor).filter(skill__kind__in=kinds or list(Kind))
    return [
        replace(served, instructions="") if brief and served.trigger != Trigger.ALWAYS else served
        for served in _current(versions, actor, subject)
    ]


def _versions(actor: Actor) -> QuerySet[Version]:
    actor.require(Right.READ)
    versions = Version.objects.filter(skill__project=actor.project).exclude(skill__kind__in=kinds_kept_from(actor))
    return versions.select_related("skill", "rollout")


def _current(versions: QuerySet[Version], actor: Actor, subject: str) -> Iterator[Served]:
    found = versions.filter(state__in=(State.PUBLISHED, State.CANARY)).order_by("skill__name")
    canaries = {version.skill_id: version for version in found if version.state == State.CANARY}
    hashed = subject_hash(actor.project_id, subject)
    for live in (version for version in found if version.state == State.PUBLISHED):
        canary = canaries.get(live.skill_id)
        if not (subject and canary and canary.rollout and canary.rollout.expires_at > timezone.now()):
            yield _serve(live, ServedAs.LIVE, hashed)
        elif is_in_canary(subject, canary.rollout):
            yield _serve(canary, ServedAs.CANARY, hashed, canary.rollout)
        else:
            yield _serve(live, ServedAs.CONTROL, hashed, canary.rollout)


def _serve(version: Version, arm: ServedAs, hashed_subject: str, rollout: Rollout | None = None) -> Served:
    exposure = Exposure(
        version=str(version.id),
        arm=arm,
        at=time.time(),
        subject=hashed_subject,
        rollout=str(rollout.id) if rollout else None,
        share=rollout.percent / 100 if rollout else None,
    )
    sealed = exposures.issue(exposure, version.skill.project_id)
    return Served(**vars(version.component()), digest=version.digest, exposure=sealed)


def is_in_canary(subject: str, rollout: Rollout) -> bool:
    """A subject's place never moves, so raising the share only adds subjects."""
    return int.from_bytes(hashlib.sha256(f"{rollout.salt}:{subject}".encode()).digest()) % 100 < rollout.percent
