"""The harness that agents were served at a past moment or in a run, and going back to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.audit.models import Entry
from memoryhub.lib.errors import Conflict, Invalid
from memoryhub.runs.models import Run
from skills.models import ServedAs, Skill, State, Version
from skills.releases import canaries, publishing
from skills.versions.lifecycle import Action, in_effect, lock_skills, move


@dataclass(frozen=True)
class WasLive:
    version: Version
    # None for one that a run was given in the live one's place, as by a canary.
    since: datetime | None = None
    published_by: str = ""
    # The run named it. The rest is what was live when it began.
    is_reported: bool = False


def live_at(moment: datetime, *, actor: Actor) -> list[WasLive]:
    """The version of each skill that production served at that moment, canaries aside."""
    actor.require(Right.INSPECT)
    entries = _entries_of(State.PUBLISHED, moment, actor)
    versions = Version.objects.filter(id__in=entries).select_related("skill").defer("instructions")
    return [
        WasLive(version, entries[version.id].at, entries[version.id].actor_name)
        for version in versions.order_by("skill__name")
    ]


def _entries_of(state: State, moment: datetime, actor: Actor) -> dict[UUID, Entry]:
    """By the id of each version that was in this state at that moment, the entry that put it there."""
    steps = Entry.objects.filter(project_id=actor.project_id, at__lte=moment, action__startswith="version.")
    last_steps = steps.exclude(to_state="").order_by("object_id", "-sequence").distinct("object_id")
    entries = Entry.objects.filter(sequence__in=last_steps.values("sequence"), to_state=state)
    return {entry.object_id: entry for entry in entries}


def served_at(point: datetime | Run, *, actor: Actor) -> list[WasLive]:
    """The harness of a moment, or that of a run: the versions that it names, and else what was live when it began."""
    if isinstance(point, datetime):
        return live_at(point, actor=actor)
    harness = {each.version.skill_id: each for each in live_at(point.started_at, actor=actor)}
    own = Version.objects.filter(skill__project=actor.project).select_related("skill")
    named = list(own.filter(id__in=[*point.uses.values_list("version", flat=True), *point.tried_versions]))
    live = {each.version: each for each in harness.values()}
    # Whoever was served part of a release was served all of it, unless they asked for that by number.
    served = point.uses.filter(served_as__in=(ServedAs.LIVE, ServedAs.CONTROL, ServedAs.CANARY))
    whole = {*served.values_list("version", flat=True), *point.tried_versions}
    unpublished = (version for version in named if version.id in whole and version not in live)
    harness |= {each.skill_id: WasLive(each) for version in unpublished for each in version.together}
    for version in named:
        was = live.get(version, WasLive(version))
        harness[version.skill_id] = WasLive(version, was.since, was.published_by, is_reported=True)
    return sorted(
        (each for each in harness.values() if not each.version.is_removal), key=lambda each: each.version.skill.name
    )


@dataclass(frozen=True)
class Difference:
    skill: Skill
    # None where the skill was not served.
    old: Version | None
    new: Version | None


def differences(old: Sequence[WasLive], new: Sequence[WasLive]) -> list[Difference]:
    """The skills in which two harnesses differ, by name."""
    before, after = ({each.version.skill: each.version for each in side} for side in (old, new))
    skills = sorted({*before, *after}, key=lambda skill: skill.name)
    return [
        Difference(each, before.get(each), after.get(each)) for each in skills if before.get(each) != after.get(each)
    ]


def way_back(moment: datetime, *, actor: Actor) -> list[Difference]:
    """What rolling the harness back to a moment would change. Refused if it would serve a quarantined version."""
    actor.require(Right.REVIEW)
    if not (then := live_at(moment, actor=actor)):
        raise Conflict("Nothing was live at that moment. To serve a skill nowhere, retire it.")
    if not (changes := differences(live_at(timezone.now(), actor=actor), then)):
        raise Conflict("Agents are served that harness now, so there is nothing to roll back.")
    if bad := next((each.new for each in changes if each.new and each.new.state == State.QUARANTINED), None):
        raise Conflict(f"{bad} was live then, and has been quarantined since. Choose another moment, or reinstate it.")
    return changes


@transaction.atomic
@chain.one_moment()
def roll_back_to(moment: datetime, *, actor: Actor, reason: str) -> list[Difference]:
    """Serve the harness of a past moment again, all or nothing. What it replaces is quarantined, and canaries stop."""
    actor.require(Right.REVIEW)
    if not reason.strip():
        raise Invalid("Give a reason. It is kept with the record that the harness was rolled back.")
    lock_skills(actor.project.skills.values_list("id", flat=True))
    changes = way_back(moment, actor=actor)
    for skill in actor.project.skills.filter(versions__state=State.CANARY):
        if canary := canaries.canary_of(skill):
            move(canary, Action.STOP, actor=actor, reason="The harness was rolled back.")
    wanted = _targets_at(moment, actor)
    # Retired skills last, since what has taken their room must go first.
    for change in sorted(changes, key=lambda each: each.skill.is_retired):
        skill = change.skill
        if skill.is_retired:
            skill = publishing.bring_back(skill, actor=actor, reason=reason)
        # An earlier skill's release may have taken this one back too.
        current, number = in_effect(skill), wanted[skill.id]
        if current and current.number != number:
            publishing.take_down(current, Action.QUARANTINE, actor=actor, reason=reason, to=wanted)
        elif number and not current:
            publishing.serve_again(skill.versions.get(number=number), actor=actor, reason=reason)
    # Or a later quarantine, or a restore, would fall back to a skill that was not there yet.
    absent = [skill for skill, number in wanted.items() if number is None]
    since = Version.objects.filter(skill__in=absent, state=State.DEPRECATED, first_published_at__gt=moment)
    while version := since.exclude(skill__is_retired=True).first():
        publishing.take_down(version, Action.QUARANTINE, actor=actor, reason=reason, to=wanted)
    if left := differences(live_at(timezone.now(), actor=actor), live_at(moment, actor=actor)):
        raise Conflict(
            f"{left[0].skill} would be left with half of a release. Nothing was changed. Choose another moment."
        )
    details = {"to": moment.isoformat(), "skills": [each.skill.name for each in changes]}
    chain.record(actor, "harness.rollback", actor.project, reason=reason.strip(), details=details)
    return changes


def _targets_at(moment: datetime, actor: Actor) -> publishing.Targets:
    """For every skill, the number of the version or removal that was in effect then, if there was one."""
    removals = Version.objects.filter(id__in=_entries_of(State.REMOVED, moment, actor)).exclude(state=State.QUARANTINED)
    then = [*removals, *(each.version for each in live_at(moment, actor=actor))]
    numbers = {each.skill_id: each.number for each in then}
    return {skill: numbers.get(skill) for skill in actor.project.skills.values_list("id", flat=True)}
