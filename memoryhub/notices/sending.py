"""Tell a project's people that something happened."""

from django.db import transaction

from memoryhub.accounts.access import Right
from memoryhub.accounts.models import Project, Role
from memoryhub.notices import mail
from memoryhub.notices.models import Delivery, Kind, Notice, Receipt, Subscription


def audience(kind: str) -> frozenset[Role]:
    """What calls for a decision goes to those who can make it, and the rest to every person."""
    return (Right.REVIEW if kind in (Kind.REVIEW_WANTED, Kind.SAFETY_INCIDENT) else Right.INSPECT).roles


@transaction.atomic(savepoint=False)
def notify(project: Project, kind: Kind, text: str, *, path: str) -> Notice:
    """Call it inside the transaction that makes the change. It only writes rows, so it waits on no broker."""
    notice = Notice.objects.create(project=project, kind=kind, text=text, path=path)
    people = project.memberships.filter(role__in=audience(kind))
    Receipt.objects.bulk_create(Receipt(notice=notice, user_id=member.user_id) for member in people)
    deliveries = [Delivery(notice=notice, webhook=hook) for hook in project.webhooks.filter(kinds__contains=[kind])]
    if mail.is_set_up():
        subscribers = Subscription.objects.filter(member__in=people, kinds__contains=[kind])
        deliveries += [
            Delivery(notice=notice, user_id=id_) for id_ in subscribers.values_list("member__user", flat=True)
        ]
    Delivery.objects.bulk_create(deliveries)
    return notice
