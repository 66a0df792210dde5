"""Make projects, and change their settings."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar
from zoneinfo import available_timezones

from django.core import signing
from django.db import transaction
from django.urls import reverse

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.members import add_member, admit, lock_project
from memoryhub.accounts.models import Identity, Project, Role, User, users_named
from memoryhub.audit import chain
from memoryhub.audit.models import Channel
from memoryhub.db.records import Record, assign, validate
from memoryhub.lib.errors import Conflict, Forbidden, Invalid

Row = TypeVar("Row", bound=Record)


def setting_names(table: type[Record]) -> list[str]:
    """The names of the fields that can be edited, in a table of project settings."""
    return [field.name for field in table._meta.fields if field.editable and field.name != "project"]


def change_settings(table: type[Row], values: Mapping[str, Any], *, actor: Actor) -> tuple[Row, dict[str, str]]:
    """Update the project's row in a table of settings, and return it with each change as "old → new".

    Call it inside the transaction that audits them.
    """
    actor.require(Right.GOVERN)
    row, _ = table._default_manager.select_for_update().get_or_create(project=actor.project)
    changes = assign(row, values, setting_names(table))
    row.save()
    return row, changes


DEFAULT_SLUG = "default"
SET_UP_LINK_GOOD_FOR = timedelta(hours=24)
_SET_UP = "memoryhub.set-up"


@transaction.atomic
def create_project(slug: str, name: str, *, actor: Actor) -> Project:
    """Make a project with the actor as its admin. They must be an admin of another."""
    actor.require(Right.GOVERN)
    project, created = _get_or_create(Project(slug=slug, name=name), actor)
    if not created:
        raise Conflict(f"The address “{slug}” is taken. Choose another.")
    admit(actor.account, Role.ADMIN, actor=replace(actor, project=project))
    return project


@transaction.atomic
def ensure_project(slug: str = DEFAULT_SLUG, *, is_demo: bool = False) -> Project:
    """The project of that slug, made by the server itself if need be."""
    project = Project(slug=slug, name=slug.replace("-", " ").capitalize(), is_demo=is_demo)
    return _get_or_create(project, Actor.console(project))[0]


def needs_first_admin() -> bool:
    # A provider can take the last admin's role away. That must not bring a used link back to life.
    if Identity.objects.exists():
        return False
    return not User.objects.filter(memberships__role=Role.ADMIN, is_demo=False).exists()


def set_up_link(site: str) -> str:
    """The address at which the first admin is made. Only the console prints it, and it ends once there is an admin."""
    return f"{site}{reverse('set-up', query={'token': signing.dumps('', salt=_SET_UP)})}"


def is_set_up_token(token: str) -> bool:
    try:
        signing.loads(token, salt=_SET_UP, max_age=SET_UP_LINK_GOOD_FOR)
    except signing.BadSignature:
        return False
    return True


@transaction.atomic
def create_first_admin(username: str, password: str, *, token: str) -> User:
    actor = use_set_up_link(token)
    if users_named(username).exists():
        raise Conflict(f"The name “{username}” is taken. Choose another.")
    return add_member(username, Role.ADMIN, password=password, actor=actor).user


def use_set_up_link(token: str) -> Actor:
    """Return an actor who may make the first admin in this transaction. Refuses a bad token, or a second admin."""
    if not is_set_up_token(token):
        raise Forbidden("This link is unknown or expired. Use the one that the server printed last.")
    # Two visitors to a new server must not both become its admin.
    lock_project(project := ensure_project())
    if not needs_first_admin():
        raise Conflict("This server has an admin already. Sign in instead.")
    return Actor.console(project, Channel.WEB)


@transaction.atomic
def set_solo_mode(enabled: bool, *, actor: Actor, reason: str = "") -> None:
    """Let people approve their own versions, or stop them."""
    actor.require(Right.GOVERN)
    actor.project.solo_mode = enabled
    if Project.objects.filter(id=actor.project_id).exclude(solo_mode=enabled).update(solo_mode=enabled):
        before, after = ("team", "solo") if enabled else ("solo", "team")
        chain.record(actor, "project.mode", actor.project, from_state=before, to_state=after, reason=reason)


def time_zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name or name == "UTC")


@transaction.atomic
def set_time_zone(time_zone: str, *, actor: Actor) -> None:
    """Set where the project's days begin."""
    actor.require(Right.GOVERN)
    if time_zone not in time_zones():
        raise Invalid(f"There is no time zone “{time_zone}”. Give a name such as Asia/Shanghai or UTC.")
    actor.project.time_zone = time_zone
    if Project.objects.filter(id=actor.project_id).exclude(time_zone=time_zone).update(time_zone=time_zone):
        chain.record(actor, "project.time_zone", actor.project, details={"time_zone": time_zone})


def _get_or_create(wanted: Project, actor: Actor) -> tuple[Project, bool]:
    validate(wanted)
    project, created = Project.objects.get_or_create(
        slug=wanted.slug, defaults={"name": wanted.name, "is_demo": wanted.is_demo}
    )
    if created:
        chain.record(replace(actor, project=project), "project.create", project)
    return project, created
