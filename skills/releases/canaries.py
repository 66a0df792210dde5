"""Serve an approved version to a share of subjects, and stop when it harms them."""

import secrets
from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Exists, OuterRef
from django.utils import timezone

from memoryhub.accounts.access import Actor
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.runs.rules import rules_of
from skills.canary_monitor import Tally
from skills.gating.staleness import why_stale
from skills.models import Canary, Observation, ServedAs, Skill, State, Use, Verdict, Version, policy_of
from skills.serving import harness
from skills.versions.lifecycle import Action, check, lock_skill, locked, move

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
        canary = version.canary if version.state == State.CANARY and version.canary else _new_canary(version)
        canary.percent = percent
        if days:
            canary.expires_at = timezone.now() + timedelta(days=days)
        canary.save()
        move(version, Action.CANARY, actor=actor, reason=reason, details={"percent": percent}, canary=canary)
    return version


def stop(version: Version, *, actor: Actor, reason: str = "") -> Version:
    """End a version's canary, which leaves the version approved."""
    with locked(version) as version:
        move(version, Action.STOP, actor=actor, reason=reason)
    return version


def compared_in(version: Version) -> Version | None:
    """The first version of its release that replaces a live one. A canary needs one, to have outcomes on both arms."""
    return next((each for each in version.together if each.skill.live and not each.is_removal), None)


def canary_of(skill: Skill) -> Version | None:
    return skill.versions.filter(state=State.CANARY).select_related("canary").first()


@transaction.atomic
def stop_if_due(skill_id: UUID) -> None:
    """Stop a skill's canary if it has expired or gone stale."""
    skill = lock_skill(skill_id)
    if (version := canary_of(skill)) and version.canary:
        expired = "Its time ran out." if version.canary.expires_at <= timezone.now() else ""
        if why := why_stale(version) or expired:
            move(version, Action.STOP, actor=Actor.system(skill.project), reason=why)


def stop_all_due() -> None:
    """Stop every canary that has expired or gone stale, in all projects."""
    for skill_id in Version.objects.filter(state=State.CANARY).values_list("skill_id", flat=True):
        stop_if_due(skill_id)


def observe(skill: Skill, outcomes: Iterable[tuple[Use, bool | None]]) -> None:
    """Count each subject's first outcome (None: not yet) in the skill's canary; quarantine on harm. Hold the lock."""
    if (version := canary_of(skill)) is None or (canary := version.canary) is None:
        return
    relevant = [(use, success) for use, success in outcomes if use.canary_id == canary.id]
    subjects = [use.subject_hash for use, _ in relevant]
    seen = set(canary.observations.filter(subject_hash__in=subjects).values_list("subject_hash", flat=True))
    if seen.issuperset(subjects):
        return
    fresh, batch = [], []
    for use, success in relevant:
        if use.subject_hash in seen or use.share is None or success is None:
            continue
        seen.add(use.subject_hash)
        on_canary, share, failed = use.served_as == ServedAs.CANARY, use.share, not success
        fresh.append(
            Observation(canary=canary, subject_hash=use.subject_hash, on_canary=on_canary, share=share, failed=failed)
        )
        batch.append(Tally.of_one(share=share, on_canary=on_canary, failed=failed))
    Observation.objects.bulk_create(fresh)
    canary.monitor = monitor = canary.monitor.after(batch, _waiting_to_fail(canary, skill))
    canary.verdict = (
        Verdict.HARMFUL if monitor.shows_harm else Verdict.SAFE if monitor.shows_safety else Verdict.COLLECTING
    )
    canary.save(update_fields=["tallies", "verdict"])
    if canary.verdict == Verdict.HARMFUL:
        count = canary.observations.count()
        condemn(version, f"Its canary failed more often than {canary.control_label}, over {count:,} subjects.")


def condemn(version: Version, reason: str) -> None:
    """Quarantine a version whose canary did harm, with MemoryHub as the actor. Hold the skill's lock."""
    Canary.objects.filter(version__in=version.together, ended_at=None).update(verdict=Verdict.HARMFUL)
    move(version, Action.CONDEMN, actor=Actor.system(version.skill.project), reason=reason)


def _waiting_to_fail(canary: Canary, skill: Skill) -> list[Tally]:
    """The canary's subjects whose first outcome will be the project's default of failure, unless another comes."""
    if rules_of(skill.project).default_outcome != "failure":
        return []
    runs = Use.objects.filter(canary=canary, served_as=ServedAs.CANARY, success=None, run__isnull=False)
    counted = canary.observations.filter(subject_hash=OuterRef("subject_hash"))
    waiting = runs.filter(~Exists(counted), share__isnull=False)
    by_share = waiting.values_list("share").annotate(Count("subject_hash", distinct=True))
    return [Tally(share, canary_failures=count) for share, count in by_share]


def _new_canary(version: Version) -> Canary:
    skill, together = version.skill, version.together
    if (compared := compared_in(version)) is None:
        lacking = f"{version.release} replaces none" if version.release else f"{skill} has none"
        raise Conflict(f"A canary is compared with the live version, and {lacking}. Publish it instead.")
    if other := next(filter(None, (canary_of(each.skill) for each in together)), None):
        raise Conflict(f"{other if version.release else other.whole.label} is in canary. Stop or publish it first.")
    return Canary(
        version=compared,
        control=compared.skill.live,
        salt=secrets.token_hex(16),
        margin=policy_of(skill.project).margin,
        expires_at=timezone.now() + timedelta(days=DEFAULT_DAYS),
    )
