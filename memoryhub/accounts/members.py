"""Add people and machine accounts to a project, change their roles, and remove them."""

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import MACHINE_ROLES, Membership, Project, Role, User
from memoryhub.audit import chain
from memoryhub.audit.models import Channel
from memoryhub.errors import Conflict, Invalid, NotFound
from memoryhub.validation import validate


def members(actor: Actor) -> QuerySet[Membership]:
    actor.require(Right.INSPECT)
    return actor.project.memberships.select_related("user__added_by")


def find_member(username: str, *, actor: Actor) -> Membership:
    if member := members(actor).filter(user__username__iexact=username).first():
        return member
    raise NotFound(f"“{username}” is not a member of this project.")


@transaction.atomic
def add_member(username: str, role: Role, *, actor: Actor, password: str = "") -> Membership:
    """Give an account a role here, and make the account first if the name is new."""
    _lock_members(actor)
    user = User.objects.filter(username__iexact=User.normalize_username(username)).first()
    if user is None:
        user = _create_user(username, password, is_machine=role in MACHINE_ROLES, actor=actor)
    elif user.memberships.filter(project=actor.project).exists():
        raise Conflict(f"{user} is a member already. Change their role instead.")
    elif password and actor.channel != Channel.CONSOLE:
        raise Conflict(f"{user} has an account already. Leave the password empty to add them to this project.")
    elif password:
        user.set_password(password)
        user.save(update_fields=["password"])
    _check_fit(user, role)
    member = Membership.objects.create(project=actor.project, user=user, role=role)
    chain.record(actor, "member.add", member, to_state=role)
    return member


@transaction.atomic
def change_role(member: Membership, role: Role, *, actor: Actor) -> Membership:
    _lock_members(actor)
    member = find_member(member.user.username, actor=actor)
    _check_fit(member.user, role)
    if role != member.role:
        _keep_an_admin(member)
        before, member.role = member.role, role
        member.save(update_fields=["role"])
        chain.record(actor, "member.role", member, from_state=before, to_state=role)
    return member


@transaction.atomic
def remove_member(member: Membership, *, actor: Actor) -> None:
    """The account stays, since the record of what it did names it."""
    _lock_members(actor)
    member = find_member(member.user.username, actor=actor)
    _keep_an_admin(member)
    # Otherwise adding the account again would bring its old tokens back to life.
    tokens = member.user.tokens.filter(revoked_at=None)
    is_last_project = member.user.memberships.count() == 1
    revoked = (tokens if is_last_project else tokens.filter(project=actor.project)).update(revoked_at=timezone.now())
    chain.record(actor, "member.remove", member, from_state=member.role, details={"tokens_revoked": revoked})
    member.delete()


def _lock_members(actor: Actor) -> None:
    actor.require(Right.GOVERN)
    # Two admins must not each remove the other.
    Project.objects.select_for_update(no_key=True).get(id=actor.project_id)


def _create_user(username: str, password: str, *, is_machine: bool, actor: Actor) -> User:
    user = User(username=username, is_machine=is_machine, is_demo=actor.channel == Channel.DEMO, added_by=actor.user)
    user.set_password(None if is_machine else password or None)
    validate(user)
    # At the console, the password is the operator's business, and a token alone may be all that is wanted.
    if not is_machine and actor.channel != Channel.CONSOLE:
        if not password:
            raise Invalid(f"There is no account named “{username}”. Give a first password to make one.")
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise Invalid(" ".join(error.messages)) from error
    user.save()
    return user


def _check_fit(user: User, role: Role) -> None:
    if user.is_machine != (role in MACHINE_ROLES):
        kind = "a machine account" if user.is_machine else "a person"
        raise Invalid(f"{user} is {kind}, and cannot have the {role} role. Add a separate account for it.")


def _keep_an_admin(leaving: Membership) -> None:
    others = leaving.project.memberships.filter(role=Role.ADMIN).exclude(id=leaving.id)
    if leaving.role == Role.ADMIN and not others.exists():
        raise Conflict(f"{leaving} is the only admin. Make someone else an admin first.")
