"""Take away again, in a restored database, what was taken away after its backup was made.

Each step only narrows what is served or permitted, so a forged list can grant nothing.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, Self
from uuid import UUID

from django.db import transaction

from memoryhub.accounts import groups, invitations, members, tokens
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import PERSON_ROLES, Project, Role, Token
from memoryhub.audit.models import Entry
from memoryhub.errors import Conflict, Invalid
from memoryhub.memory import deleting, editing, links, subjects
from memoryhub.privacy import purging
from reviews import decisions
from skills import canaries, releases
from skills.lifecycle import Action, is_allowed
from skills.models import State, Version

REASON = "Replayed after a restore."
_RANKS = [role for role, _ in PERSON_ROLES]


@dataclass(frozen=True)
class Withdrawal:
    """An audit entry, without its names and its text."""

    at: datetime
    project_id: UUID
    action: str
    object_id: UUID
    to_state: str
    # The label of the version that a rollback served instead.
    instead: str

    @classmethod
    def read(cls, row: Mapping[str, Any]) -> Self:
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            if (at := datetime.fromisoformat(row["at"])).tzinfo and row["action"] in STEPS:
                project, target = UUID(row["project"]), UUID(row["object"])
                return cls(at, project, row["action"], target, str(row["to_state"]), str(row["instead"]))
        raise Invalid("That is not a list of withdrawals.")


def replay(withdrawals: Iterable[Withdrawal]) -> int:
    """Returns how many changed something. It is safe to do twice."""
    # Chosen before any is replayed, since a replay adds entries of its own.
    due = sorted(filter(_is_news, set(withdrawals)), key=lambda each: each.at)
    logged = Entry.objects.filter(action__in=STEPS, actor_id=None)
    before = logged.count()
    for (project_id, action), alike in groupby(due, key=lambda each: (each.project_id, each.action)):
        if project := Project.objects.filter(id=project_id).first():
            STEPS[action](list(alike), Actor.console(project))
    return logged.count() - before


def _is_news(listed: Withdrawal) -> bool:
    """Not if the log has it, a replay of it, or a later decision of its kind."""
    return not Entry.objects.filter(object_id=listed.object_id, action=listed.action, at__gte=listed.at).exists()


Step = Callable[[Sequence[Withdrawal], Actor], None]


def _ids(listed: Sequence[Withdrawal]) -> list[UUID]:
    return [each.object_id for each in listed]


def _revoke_tokens(listed: Sequence[Withdrawal], actor: Actor) -> None:
    for token in Token.objects.filter(id__in=_ids(listed)):
        tokens.revoke_token(token, actor=actor)


def _revoke_invitations(listed: Sequence[Withdrawal], actor: Actor) -> None:
    for invitation in actor.project.invitations.filter(id__in=_ids(listed), accepted_by=None):
        invitations.revoke(invitation, actor=actor)


@transaction.atomic
def _remove_members(listed: Sequence[Withdrawal], actor: Actor) -> None:
    """Even the only admin: whoever took their place is lost with the database, and the console can add them."""
    members.lock_members(actor)
    for member in actor.project.memberships.filter(id__in=_ids(listed)):
        members.dismiss(member, actor=actor)


@transaction.atomic
def _lower_roles(listed: Sequence[Withdrawal], actor: Actor) -> None:
    members.lock_members(actor)
    for each in listed:
        higher = _RANKS[_RANKS.index(each.to_state) + 1 :] if each.to_state in _RANKS else []
        for member in actor.project.memberships.filter(id=each.object_id, role__in=higher):
            members.reassign(member, Role(each.to_state), actor=actor)


def _unmap_groups(listed: Sequence[Withdrawal], actor: Actor) -> None:
    for mapping in actor.project.group_roles.filter(id__in=_ids(listed)):
        groups.unmap_group(mapping, actor=actor)


def _on_versions(step: Callable[[Version, Withdrawal, Actor], object]) -> Step:
    def take(listed: Sequence[Withdrawal], actor: Actor) -> None:
        for each in listed:
            for version in Version.objects.filter(id=each.object_id, skill__project=actor.project):
                # The backup may hold it in a state from which there is nothing to take away.
                with suppress(Conflict):
                    step(version, each, actor)

    return take


@_on_versions
def _quarantine(version: Version, listed: Withdrawal, actor: Actor) -> None:
    """One that the backup holds from before it was served is rejected."""
    instead = next((each for each in releases.fallbacks(version.skill) if each.label == listed.instead), None)
    if version.state == State.PUBLISHED and instead:
        releases.roll_back(version.skill, actor=actor, reason=REASON, to=instead.number)
    elif is_allowed(version, Action.QUARANTINE, actor):
        releases.quarantine(version, actor=actor, reason=REASON)
    else:
        decisions.reject(version, actor=actor, reason=REASON)


@_on_versions
def _reject(version: Version, listed: Withdrawal, actor: Actor) -> None:
    decisions.reject(version, actor=actor, reason=REASON)


@_on_versions
def _stop(version: Version, listed: Withdrawal, actor: Actor) -> None:
    canaries.stop(version, actor=actor, reason=REASON)


@_on_versions
def _purge(version: Version, listed: Withdrawal, actor: Actor) -> None:
    purging.purge(version, actor=actor, reason=REASON)


def _delete_memories(listed: Sequence[Withdrawal], actor: Actor) -> None:
    if found := list(actor.project.memories.filter(id__in=_ids(listed))):
        deleting.delete(found, actor=actor, reason=REASON)


def _revoke_memories(listed: Sequence[Withdrawal], actor: Actor) -> None:
    if found := list(actor.project.memories.filter(id__in=_ids(listed))):
        editing.revoke(found, actor=actor, reason=REASON)


def _opt_out(listed: Sequence[Withdrawal], actor: Actor) -> None:
    for subject in actor.project.subjects.filter(id__in=_ids(listed)):
        subjects.describe(subject.external_id, actor=actor, opted_out=True)


def _withdraw_links(listed: Sequence[Withdrawal], actor: Actor) -> None:
    for subject in actor.project.subjects.filter(id__in=_ids(listed)):
        links.withdraw_link(subject, actor=actor)


# By the audit log's action.
STEPS: dict[str, Step] = {
    "token.revoke": _revoke_tokens,
    "link.revoke": _revoke_tokens,
    "invitation.revoke": _revoke_invitations,
    # Or its link would work a second time.
    "invitation.accept": _revoke_invitations,
    "member.remove": _remove_members,
    "member.role": _lower_roles,
    "group.unmap": _unmap_groups,
    "version.quarantine": _quarantine,
    "version.condemn": _quarantine,
    "version.reject": _reject,
    "version.stop": _stop,
    "version.purge": _purge,
    "memory.delete": _delete_memories,
    "memory.revoke": _revoke_memories,
    "subject.opt_out": _opt_out,
    "subject.unlink": _withdraw_links,
}
