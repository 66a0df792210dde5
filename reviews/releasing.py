"""Put versions of several skills in a release, so that they take each step as one."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Role
from memoryhub.accounts.subjects import lock_against_erasure
from memoryhub.audit import chain
from memoryhub.evals.models import Suite
from memoryhub.lib.errors import Conflict, Forbidden, Invalid, TooLarge
from reviews.ownership import is_own
from reviews.pushing import people_among
from skills.gating.staleness import circumstances_for, is_same_test
from skills.models import ON_ITS_WAY, Release, Skill, State, Suggestion, Version
from skills.versions import browsing, submissions, suggestions
from skills.versions.lifecycle import TRANSITIONS, Action, lock_skill, lock_skills, move, require_in_service

MOST_VERSIONS = 100
_SUBMITTED_AGAIN = (State.REJECTED, State.WITHDRAWN, State.RETURNED, State.DEPRECATED, State.QUARANTINED)


def releasable(actor: Actor) -> QuerySet[Version]:
    """The versions to offer for a release: the open ones that are in none, and each skill's newest if it is closed."""
    is_newest = ~Exists(Version.objects.filter(skill=OuterRef("skill"), number__gt=OuterRef("number")))
    is_open = Q(state__in=TRANSITIONS[Action.JOIN].sources, release=None)
    offered = browsing.project_versions(actor).filter(is_open | Q(is_newest, state__in=_SUBMITTED_AGAIN))
    return offered.filter(is_purged=False, is_removal=False, skill__is_retired=False).order_by("skill__name", "-number")


@transaction.atomic
def make_release(
    versions: Sequence[Version],
    *,
    actor: Actor,
    remove: Sequence[Skill] = (),
    note: str = "",
    branch: str = "",
    authors: Collection[str] = (),
) -> Release:
    """Make a release of these versions, and of the removal of these skills.

    An open version becomes a draft of the release. A closed one, such as one that failed alone, is submitted again.
    A push from git gives the `branch` and the `authors` of its removals.
    """
    actor.require(Right.EVALUATE)
    skills = [*(each.skill for each in versions), *remove]
    _check_skills(skills)
    if actor.role == Role.CI and remove and not authors:
        raise Invalid("Name the commits' `authors`, since they must not approve this removal. `mhub check` does.")
    authors = authors if actor.role == Role.CI else ()
    lock_skills(each.id for each in skills)
    # Submitting a part again may import its cases, and the first part to be submitted takes the audit log's lock.
    list(Suite.objects.filter(skill__in=skills).order_by("id").select_for_update(no_key=True, of=["self"]).values("id"))
    members = [_as_a_draft(lock_skill(each.skill_id).versions.get(id=each.id), actor) for each in versions]
    origin: dict[str, Any] = {"branch": branch, "authors": list(authors), "coauthors": people_among(authors, actor)}
    members += [submissions.submit_removal(lock_skill(each.id), actor=actor, **origin) for each in remove]
    _refuse_repeat(members)
    chain.lock()  # So that no other release takes its number.
    newest = actor.project.releases.first()
    release = Release.objects.create(
        project=actor.project, number=newest.number + 1 if newest else 1, note=note, created_by=actor.account
    )
    for each in members:
        move(each, Action.JOIN, actor=actor, release=release, self_approved=False)
    return release


@transaction.atomic
def adopt_suggestion(suggestion: Suggestion, *, actor: Actor) -> Version:
    """Make a suggestion the actor's own draft. Those that were found together with it become one release with it."""
    actor.require(Right.AUTHOR)
    lock_against_erasure(actor.project_id)
    if not (others := list(suggestions.companions_of(suggestion))):
        return suggestions.adopt(suggestion, actor=actor)
    together = [suggestion, *others]
    list(Suggestion.objects.filter(group=suggestion.group).order_by("id").select_for_update(no_key=True).values("id"))
    lock_skills(browsing.find_skill(each.name, actor=actor).id for each in together)
    drafts = [suggestions.adopt(each, actor=actor) for each in together]
    return make_release(drafts, actor=actor).lead


def _check_skills(skills: Sequence[Skill]) -> None:
    if not skills:
        raise Invalid("Choose at least one version, or one skill to remove.")
    if len(skills) > MOST_VERSIONS:
        raise TooLarge(f"A release can change {MOST_VERSIONS} skills at most.")
    skill, count = Counter(skills).most_common(1)[0]
    if count > 1:
        raise Invalid(f"A release changes each skill once, and {skill} is named {count} times.")


def _as_a_draft(version: Version, actor: Actor) -> Version:
    require_in_service(version.skill)
    if version.state in _SUBMITTED_AGAIN:
        return _submit_again(version, actor)
    if version.release and version.state in ON_ITS_WAY:
        raise Conflict(f"{version} is part of {version.release}. Withdraw or reject that first.", code="in_a_release")
    if version.state in (State.CANDIDATE, State.APPROVED) and not (is_own(version, actor) or actor.can(Right.REVIEW)):
        raise Forbidden(f"{version} would lose its review, so only its author or a reviewer can put it in a release.")
    return version


def _submit_again(version: Version, actor: Actor) -> Version:
    if (bundle := version.bundle()) is None:
        raise Conflict(f"{version} {version.why_no_files}, so there is nothing to submit.")
    draft = submissions.submit(
        bundle,
        actor=actor,
        name=version.skill.name,
        note=f"The same as {version.label}.",
        coauthors=list(version.coauthors.all()),
        for_a_release=True,
        branch=version.branch,
        authors=version.authors,
    )
    draft.claims.set(version.claims.all())
    return draft


def _refuse_repeat(members: Sequence[Version]) -> None:
    """Refuse what is waiting, or was rejected as things stand, as for a lone version."""
    first, now = members[0], circumstances_for(members)
    contents = {(each.skill_id, each.digest) for each in members}
    for twin in first.skill.versions.filter(digest=first.digest, state__in=ON_ITS_WAY, release__isnull=False):
        if {(each.skill_id, each.digest) for each in twin.together} == contents:
            raise Conflict(f"This is identical to {twin.whole}, which is in state “{twin.state}”.", code="identical")
    for twin in first.skill.versions.filter(digest=first.digest, rejected_under__isnull=False):
        if is_same_test(twin.rejected_under or {}, now):
            raise Conflict(
                f"This is identical to {twin.whole}, which was rejected. It can be submitted again once a live "
                "version, the policy, or the holdout, probe or safety cases have changed.",
                code="identical",
            )
