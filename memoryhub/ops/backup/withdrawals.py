"""Take away again, in a restored database, what was taken away after its backup was made."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from uuid import UUID

from django.db import transaction

from memoryhub.accounts import invitations, members, passwords, single_sign_on, tokens
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import PERSON_ROLES, Project, ResetLink, Role, Token, User
from memoryhub.audit.models import Channel, Entry
from memoryhub.audit.withdrawals import Withdrawal
from memoryhub.lib.errors import Conflict
from memoryhub.memory.curation import deleting, editing, subject_links
from memoryhub.memory.writing import subjects
from memoryhub.notices import webhooks
from memoryhub.privacy import purging
from memoryhub.privacy.deleting import delete_run
from reviews import decisions
from skills.models import Version
from skills.releases import canaries, publishing
from skills.versions.lifecycle import MADE_LIVE, Action, is_allowed

_REASON = "Replayed after a restore."
_MADE_LIVE = tuple(action for action in MADE_LIVE if action != "version.restore")

# The state that each object was left in, by its id.
Targets = Mapping[UUID, str]
Take = Callable[[Targets, Actor], None]


@dataclass(frozen=True)
class Step:
    """How one audit action is replayed after a restore."""

    take: Take
    # The other actions by which someone decides otherwise.
    overruled_by: tuple[str, ...] = ()


def _revoke_tokens(targets: Targets, actor: Actor) -> None:
    for token in Token.objects.filter(id__in=targets):
        tokens.revoke_token(token, actor=actor)


def _revoke_invitations(targets: Targets, actor: Actor) -> None:
    for invitation in actor.project.invitations.filter(id__in=targets, accepted_by=None):
        invitations.revoke(invitation, actor=actor)


def _end_reset_links(targets: Targets, actor: Actor) -> None:
    for link in ResetLink.objects.filter(id__in=targets):
        passwords.end_link(link, actor=actor)


def _on_people(take_away: Callable[..., None]) -> Take:
    def take(targets: Targets, actor: Actor) -> None:
        for user in User.objects.filter(id__in=targets):
            take_away(user, actor=actor)

    return take


def _remove_webhooks(targets: Targets, actor: Actor) -> None:
    for webhook in webhooks.webhooks(actor).filter(id__in=targets):
        webhooks.remove_webhook(webhook, actor=actor)


@transaction.atomic
def _remove_members(targets: Targets, actor: Actor) -> None:
    """Even the only admin: whoever took their place is lost with the database, and the console can add them."""
    members.lock_members(actor)
    for member in actor.project.memberships.filter(id__in=targets):
        members.dismiss(member, actor=actor)


@transaction.atomic
def _lower_members(targets: Targets, actor: Actor) -> None:
    members.lock_members(actor)
    for member in actor.project.memberships.filter(id__in=targets):
        if _is_lower(role := targets[member.id], than=member.role):
            members.reassign(member, Role(role), actor=actor)


def _lower_groups(targets: Targets, actor: Actor) -> None:
    for mapping in actor.project.group_roles.filter(id__in=targets):
        if _is_lower(role := targets[mapping.id], than=mapping.role):
            single_sign_on.map_group(mapping.group, Role(role), actor=actor)


def _is_lower(role: str, *, than: str) -> bool:
    ranks = [each for each, _ in PERSON_ROLES]
    return than in ranks and role in ranks[: ranks.index(than)]


def _unmap_groups(targets: Targets, actor: Actor) -> None:
    for mapping in actor.project.group_roles.filter(id__in=targets):
        single_sign_on.unmap_group(mapping, actor=actor)


def _on_versions(transition: Callable[..., object]) -> Take:
    def take(targets: Targets, actor: Actor) -> None:
        for version_id in targets:
            for version in Version.objects.filter(id=version_id, skill__project=actor.project):
                # The backup may hold it in a state from which there is nothing to take away.
                with suppress(Conflict):
                    transition(version, actor=actor, reason=_REASON)

    return take


def _quarantine(version: Version, *, actor: Actor, reason: str) -> None:
    """One that the backup holds from before it was served is rejected."""
    transition = publishing.quarantine if is_allowed(version, Action.QUARANTINE, actor) else decisions.reject
    transition(version, actor=actor, reason=reason)


def _withdraw(version: Version, *, actor: Actor, reason: str) -> None:
    """In the name of its submitter, since nobody else may."""
    decisions.withdraw(version, actor=replace(actor, user=version.submitted_by), reason=reason)


def _retire(targets: Targets, actor: Actor) -> None:
    for skill in actor.project.skills.filter(id__in=targets, is_retired=False):
        # What had replaced these is lost with the database.
        while tied := publishing.live_companions(skill).first():
            publishing.quarantine(tied, actor=actor, reason=_REASON)
        publishing.retire(skill, actor=actor, reason=_REASON)


def _delete_runs(targets: Targets, actor: Actor) -> None:
    for run in actor.project.runs.filter(id__in=targets).only("id"):
        delete_run(run, actor=actor, reason=_REASON)


def _on_memories(change: Callable[..., object]) -> Take:
    def take(targets: Targets, actor: Actor) -> None:
        if found := list(actor.project.memories.filter(id__in=targets)):
            change(found, actor=actor, reason=_REASON)

    return take


def _opt_out(targets: Targets, actor: Actor) -> None:
    for subject in actor.project.subjects.filter(id__in=targets):
        subjects.describe(subject.external_id, actor=actor, opted_out=True)


def _withdraw_links(targets: Targets, actor: Actor) -> None:
    for subject in actor.project.subjects.filter(id__in=targets):
        subject_links.withdraw_link(subject, actor=actor)


STEPS = {
    "token.revoke": Step(_revoke_tokens),
    "link.revoke": Step(_revoke_tokens),
    "invitation.revoke": Step(_revoke_invitations),
    # A link that works once must not work again.
    "invitation.accept": Step(_revoke_invitations),
    "password.reset": Step(_end_reset_links),
    # The ledger does not hold the new one. The old one may be why it was changed.
    "password.change": Step(_on_people(passwords.end_password)),
    "email.change": Step(_on_people(passwords.forget_email)),
    "webhook.remove": Step(_remove_webhooks),
    "member.remove": Step(_remove_members),
    "member.role": Step(_lower_members),
    "group.map": Step(_lower_groups),
    "group.unmap": Step(_unmap_groups),
    "version.quarantine": Step(_on_versions(_quarantine), overruled_by=("version.reinstate",)),
    "version.condemn": Step(_on_versions(_quarantine)),
    # A rollback can pass over the version that the backup has live.
    "version.restore": Step(_on_versions(publishing.serve_again), overruled_by=_MADE_LIVE),
    "version.reject": Step(_on_versions(decisions.reject), overruled_by=("version.approve",)),
    # What was asked for is lost with the database, so the version only leaves the queue.
    "version.request_changes": Step(_on_versions(_withdraw), overruled_by=("version.approve",)),
    "version.withdraw": Step(_on_versions(_withdraw), overruled_by=("version.approve",)),
    "version.stop": Step(_on_versions(canaries.stop), overruled_by=("version.canary",)),
    "version.purge": Step(_on_versions(purging.purge)),
    "skill.retire": Step(_retire, overruled_by=("skill.unretire",)),
    "trajectory.delete": Step(_delete_runs),
    "memory.delete": Step(_on_memories(deleting.delete)),
    "memory.revoke": Step(_on_memories(editing.revoke), overruled_by=("memory.confirm",)),
    "subject.opt_out": Step(_opt_out, overruled_by=("subject.opt_in",)),
    # A new link ends the one before it.
    "subject.link": Step(_withdraw_links),
    "subject.unlink": Step(_withdraw_links, overruled_by=("subject.link",)),
}


def replay(withdrawals: Iterable[Withdrawal]) -> int:
    """Repeat the revocations and removals that a restored database lacks, and count the changes. Safe to do twice."""
    projects = Project.objects.in_bulk()
    # A change to an account is listed for each of its projects, and the backup may lack some of them.
    known = sorted((each for each in withdrawals if each.project_id in projects), key=lambda each: each.at)
    # Only the last word on a matter counts.
    latest = {(each.action, _decided_for(each)): each for each in known}
    unsettled = (each for (_, objects), each in latest.items() if not _is_settled(each, objects))
    due = sorted(unsettled, key=lambda each: each.at)
    changes = Entry.objects.filter(channel=Channel.REPLAY)
    before = changes.count()
    for (project_id, action), alike in groupby(due, key=lambda each: (each.project_id, each.action)):
        targets = {each.object_id: each.to_state for each in alike}
        STEPS[action].take(targets, Actor.console(projects[project_id], Channel.REPLAY))
    return changes.count() - before


def _decided_for(listed: Withdrawal) -> frozenset[UUID]:
    """Its object. Serving a version again decides for every version of the skill."""
    if listed.action != "version.restore":
        return frozenset([listed.object_id])
    siblings = Version.objects.filter(skill__versions=listed.object_id).values_list("id", flat=True)
    return frozenset([listed.object_id, *siblings])


def _is_settled(listed: Withdrawal, objects: frozenset[UUID]) -> bool:
    """Whether the log has this very step or a later decision, from before the backup or since. A replay is neither."""
    actions = [listed.action, *STEPS[listed.action].overruled_by]
    later = Entry.objects.filter(object_id__in=objects, action__in=actions, at__gte=listed.at)
    return later.exclude(channel=Channel.REPLAY).exists()
