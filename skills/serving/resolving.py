"""Choose the versions that an agent receives."""

import hashlib
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q
from django.utils import timezone
from msgspec import Struct
from msgspec.structs import replace

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Watched
from memoryhub.accounts.reuse import reused
from memoryhub.accounts.subjects import subject_hash
from memoryhub.harness.architecture import Architecture
from memoryhub.harness.kinds import Kind, Trigger
from memoryhub.harness.reading import Node
from memoryhub.lib.errors import Forbidden, NotFound
from skills.models import SERVABLE, Canary, ServedAs, State, Version, named
from skills.serving import exposures
from skills.serving.exposures import Exposure
from skills.serving.harness import kinds_kept_from


class Served(Struct, frozen=True):
    """A version as an agent receives it. A struct, since a harness has many, and dataclasses are slow to make."""

    name: str
    version: int
    digest: str
    kind: str
    trigger: str
    paths: list[str]
    description: str
    instructions: str
    config: dict[str, Any]
    variables: dict[str, str | None]
    exposure: str


class Offer(NamedTuple):
    """The columns of a version that serving needs."""

    id: UUID
    state: str
    name: str
    kind: str
    number: int
    digest: str
    trigger: str
    paths: list[str]
    description: str
    instructions: str
    config: dict[str, Any]
    variables: dict[str, str | None]
    is_removal: bool
    staged_in: list[str]
    # These are None for a version that never had a canary.
    canary_id: UUID
    salt: str
    percent: int
    expires_at: datetime


class _Choice(NamedTuple):
    offer: Offer
    arm: ServedAs
    # The canary in which its outcome counts.
    canary: Offer | None = None


_STAGED = "staged"
_RELATED = {"name": "skill", "kind": "skill", "salt": "canary", "percent": "canary", "expires_at": "canary"}
_COLUMNS = [f"{_RELATED[name]}__{name}" if name in _RELATED else name for name in Offer._fields]
# What any token could be served. `_choose` decides what this one is.
_ON_OFFER = Q(state__in=(State.PUBLISHED, State.CANARY)) | ~Q(staged_in=[])


def resolve(name: str, *, actor: Actor, subject: str = "", number: int | None = None) -> Served:
    """The skill's version for a subject, or a numbered one that has been live."""
    if number is None:
        chosen = _choose(_offers_of_skill(actor.project_id, name), actor, subject)
    else:
        pinned = _offers(actor.project_id, named(name, "skill__"), number=number, state__in=SERVABLE, is_removal=False)
        chosen = (_Choice(offer, ServedAs.PINNED) for offer in _readable(pinned, actor))
    if served := _serve(chosen, actor, subject):
        return served[0]
    raise NotFound(f"No version{'' if number is None else f' {number}'} of “{name}” is being served.")


def resolve_all(*, actor: Actor, subject: str = "", kinds: Collection[str] = (), brief: bool = False) -> list[Served]:
    """The version of every skill that a subject is served, by name. One query, so it is the harness of one moment.

    With `brief`, only always-on components have their instructions.
    """
    project_id = actor.project_id
    offers = _offers(project_id, _ON_OFFER, skill__kind__in=kinds) if kinds else _offers_of_project(project_id)
    return [
        replace(served, instructions="") if brief and served.trigger != Trigger.ALWAYS else served
        for served in _serve(_choose(offers, actor, subject), actor, subject)
    ]


