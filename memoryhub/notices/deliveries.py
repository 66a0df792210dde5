"""The delivery log, as admins see it."""

from uuid import UUID

import django_filters
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain
from memoryhub.errors import Conflict, NotFound
from memoryhub.notices.models import Delivery, DeliveryStatus


class DeliveryFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(label="Search", method="search")
    status = django_filters.ChoiceFilter(label="Status", choices=DeliveryStatus.choices, empty_label="Any")
    channel = django_filters.ChoiceFilter(
        label="Channel", choices=[("webhook", "Webhook"), ("email", "Email")], empty_label="Any", method="by_channel"
    )

    def search(self, deliveries: QuerySet, _name: str, text: str) -> QuerySet:
        return deliveries.filter(
            Q(notice__text__icontains=text) | Q(webhook__name__icontains=text) | Q(user__username__icontains=text)
        )

    def by_channel(self, deliveries: QuerySet, _name: str, channel: str) -> QuerySet:
        return deliveries.filter(webhook__isnull=channel == "email")


def log(actor: Actor) -> QuerySet[Delivery]:
    actor.require(Right.GOVERN)
    return Delivery.objects.filter(notice__project=actor.project).select_related("notice", "webhook", "user")


def find_delivery(delivery_id: UUID, *, actor: Actor) -> Delivery:
    if delivery := log(actor).filter(id=delivery_id).first():
        return delivery
    raise NotFound("There is no such delivery. Old ones are deleted.")


@transaction.atomic
def retry(delivery: Delivery, *, actor: Actor) -> Delivery:
    """Try again now, whether it has failed or is waiting for its next attempt."""
    undelivered = log(actor).filter(id=delivery.id).exclude(status=DeliveryStatus.DONE)
    if not undelivered.update(status=DeliveryStatus.QUEUED, due_at=timezone.now()):
        raise Conflict("It has been delivered, so there is nothing to retry.")
    chain.record(actor, "delivery.retry", delivery)
    return find_delivery(delivery.id, actor=actor)
