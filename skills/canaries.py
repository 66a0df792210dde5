"""Serve an approved version to a share of subjects, and stop when it harms them."""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from memoryhub.accounts.access import Actor
from memoryhub.errors import Conflict, Invalid
from skills import harness
from skills.lifecycle import Action, check, lock_skill, locked, move
from skills.models import Observation, Rollout, ServedAs, Skill, State, Use, Verdict, Version
from skills.policy import policy_of
from skills.readings import read_canary
from skills.staleness import why_stale

MOST_PERCENT = 50
DEFAULT_DAYS, MOST_DAYS = 14, 90


def start(version: Version, *, actor: Actor, percent: int, reason: str = "", days: int | None = None) -> Version:
    """Start a canary, or change its share. `days` sets its expiry, counted from now."""
    with locked(version) as version:
        check(version, Action.CANARY, actor)
        if not 1 <= percent <= MOST_PERCENT:
            raise Invalid(f"A canary's share must be from 1 to {MOST_PERCENT}%.")
        if days is not None and not 1 <= days <= MOST_DAYS:
            raise Invalid(f"A canary can run from 1 to {MOST_DAYS} days.")
        if version.state != State.CANARY:
            harness.require_room(version)
        rollout = version.rollout if version.state == State.CANARY and version.rollout else _new_rollout(version)
        rollout.percent = percent
        if days:
            rollout.expires_at = timezone.now() + timedelta(days=days)
        rollout.save()
        move(version, Action.CANARY, actor=actor, reason=reason, details={"percent": percent}, rollout=rollout)
    return version


def stop(version: Version, *, actor: Actor, reason: str = "") -> Version:
    with locked(version) as version:
        move(version, Action.STOP, actor=actor, reason=reason)
    return version


def canary_of(skill: Skill) -> Version | None:
    return skill.versions.filter(state=State.CANARY).select_related("rollout").first()


@transaction.atomic
def stop_if_due(skill_id: UUID) -> None:
    """Stop a skill's canary if it has expired or gone stale."""
    skill = lock_skill(skill_id)
    if (version := canary_of(skill)) and version.rollout:
        expired = "Its time ran out." if version.rollout.expires_at <= timezone.now() else ""
        if why := why_stale(version) or expired:
            move(version, Action.STOP, actor=Actor.system(skill.project), reason=why)


def stop_all_due() -> None:
    for skill_id in Version.objects.filter(state=State.CANARY).values_list("skill_id", flat=True):
        stop_if_due(skill_id)


def observe(skill: Skill, outcomes: Iterable[tuple[Use, bool]]) -> None:
    """Count each subject's first outcome, and quarantine on harm. Hold the skill's lock."""
    if (version := canary_of(skill)) is None or (rollout := version.rollout) is None:
        return
    relevant = [(use, success) for use, success in outcomes if use.rollout_id == rollout.id]
    subjects = [use.subject_hash for use, _ in relevant]
    seen = set(rollout.observations.filter(subject_hash__in=subjects).values_list("subject_hash", flat=True))
    monitor, fresh = rollout.monitor, []
    for use, success in relevant:
        if use.subject_hash in seen or use.share is None:
            continue
        seen.add(use.subject_hash)
        on_canary = use.served_as == ServedAs.CANARY
        fresh.append(
            Observation(
                rollout=rollout, subject_hash=use.subject_hash, on_canary=on_canary, share=use.share, failed=not success
            )
        )
        monitor = monitor.after(on_canary=on_canary, share=use.share, failed=not success)
    if not fresh:
        return
    Observation.objects.bulk_create(fresh)
    rollout.harm_wealth, rollout.safety_wealth = list(monitor.harm), list(monitor.safety)
    # Only now: a batch may be sorted by arm or by outcome, and its first part then misleads.
    rollout.verdict = _verdict(rollout)
    rollout.save()
    if rollout.verdict == Verdict.HARMFUL:
        count = rollout.observations.count()
        condemn(version, f"Its canary failed more often than {rollout.control.label}, over {count:,} subjects.")


def condemn(canary: Version, reason: str) -> None:
    """Quarantine a canary with nobody present. Hold the skill's lock."""
    canary.rollouts.filter(ended_at=None).update(verdict=Verdict.HARMFUL)
    move(canary, Action.CONDEMN, actor=Actor.system(canary.skill.project), reason=reason)


def _verdict(rollout: Rollout) -> Verdict:
    monitor = rollout.monitor
    if monitor.shows_harm:
        return Verdict.HARMFUL
    # Failures can arrive later than successes, so safety is withdrawn once all of its evidence is lost again.
    looks_safe = monitor.shows_safety or (rollout.verdict == Verdict.SAFE and monitor.evidence_of_safety >= 1)
    # The control's outcomes alone raise that evidence, and a canary that crashes its agent reports none.
    return Verdict.SAFE if looks_safe and read_canary(rollout).both_arms_report else Verdict.COLLECTING


def _new_rollout(version: Version) -> Rollout:
    skill = version.skill
    if skill.live is None:
        raise Conflict(f"A canary is compared with the live version, and {skill} has none. Publish it instead.")
    if other := canary_of(skill):
        raise Conflict(f"{other.label} is in canary. Stop or publish it first.")
    return Rollout(
        version=version,
        control=skill.live,
        salt=secrets.token_hex(16),
        margin=policy_of(skill.project).margin,
        expires_at=timezone.now() + timedelta(days=DEFAULT_DAYS),
    )
