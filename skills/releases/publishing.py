"""Change which version agents receive. None of this needs a broker, a worker or a model."""

from collections.abc import Collection, Mapping
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.lib.errors import Conflict, Invalid
from skills.models import IN_EFFECT, Release, Skill, State, Verdict, Version, policy_of
from skills.releases import canaries, environments
from skills.serving import harness
from skills.versions.browsing import find_version
from skills.versions.lifecycle import Action, check, in_effect, lock_skill, locked, move

# By a skill's id, the number of the version to serve, or None for none.
Targets = Mapping[UUID, int | None]


def publish(version: Version, *, actor: Actor, reason: str = "", waive: Collection[str] = ()) -> Version:
    """Make an approved version the one that agents receive."""
    with locked(version) as version:
        check(version, Action.PUBLISH, actor)
        harness.require_room(version)
        details = {"waived": ["canary"]} if _waives_canary(version, waive, reason) else {}
        return make_live(version, Action.PUBLISH, actor=actor, reason=reason, details=details)


def make_live(version: Version, action: Action, *, actor: Actor, reason: str, **more: Any) -> Version:
    """Put a version and the rest of its release in the live ones' places. Hold the skill's lock."""
    move(version, action, actor=actor, reason=reason, **more)
    for each in version.together:
        canaries.stop_if_due(each.skill_id)
    return _as_it_stands(version)


def quarantine(version: Version, *, actor: Actor, reason: str) -> Version:
    """Stop serving this version. If it was live, the one before it is served, or nothing."""
    with locked(version) as version:
        take_down(version, Action.QUARANTINE, actor=actor, reason=reason)
    return _as_it_stands(version)


@transaction.atomic
def roll_back(
    skill: Skill, *, actor: Actor, reason: str, to: int | None = None, expected_live: int | None = None
) -> Version:
    """Quarantine the live version and serve an earlier one, which is returned.

    With `expected_live`, two people who react to one incident do not roll back twice.
    """
    actor.require(Right.REVIEW)
    skill = lock_skill(skill.id)
    if (live := in_effect(skill)) is None:
        raise Conflict(f"No version of {skill} is live, so there is nothing to roll back.")
    if expected_live not in (None, live.number):
        raise Conflict(f"{live.label} is live now, not v{expected_live}. Nothing was changed.")
    earlier = fallbacks(skill).first() if to is None else find_version(skill, to)
    if earlier is None:
        raise Conflict(f"{skill} has no earlier version to go back to. To serve nothing, quarantine {live.label}.")
    check(earlier, Action.RESTORE, actor)
    if earlier not in fallbacks(skill):
        raise Conflict(f"{earlier.label} is part of {earlier.release}, one of whose skills is retired.")
    take_down(
        live,
        Action.QUARANTINE,
        actor=actor,
        reason=reason,
        to={skill.id: earlier.number},
        details={"rolled_back_to": earlier.label},
    )
    return _as_it_stands(earlier)


def roll_back_release(release: Release, *, actor: Actor, reason: str) -> None:
    """Quarantine a release's versions. Each skill that still had one live serves what it did before."""
    actor.require(Right.REVIEW)
    with locked(release.lead) as version:
        if not any(each.state in IN_EFFECT for each in version.together):
            raise Conflict(f"{release} is not live, so there is nothing to roll back.")
        take_down(version, Action.QUARANTINE, actor=actor, reason=reason)


def serve_again(version: Version, *, actor: Actor, reason: str) -> None:
    """Make a deprecated version live and quarantine none, as when a rollback is replayed on a backup without it."""
    with locked(version) as version, chain.one_moment():
        _restore(version.skill, {version.skill_id: version.number}, actor=actor, reason=reason)
        canaries.stop_if_due(version.skill_id)


@transaction.atomic
def retire(skill: Skill, *, actor: Actor, reason: str) -> Skill:
    """Serve no version of the skill, and let none on its way, until it is brought back. Its canary stops."""
    actor.require(Right.REVIEW)
    skill = lock_skill(skill.id)
    if skill.is_retired:
        raise Conflict(f"{skill} is retired already.")
    if not reason.strip():
        raise Invalid(f"Give a reason. It is kept with the record that {skill} was retired.")
    if tied := next(iter(live_companions(skill)), None):
        raise Conflict(
            f"{tied} is live, and was tested with {skill} in {tied.release}. Roll that back, or make a release that "
            f"removes {skill}.",
            code="in_a_release",
        )
    if canary := canaries.canary_of(skill):
        move(canary, Action.STOP, actor=actor, reason=f"{skill} was retired.")
    if skill.live:
        move(skill.live, Action.RETIRE, actor=actor, reason=reason)
    environments.reset_everywhere(skill, actor=actor, reason=f"{skill} was retired.")
    skill.is_retired = True
    skill.save(update_fields=["is_retired"])
    chain.record(actor, "skill.retire", skill, reason=reason.strip())
    return lock_skill(skill.id)


