"""Bring skills that are already in use under review, without running them."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.lib.errors import Conflict, Invalid, Refusal
from reviews import decisions, voting
from reviews.ownership import check_not_barred
from skills.evaluations.starting import evaluate_for_adoption
from skills.gating import gates
from skills.models import Purpose, State, Version
from skills.releases import publishing
from skills.serving import harness
from skills.versions import browsing
from skills.versions.lifecycle import locked


@dataclass(frozen=True)
class Adoption:
    version: Version
    refusal: str = ""


def adoptable(actor: Actor) -> QuerySet[Version]:
    """For each skill that was never published, its newest version that is untested or partly adopted."""
    published = Version.objects.filter(skill__project=actor.project, first_published_at__isnull=False)
    versions = browsing.project_versions(actor).exclude(skill__in=published.values("skill"))
    untested = Q(state=State.DRAFT, evaluation=None, retry_of=None)
    half_adopted = Q(state=State.CANDIDATE, evaluation__purpose=Purpose.ADOPTION)
    return (
        versions.filter(untested | half_adopted, skill__is_retired=False, release=None)
        .order_by("skill__name", "-number")
        .distinct("skill__name")
    )


def adopt(versions: Iterable[Version], *, actor: Actor, reason: str) -> list[Adoption]:
    """Review, approve and publish untested drafts, waiving every gate but `bundle`. One refusal stops no other."""
    actor.require(Right.REVIEW)
    if not reason.strip():
        raise Invalid("Give a reason. It is recorded with each waiver.")
    adoptions = []
    # A transaction each: one for them all would hold the audit log, and so every rollback, until the last.
    for version in sorted(versions, key=lambda version: version.skill.name):
        try:
            adoptions.append(Adoption(_adopt(version, actor, reason)))
        except Refusal as refusal:
            adoptions.append(Adoption(version, refusal.message))
    return adoptions


def _adopt(version: Version, actor: Actor, reason: str) -> Version:
    with locked(version) as version:
        check_not_barred(version, actor)
        if adoptable(actor).filter(skill=version.skill).first() != version:
            raise Conflict(
                f"{version} cannot be adopted. That is only for the newest untested draft of a skill that was "
                "never published. Evaluate it instead."
            )
        # Now, before the audit log is locked, and before the `bundle` gate would reject it for good.
        harness.require_room(version)
        if version.state == State.DRAFT:
            evaluate_for_adoption(version, actor=actor)
        voting.lock(voting.start_review(version, actor=actor), actor=actor)
        version = decisions.approve(version, actor=actor, reason=reason, waive=gates.NAMES)
        if version.state == State.APPROVED:
            version = publishing.publish(version, actor=actor, reason=reason)
    return version
