"""Tell a project's people that something happened, and keep each one's inbox and email choices."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from uuid import UUID

import django_filters
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.accounts.models import Project, Role
from memoryhub.db.records import validate
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.notices import sending
from memoryhub.notices.models import Delivery, Kind, Notice, Receipt, Subscription

KEPT_FOR = timedelta(days=90)
_FOR_REVIEWERS = (Kind.REVIEW_WANTED, Kind.SAFETY_INCIDENT, Kind.CANARY_BETTER)


def audience(kind: str) -> frozenset[Role]:
    """The roles that get a kind of notice: those who can review if it calls for a decision, or else every person."""
    if kind == Kind.CHANGES_REQUESTED:
        return Right.AUTHOR.roles
    return (Right.REVIEW if kind in _FOR_REVIEWERS else Right.OWN_INBOX).roles


@transaction.atomic(savepoint=False)
def notify(
    project: Project,
    kind: Kind,
    text: str,
    *,
    path: str,
    links: Mapping[str, str] | None = None,
    to: Collection[UUID] = (),
) -> Notice:
    """Put a notice in people's inboxes, and queue its emails and webhooks. `links` are further paths, by label.

    With `to`, only the people with those ids get it.
    Call it inside the transaction that makes the change. It only writes rows, so it waits on no broker.
    """
    next_steps = [{"label": label, "path": place} for label, place in (links or {}).items()]
    notice = Notice.objects.create(project=project, kind=kind, text=text, path=path, next_steps=next_steps)
    people = project.memberships.filter(role__in=audience(kind))
    people = people.filter(user__in=to) if to else people
    Receipt.objects.bulk_create(Receipt(notice=notice, user_id=member.user_id) for member in people)
    deliveries = [Delivery(notice=notice, webhook=hook) for hook in project.webhooks.filter(kinds__contains=[kind])]
    if sending.email_is_set_up():
        subscribers = Subscription.objects.filter(member__in=people, kinds__contains=[kind])
        user_ids = subscribers.values_list("member__user", flat=True)
        deliveries += [Delivery(notice=notice, user_id=user_id) for user_id in user_ids]
    Delivery.objects.bulk_create(deliveries)
    return notice


class NoticeFilter(django_filters.FilterSet):
    q = django_filters.CharFilter("text", "icontains", label="Search")
    kind = django_filters.ChoiceFilter(label="Kind", choices=Kind.choices, empty_label="Any")
    show = django_filters.ChoiceFilter(label="Show", choices=[("unread", "Unread")], empty_label="All", method="unread")

    def unread(self, notices: QuerySet, _name: str, _value: str) -> QuerySet:
        return notices.filter(is_unread=True)


def notices(actor: Actor) -> QuerySet[Notice]:
    """The notices in the actor's inbox, newest first, each with `is_unread`."""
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
    """The kinds of notice that the actor's role receives."""
    return [kind for kind in Kind if actor.role in audience(kind)]


def subscription_of(actor: Actor) -> Subscription:
    """What the actor has chosen to get by email: an empty, unsaved subscription if they have chosen nothing."""
    actor.require(Right.INSPECT)
    member = actor.project.memberships.get(user=actor.account)
    return Subscription.objects.filter(member=member).first() or Subscription(member=member)


def subscribe(address: str, kinds: Collection[str], *, actor: Actor) -> Subscription:
    """Set which kinds of notice the actor gets by email, and where. With no kinds, they get no email."""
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
    """Delete notices older than 90 days, with their receipts and deliveries."""
    Notice.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()


def _unread(actor: Actor) -> QuerySet[Receipt]:
    return Receipt.objects.filter(user=actor.user, notice__project=actor.project, is_unread=True)