@transaction.atomic
def bring_back(skill: Skill, *, actor: Actor, reason: str = "") -> Skill:
    """Serve a retired skill again as it was. If that version was quarantined meanwhile, the one before it is served."""
    actor.require(Right.REVIEW)
    skill = lock_skill(skill.id)
    if not skill.is_retired:
        raise Conflict(f"{skill} is not retired.")
    skill.is_retired = False
    skill.save(update_fields=["is_retired"])
    if not in_effect(skill) and (
        version := skill.versions.filter(state=State.RETIRED).first() or fallbacks(skill).first()
    ):
        harness.require_room(version)
        move(version, Action.UNRETIRE if version.state == State.RETIRED else Action.RESTORE, actor=actor, reason=reason)
    chain.record(actor, "skill.unretire", skill, reason=reason.strip())
    return lock_skill(skill.id)


@chain.one_moment()
def take_down(
    version: Version, action: Action, *, actor: Actor, reason: str, to: Targets | None = None, **more: Any
) -> None:
    """Quarantine or purge a version, with its release. Hold the skill's lock.

    Where one of them was live, the version that `to` names for its skill is served, or else the one before it.
    """
    together, to = version.together, to or {}
    were_live = [each for each in together if each.state in IN_EFFECT]
    # The notice is of the one that is moved, and must say that production changed.
    moved = version if version in were_live else next(iter(were_live), version)
    move(moved, action, actor=actor, reason=reason, **more)
    for each in were_live:
        # Passing over a release for one of these skills may have settled another.
        if not (in_effect(each.skill) or each.skill.is_retired):
            _restore(each.skill, to, actor=actor, reason=reason, details={"replaces": each.label})
    for each in together:
        canaries.stop_if_due(each.skill_id)


def _restore(skill: Skill, to: Targets, *, actor: Actor, reason: str, **more: Any) -> None:
    """Serve an earlier version, or none. A release that this passes over is quarantined, or half of it would stay."""
    if skill.id not in to:
        earlier = fallbacks(skill).first()
    else:
        earlier = find_version(skill, number) if (number := to[skill.id]) else None
    later = skill.versions.filter(state=State.DEPRECATED, release__isnull=False)
    if earlier:
        later = later.filter(state_since__gt=earlier.state_since)
        move(earlier, Action.RESTORE, actor=actor, reason=reason, **more)
    while passed := later.order_by("-state_since").first():
        take_down(passed, Action.CONDEMN if actor.is_system else Action.QUARANTINE, actor=actor, reason=reason, to=to)


def fallbacks(skill: Skill) -> QuerySet[Version]:
    """The versions that could be served again, with the one that was live last on top."""
    incomplete = Release.objects.filter(versions__skill__is_retired=True, versions__is_removal=False)
    return skill.versions.filter(state=State.DEPRECATED).exclude(release__in=incomplete).order_by("-state_since")


def live_companions(skill: Skill) -> QuerySet[Version]:
    """The live versions of other skills that were released together with a version of this one."""
    releases = skill.versions.filter(is_removal=False).values("release")
    return Version.objects.filter(release__in=releases, state=State.PUBLISHED).exclude(skill=skill)


def is_undecided_canary(version: Version) -> bool:
    """Whether the version is in a canary that has not been shown to be safe."""
    return version.state == State.CANARY and not (version.canary and version.canary.verdict == Verdict.SAFE)


def _waives_canary(version: Version, waive: Collection[str], reason: str) -> bool:
    if not is_undecided_canary(version):
        return False
    undecided = f"The canary of {version.whole.label} has not shown that it is safe."
    if policy_of(version.skill.project).strict:
        raise Conflict(f"{undecided} The policy is strict, so that cannot be waived.")
    if "canary" not in waive:
        raise Conflict(f"{undecided} Wait for it, or waive `canary`.", code="unknown_gates")
    if not reason.strip():
        raise Invalid("Give a reason for waiving.")
    return True


def _as_it_stands(version: Version) -> Version:
    # Its skill object still remembers the former live version.
    return Version.objects.get(id=version.id)
