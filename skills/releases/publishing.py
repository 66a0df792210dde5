"""Change which version agents receive. None of this needs a broker, a worker or a model."""

from collections.abc import Collection
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.lib.errors import Conflict, Invalid
from skills.models import Skill, State, Verdict, Version, policy_of
from skills.releases import canaries
from skills.serving import harness
from skills.versions.browsing import find_version
from skills.versions.lifecycle import Action, check, lock_skill, locked, move


def publish(version: Version, *, actor: Actor, reason: str = "", waive: Collection[str] = ()) -> Version:
    """Make an approved version the one that agents receive."""
    with locked(version) as version:
        check(version, Action.PUBLISH, actor)
        harness.require_room(version)
        details = {"waived": ["canary"]} if _waives_canary(version, waive, reason) else {}
        return make_live(version, Action.PUBLISH, actor=actor, reason=reason, details=details)


def make_live(version: Version, action: Action, *, actor: Actor, reason: str, **more: Any) -> Version:
    """Put a version in the live one's place, by a step that has been checked. Hold the skill's lock."""
    if former := version.skill.live:
        move(former, Action.DEPRECATE, actor=actor, reason=f"Replaced by {version.label}.")
    move(version, action, actor=actor, reason=reason, **more)
    canaries.stop_if_due(version.skill_id)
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
    if (live := skill.live) is None:
        raise Conflict(f"No version of {skill} is live, so there is nothing to roll back.")
    if expected_live not in (None, live.number):
        raise Conflict(f"{live.label} is live now, not v{expected_live}. Nothing was changed.")
    earlier = fallbacks(skill).first() if to is None else find_version(skill, to)
    if earlier is None:
        raise Conflict(f"{skill} has no earlier version to go back to. To serve nothing, quarantine {live.label}.")
    check(earlier, Action.RESTORE, actor)
    move(live, Action.QUARANTINE, actor=actor, reason=reason, details={"rolled_back_to": earlier.label})
    move(earlier, Action.RESTORE, actor=actor, reason=reason, details={"replaces": live.label})
    canaries.stop_if_due(skill.id)
    return _as_it_stands(earlier)


def serve_again(version: Version, *, actor: Actor, reason: str) -> None:
    """Make a deprecated version live, to replay a rollback when the quarantined version is not in the backup."""
    with locked(version) as version:
        check(version, Action.RESTORE, actor)
        make_live(version, Action.RESTORE, actor=actor, reason=reason)


@transaction.atomic
def retire(skill: Skill, *, actor: Actor, reason: str) -> Skill:
    """Serve no version of the skill, and let none on its way, until it is brought back. Its canary stops."""
    actor.require(Right.REVIEW)
    skill = lock_skill(skill.id)
    if skill.is_retired:
        raise Conflict(f"{skill} is retired already.")
    if not reason.strip():
        raise Invalid(f"Give a reason. It is kept with the record that {skill} was retired.")
    if canary := canaries.canary_of(skill):
        move(canary, Action.STOP, actor=actor, reason=f"{skill} was retired.")
    if skill.live:
        move(skill.live, Action.RETIRE, actor=actor, reason=reason)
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
    if version := skill.versions.filter(state=State.RETIRED).first() or fallbacks(skill).first():
        harness.require_room(version)
        move(version, Action.UNRETIRE if version.state == State.RETIRED else Action.RESTORE, actor=actor, reason=reason)
    chain.record(actor, "skill.unretire", skill, reason=reason.strip())
    return lock_skill(skill.id)


def take_down(version: Version, action: Action, *, actor: Actor, reason: str, **fields: Any) -> None:
    """Quarantine or purge a version and, if it was live, serve the one before it. Hold the skill's lock."""
    was_live = version.state == State.PUBLISHED
    move(version, action, actor=actor, reason=reason, **fields)
    if was_live and (earlier := fallbacks(version.skill).first()):
        move(earlier, Action.RESTORE, actor=actor, reason=reason, details={"replaces": version.label})
    canaries.stop_if_due(version.skill_id)


def fallbacks(skill: Skill) -> QuerySet[Version]:
    """The versions that could be served again, with the one that was live last on top."""
    return skill.versions.filter(state=State.DEPRECATED).order_by("-state_since")


def is_undecided_canary(version: Version) -> bool:
    """Whether the version is in a canary that has not been shown to be safe."""
    return version.state == State.CANARY and not (version.canary and version.canary.verdict == Verdict.SAFE)


def _waives_canary(version: Version, waive: Collection[str], reason: str) -> bool:
    if not is_undecided_canary(version):
        return False
    undecided = f"The canary of {version.label} has not shown that it is safe."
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
