"""Published skills, as standard clients install them from a `.well-known/agent-skills` index."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from memoryhub.accounts import tokens
from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Token, User
from memoryhub.bundles.archives import write_zip
from memoryhub.bundles.bundle import SKILL_MD, Bundle, is_served
from memoryhub.bundles.manifest import FIELD_LENGTHS
from memoryhub.harness.folders import with_name
from memoryhub.harness.kinds import ON_DEMAND
from memoryhub.lib.errors import Invalid, NotFound
from skills.models import File, Skill, State, Version, bundle_of, named

SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"


@dataclass(frozen=True)
class Link:
    """A new install link, while its secret is still known."""

    token: Token
    url: str

    @property
    def command(self) -> str:
        # The tool's telemetry would send the address, and so the secret, to its makers.
        return f"DISABLE_TELEMETRY=1 npx skills add {self.url}"


@transaction.atomic
def issue_link(
    owner: User, *, skills: Collection[str], site: str, name: str, actor: Actor, days: int | None = None
) -> Link:
    """Make a link that opens the skills of these names, and no others."""
    chosen = linkable(actor).filter(Q(name__in=skills) | Q(former_names__overlap=list(skills)))
    if unknown := set(skills) - {each for skill in chosen for each in skill.names}:
        raise Invalid(f"This project has no skill, subagent or knowledge named “{min(unknown)}”.")
    if not chosen:
        raise Invalid("Choose the skills that the link opens.")
    token, secret = tokens.issue_link(owner, name=name, actor=actor, days=days, opens=sorted(set(skills)))
    token.skills.set(chosen)
    return Link(token, f"{site.rstrip('/')}/install/{secret}")


def linkable(actor: Actor) -> QuerySet[Skill]:
    """The skills that a link can open, once they are published."""
    actor.require(Right.OWN_TOKENS)
    return actor.project.skills.filter(kind__in=ON_DEMAND, is_retired=False)


def index(link: Token) -> dict[str, Any]:
    """The discovery index of the published skills that a link opens. Never cached, so a rollback shows at once."""
    skills = [
        {
            "name": name,
            "description": _shortened(description),
            "type": "archive",
            "url": f"{name}.zip",
            "digest": _digest(name, version_id),
        }
        for name, version_id, description in _installable(link).values_list("skill__name", "id", "description")
    ]
    return {"$schema": SCHEMA, "skills": skills}


def archive(name: str, link: Token) -> bytes:
    """A zip of a skill's published version, if the install link opens that skill."""
    version_id = _installable(link).filter(named(name, "skill__")).values_list("id", flat=True).first()
    if version_id is None:
        raise NotFound(f"No version of “{name}” can be installed.")
    return _pack(name, version_id)


def _installable(link: Token) -> QuerySet[Version]:
    return Version.objects.filter(skill__links=link, state=State.PUBLISHED).order_by("skill__name")


@lru_cache(maxsize=20_000)
def _digest(name: str, version_id: UUID) -> str:
    """A version's files never change, so neither does this."""
    return f"sha256:{hashlib.sha256(_pack(name, version_id)).hexdigest()}"


def _pack(name: str, version_id: UUID) -> bytes:
    if not (files := File.objects.filter(version_id=version_id)):
        raise NotFound(f"“{name}” was purged a moment ago. Ask again.")
    bundle = bundle_of(files)
    served = {path: content for path, content in bundle.files.items() if is_served(path)}
    return write_zip(None, Bundle(served | {SKILL_MD: with_name(bundle.skill_md, name)}, bundle.executable))


def _shortened(description: str) -> str:
    """Clients drop an entry with a longer one, and count as JavaScript does."""
    return description.encode("utf-16-le")[: 2 * FIELD_LENGTHS["description"]].decode("utf-16-le", errors="ignore")
