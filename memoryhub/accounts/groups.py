"""Give people roles by their groups at the sign-in provider."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import Q, QuerySet

from memoryhub.accounts import members
from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import GroupRole, Project, Role, User
from memoryhub.audit import chain
from memoryhub.audit.models import Channel
from memoryhub.validation import validate


def group_roles(actor: Actor) -> QuerySet[GroupRole]:
    actor.require(Right.GOVERN)
    return actor.project.group_roles.all()


@transaction.atomic
def map_group(group: str, role: Role, *, actor: Actor) -> GroupRole:
    """Set a group's role. It reaches each person at their next sign-in."""
    members.lock_members(actor)
    mapping = group_roles(actor).filter(group=group).first() or GroupRole(project=actor.project, group=group)
    before, mapping.role = mapping.role, role
    validate(mapping)
    if before != role:
        mapping.save()
        chain.record(actor, "group.map", mapping, from_state=before, to_state=role)
    return mapping


@transaction.atomic
def unmap_group(mapping: GroupRole, *, actor: Actor) -> None:
    members.lock_members(actor)
    if group_roles(actor).filter(id=mapping.id).delete()[0]:
        chain.record(actor, "group.unmap", mapping, from_state=mapping.role)


@transaction.atomic
def apply_groups(user: User, groups: Collection[str]) -> None:
    """In each project, the highest role that the groups give, or none. A role that was given by hand stays."""
    mappings = GroupRole.objects.filter(group__in=groups)
    held = user.memberships.filter(from_groups=True)
    concerned = Project.objects.filter(Q(id__in=mappings.values("project")) | Q(id__in=held.values("project")))
    # All are locked, in one order, before the first audit entry.
    for project in list(concerned.select_for_update(no_key=True).order_by("id")):
        matched = dict(mappings.filter(project=project).values_list("group", "role"))
        role = max(map(Role, matched.values()), key=Role.values.index, default=None)
        member = user.memberships.filter(project=project).first()
        actor, details = Actor.system(project, Channel.WEB), {"groups": sorted(matched)}
        if member is None:
            if role:
                members.admit(user, role, actor=actor, from_groups=True, details=details)
        elif member.from_groups and role is None:
            # Even the last admin: whoever the provider has put out stays out.
            members.dismiss(member, actor=actor, details=details)
        elif member.from_groups and role and role != member.role:
            members.reassign(member, role, actor=actor, details=details)
