"""A person's own notices in a project, and which of them they want by email."""

from collections.abc import Collection
from datetime import timedelta
from uuid import UUID

import django_filters
from django.db.models import F, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.errors import Invalid, NotFound
from memoryhub.notices.models import Kind, Notice, Receipt, Subscription
from memoryhub.notices.sending import audience
from memoryhub.validation import validate

KEPT_FOR = timedelta(days=90)


class NoticeFilter(django_filters.FilterSet):
    q = django_filters.CharFilter("text", "icontains", label="Search")
    kind = django_filters.ChoiceFilter(label="Kind", choices=Kind.choices, empty_label="Any")
    show = django_filters.ChoiceFilter(label="Show", choices=[("unread", "Unread")], empty_label="All", method="unread")

    def unread(self, notices: QuerySet, _name: str, _value: str) -> QuerySet:
        return notices.filter(is_unread=True)


def notices(actor: Actor) -> QuerySet[Notice]:
    """Newest first, each with `is_unread`."""
    actor.require(Right.INSPECT)
    return actor.project.notices.filter(receipts__user=actor.account).annotate(is_unread=F("receipts__is_unread"))


def find_notice(notice_id: UUID, *, actor: Actor) -> Notice:
    if notice := notices(actor).filter(id=notice_id).first():
        return notice
    raise NotFound("There is no such notice in your inbox. Old ones are deleted.")


def unread_count(actor: Actor) -> int:
    return _unread(actor).count()


def mark_read(notice: Notice, *, actor: Actor) -> None:
    actor.require(Right.OWN_INBOX)
    _unread(actor).filter(notice=notice).update(is_unread=False)


def mark_all_read(actor: Actor) -> None:
    actor.require(Right.OWN_INBOX)
    _unread(actor).update(is_unread=False)


def kinds_for(actor: Actor) -> list[Kind]:
    return [kind for kind in Kind if actor.role in audience(kind)]


def subscription_of(actor: Actor) -> Subscription:
    """An empty, unsaved one for a person who has chosen nothing."""
    actor.require(Right.INSPECT)
    member = actor.project.memberships.get(user=actor.account)
    return Subscription.objects.filter(member=member).first() or Subscription(member=member)


def subscribe(address: str, kinds: Collection[str], *, actor: Actor) -> Subscription:
    """Replace the person's choice. With no kinds, they get no email."""
    actor.require(Right.OWN_INBOX)
    if kinds and not address:
        raise Invalid("Give an address to send to, or choose no kinds.")
    if refused := [kind for kind in kinds if kind not in kinds_for(actor)]:
        raise Invalid(f"The {actor.role} role gets no {refused[0]} notices. Leave that kind out.")
    member = subscription_of(actor).member
    choice = {"address": address, "kinds": [kind.value for kind in Kind if kind in kinds]}
    validate(Subscription(member=member, **choice))
    return Subscription.objects.update_or_create(member=member, defaults=choice)[0]


def forget_old_notices() -> None:
    """A notice takes its receipts and deliveries with it."""
    Notice.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()


def _unread(actor: Actor) -> QuerySet[Receipt]:
    return Receipt.objects.filter(user=actor.user, notice__project=actor.project, is_unread=True)