def _choose(offers: Iterable[Offer], actor: Actor, subject: str) -> Iterator[_Choice]:
    """Choose each skill's live version among `offers`, or its canary if the subject falls in that.

    Another environment than production serves its own version, or else the live one. It takes no part in canaries.
    """
    by_name: dict[str, dict[str, Offer]] = {}
    for offer in _readable(offers, actor):
        by_name.setdefault(offer.name, {})[_STAGED if actor.environment in offer.staged_in else offer.state] = offer
    now = timezone.now()  # Once, or a release's canary could expire between two of its versions.
    for its in by_name.values():
        live, canary = its.get(State.PUBLISHED), its.get(State.CANARY)
        if actor.environment:
            chosen, arm, canary = its.get(_STAGED, live), ServedAs.LIVE, None
        elif not (subject and canary and canary.canary_id and canary.expires_at > now):
            chosen, arm, canary = live, ServedAs.LIVE, None
        elif is_in_canary(subject, canary):
            chosen, arm = canary, ServedAs.CANARY
        else:
            chosen, arm = live, ServedAs.CONTROL
        if chosen and not chosen.is_removal:
            # What a release adds or removes is used on one arm only, and counting its outcomes would tilt the test.
            is_compared = live and canary and not canary.is_removal
            yield _Choice(chosen, arm, canary if is_compared else None)


def is_in_canary(subject: str, canary: Canary | Offer) -> bool:
    """Whether the subject falls in the canary's share. Their place never moves, so raising the share only adds."""
    return int.from_bytes(hashlib.sha256(f"{canary.salt}:{subject}".encode()).digest()) % 100 < canary.percent


@reused(until_changed=Watched.SKILLS)
def _offers_of_skill(project_id: UUID, name: str) -> list[Offer]:
    return _offers(project_id, named(name, "skill__") & _ON_OFFER)


@reused(until_changed=Watched.SKILLS)
def _offers_of_project(project_id: UUID) -> list[Offer]:
    return _offers(project_id, _ON_OFFER)


def _offers(project_id: UUID, which: Q, **conditions: Any) -> list[Offer]:
    versions = Version.objects.filter(which, skill__project=project_id, skill__is_retired=False, **conditions)
    return [Offer._make(row) for row in versions.order_by("skill__name").values_list(*_COLUMNS)]


def _readable(offers: Iterable[Offer], actor: Actor) -> list[Offer]:
    actor.require(Right.READ)
    kept = kinds_kept_from(actor)
    readable = [offer for offer in offers if offer.kind not in kept]
    awaits_votes = any(each.state == State.CANDIDATE and actor.environment in each.staged_in for each in readable)
    if awaits_votes and actor.role_allows(Right.REVIEW) and not actor.project.solo_mode:
        raise Forbidden(
            f"A reviewer who ran a candidate would know its outputs. In {actor.environment}, use an agent's token."
        )
    return readable


def _serve(chosen: Iterable[_Choice], actor: Actor, subject: str) -> list[Served]:
    issue, hashed, now = exposures.issuer(actor.project_id), subject_hash(actor.project_id, subject), time.time()
    return [
        Served(
            name=offer.name,
            kind=offer.kind,
            trigger=offer.trigger,
            paths=offer.paths,
            description=offer.description,
            instructions=offer.instructions,
            config=offer.config,
            variables=offer.variables,
            version=offer.number,
            digest=offer.digest,
            exposure=issue(
                Exposure(
                    version=offer.id,
                    arm=arm,
                    at=now,
                    subject=hashed,
                    rollout=canary.canary_id if canary else None,
                    share=canary.percent / 100 if canary else None,
                    environment=actor.environment,
                )
            ),
        )
        for offer, arm, canary in chosen
    ]


@dataclass(frozen=True)
class Governing:
    """The memory architecture that is in effect. With none live, nothing is kept or recalled."""

    served: Served | None
    # Live too, but without effect. Only data from release 0.1.0, which let a second be published, has any.
    others: list[Served]

    @property
    def architecture(self) -> Architecture:
        return Architecture.read(Node(self.served.config)) if self.served else Architecture()


def governing(actor: Actor, subject: str = "") -> Governing:
    """The memory architecture for a subject: the first live one by name, or its canary. Read anew for each request."""
    live = resolve_all(actor=actor, subject=subject, kinds=[Kind.MEMORY_ARCHITECTURE])
    return Governing(next(iter(live), None), live[1:])
