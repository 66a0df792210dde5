"""Whoever makes a change cannot accept it."""

from memoryhub.accounts.access import Actor, Right
from memoryhub.lib.errors import Forbidden
from skills.models import Version


def is_own(version: Version, actor: Actor) -> bool:
    """Whether the actor submitted or wrote this content or any other part of its release, or made that release."""
    if version.release and version.release.created_by_id == actor.id:
        return True
    return any(_wrote(each, actor) for each in version.together)


def _wrote(version: Version, actor: Actor) -> bool:
    """Now, or in an earlier try."""
    if version.submitted_by_id == actor.id or actor.user in version.coauthors.all():
        return True
    return version.retry_of is not None and _wrote(version.retry_of, actor)


def is_barred_from(version: Version, actor: Actor) -> bool:
    """Whether the version is the actor's own, so that their approval and votes do not count. Never in solo mode."""
    return is_own(version, actor) and not version.skill.project.solo_mode


def check_not_barred(version: Version, actor: Actor) -> None:
    """Refuse unless the actor is a reviewer, and the version is not their own or solo mode is on."""
    actor.require(Right.REVIEW)
    if is_barred_from(version, actor):
        what = f"part of {version.release}" if version.release else version.label
        raise Forbidden(
            f"You submitted or wrote {what}, so someone else must approve it. "
            "If you work alone, an admin can turn on solo mode in Settings.",
            code="own_version",
        )
