"""The two ways to make a version live with no new review: on its old approval, and in an emergency."""

from django.db.models import Q

from memoryhub.accounts.access import Actor
from memoryhub.audit.models import Entry
from memoryhub.lib.errors import Conflict, Forbidden
from reviews.findings import open_findings
from reviews.ownership import check_not_barred, is_own
from reviews.pushing import strangers_among
from skills.evaluations import starting, stopping
from skills.gating.staleness import what_changed
from skills.models import State, Version, policy_of
from skills.releases import publishing
from skills.serving import harness
from skills.versions.lifecycle import Action, check, locked


def reinstate(version: Version, *, actor: Actor, reason: str) -> Version:
    """Undo a rollback: publish a version again on its old approval."""
    with locked(version) as version:
        check_reinstatement(version, actor)
        harness.require_room(version)
        return publishing.make_live(version, Action.REINSTATE, actor=actor, reason=reason)


def check_reinstatement(version: Version, actor: Actor) -> None:
    """Refuse unless a person took the version down, and what it was approved on still stands."""
    check_not_barred(version, actor)
    check(version, Action.REINSTATE, actor)
    for each in version.together:
        if each.is_purged:
            raise Conflict(f"{each if each.release else each.label} was purged, so there is nothing to serve.")
        if why := _why_it_was_stopped(each):
            raise Conflict(f"{why} Submit it again, to have it evaluated and reviewed anew.")
    if why := what_changed(version, version.gating_evaluation):
        raise Conflict(f"{why} Submit it again, to have it evaluated and reviewed anew.", code="stale")


def publish_in_emergency(version: Version, *, actor: Actor, reason: str) -> Version:
    """Publish a version on the gates that need no model. It is evaluated as soon as a model answers."""
    with locked(version) as version:
        check_emergency(version, actor)
        harness.require_room(version)
        if version.state == State.EVALUATING:
            stopping.abandon(version.gating_evaluation, version, actor=actor, reason="It was needed at once.")
        evaluation = starting.evaluate_for_emergency(version, actor=actor)
        alone = not _is_by_another_person(version, actor)
        return publishing.make_live(
            version,
            Action.EMERGENCY,
            actor=actor,
            reason=reason,
            details={"self_approved": True} if alone else {},
            evaluation=evaluation,
            is_emergency=True,
            is_unevaluated=True,
            self_approved=alone,
        )


def check_emergency(version: Version, actor: Actor) -> None:
    """Refuse unless the actor is an admin and the second person, the policy allows it, and nothing said no before."""
    check(version, Action.EMERGENCY, actor)
    if version.release:
        raise Conflict(
            f"{version} is part of {version.release}, and only a lone version can be published in an emergency. "
            "Have the release withdrawn, and this version submitted again.",
            code="in_a_release",
        )
    if not (_is_by_another_person(version, actor) or version.skill.project.solo_mode):
        raise Forbidden(
            f"An emergency publish takes two people: one who submitted {version.label}, and an admin who did not "
            "write it. If you work alone, turn on solo mode in Settings.",
            code="own_version",
        )
    if policy_of(version.skill.project).strict:
        raise Conflict("The policy is strict, so nothing is published without an evaluation.")
    if count := len(open_findings(version)):
        raise Conflict(f"First read and accept what the security scan newly found in {version.label}. {count} to go.")
    refused = Q(state__in=(State.REJECTED, State.QUARANTINED)) | Q(comments__requests_changes=True)
    for twin in version.skill.versions.filter(refused, digest=version.digest):
        if twin.state != State.QUARANTINED or _did_harm(twin):
            raise Conflict(f"The same content was {twin.state} as {twin.label}, so it must be evaluated.")


def _is_by_another_person(version: Version, actor: Actor) -> bool:
    has_a_writer = not version.submitted_by.is_machine or bool(version.authors and not strangers_among(version))
    return has_a_writer and not is_own(version, actor)


def _why_it_was_stopped(version: Version) -> str:
    if _did_harm(version):
        return f"{version.whole.label} was stopped in its canary, by a gate, or after a safety incident."
    return f"{version.label} was published in an emergency, so it has no approval." if version.is_emergency else ""


def _did_harm(quarantined: Version) -> bool:
    lost_safety = any(
        (gate["name"], gate["result"]) == ("safety", "fail")
        for gates in quarantined.evaluations.values_list("gates", flat=True)
        for gate in gates
    )
    # The log keeps an incident whose run has been deleted. It has none that came after the quarantine.
    logged = Entry.objects.filter(object_id=quarantined.id, action="version.incident")
    had_incident = logged.exists() or quarantined.uses.filter(safety_incident=True).exists()
    return not quarantined.first_published_at or lost_safety or had_incident
