"""What agents receive."""

import json
import time
from dataclasses import dataclass

from django.utils.crypto import salted_hmac

from memoryhub.accounts.access import Actor, Right
from memoryhub.errors import NotFound
from memoryhub.sealing import seal
from skills.models import SERVABLE, State, Version


@dataclass(frozen=True)
class Served:
    name: str
    version: int
    digest: str
    description: str
    instructions: str
    exposure: str


def resolve(name: str, *, actor: Actor, subject: str = "", number: int | None = None) -> Served:
    """The live version, or a numbered one that has been live. One query, and no cache to outlive a rollback."""
    actor.require(Right.READ)
    versions = Version.objects.filter(skill__project=actor.project, skill__name=name)
    wanted = (
        versions.filter(state=State.PUBLISHED) if number is None else versions.filter(number=number, state__in=SERVABLE)
    )
    version = wanted.only("number", "digest", "description", "instructions").first()
    if version is None:
        what = "No version" if number is None else f"No version {number}"
        raise NotFound(f"{what} of “{name}” is being served.")
    exposure = _exposure(version, actor, subject, is_pinned=number is not None)
    return Served(name, version.number, version.digest, version.description, version.instructions, exposure)


def _exposure(version: Version, actor: Actor, subject: str, *, is_pinned: bool) -> str:
    """Which version a subject was given, and when, in a form that the agent can neither read nor forge."""
    subject_hash = salted_hmac(f"subject of {actor.project_id}", subject, algorithm="sha256").hexdigest()
    facts = {
        "version": version.id.hex,
        "arm": "pinned" if is_pinned else "live",
        "at": int(time.time()),
        "subject": subject_hash if subject else None,
    }
    return seal(json.dumps(facts), purpose=f"exposure of {actor.project_id}")
