"""What agents receive."""

import hashlib
import time
from dataclasses import dataclass

from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.subjects import subject_hash
from memoryhub.errors import NotFound
from skills import exposures
from skills.exposures import Exposure
from skills.models import SERVABLE, Rollout, ServedAs, State, Version


@dataclass(frozen=True)
class Served:
    name: str
    version: int
    digest: str
    description: str
    instructions: str
    exposure: str


def resolve(name: str, *, actor: Actor, subject: str = "", number: int | None = None) -> Served:
    """The version for a subject, or a numbered one that has been live. One query; no cache outlives a rollback."""
    actor.require(Right.READ)
    versions = Version.objects.filter(skill__project=actor.project, skill__name=name).select_related("rollout")
    if number is None:
        found = {version.state: version for version in versions.filter(state__in=(State.PUBLISHED, State.CANARY))}
        version, canary = found.get(State.PUBLISHED), found.get(State.CANARY)
    else:
        version, canary = versions.filter(number=number, state__in=SERVABLE).first(), None
    if version is None:
        raise NotFound(f"No version{'' if number is None else f' {number}'} of “{name}” is being served.")

    arm, rollout = ServedAs.LIVE if number is None else ServedAs.PINNED, None
    if subject and canary and canary.rollout and canary.rollout.expires_at > timezone.now():
        rollout = canary.rollout
        version, arm = (canary, ServedAs.CANARY) if is_in_canary(subject, rollout) else (version, ServedAs.CONTROL)
    exposure = Exposure(
        version=str(version.id),
        arm=arm,
        at=time.time(),
        subject=subject_hash(actor.project_id, subject),
        rollout=str(rollout.id) if rollout else None,
        share=rollout.percent / 100 if rollout else None,
    )
    sealed = exposures.issue(exposure, actor.project_id)
    return Served(name, version.number, version.digest, version.description, version.instructions, sealed)


def is_in_canary(subject: str, rollout: Rollout) -> bool:
    """A subject's place never moves, so raising the share only adds subjects."""
    return int.from_bytes(hashlib.sha256(f"{rollout.salt}:{subject}".encode()).digest()) % 100 < rollout.percent
