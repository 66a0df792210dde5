"""Keep a project's webhooks, and their URLs secret."""

from collections.abc import Collection
from uuid import UUID

import httpx2
from django.db import transaction
from django.db.models import QuerySet

from memoryhub.accounts.access import Actor, Right
from memoryhub.audit import chain, credentials
from memoryhub.db.encryption import encrypt
from memoryhub.db.records import validate
from memoryhub.lib.errors import Invalid, NotFound
from memoryhub.notices import sending
from memoryhub.notices.models import TEST_KIND, Delivery, Notice, Webhook

URL_CHARACTERS = 2_000


def webhooks(actor: Actor) -> QuerySet[Webhook]:
    actor.require(Right.GOVERN)
    return actor.project.webhooks.filter(is_removed=False)


def find_webhook(webhook_id: UUID, *, actor: Actor, lock: bool = False) -> Webhook:
    # Without `no_key`, the lock would hold up `notify`, whose deliveries point at this row.
    found = webhooks(actor).select_for_update(no_key=True) if lock else webhooks(actor)
    if webhook := found.filter(id=webhook_id).first():
        return webhook
    raise NotFound("There is no such webhook. It may have been removed.")


@transaction.atomic
def add_webhook(name: str, url: str, kinds: Collection[str], *, actor: Actor) -> tuple[Webhook, str]:
    """Add a webhook, and return it with its signing secret, which is never shown again."""
    actor.require(Right.GOVERN)
    secret = sending.new_secret()
    webhook = Webhook(project=actor.project, encrypted_secret=encrypt(secret, purpose=sending.SECRET_PURPOSE))
    _save(webhook, name, url, kinds)
    entry = chain.record(actor, "webhook.add", webhook, details={"host": webhook.host, "kinds": webhook.kinds})
    credentials.list_on_commit(entry, f"The webhook “{webhook}” in {actor.project}, with its secret")
    return webhook, secret


@transaction.atomic
def change_webhook(
    webhook: Webhook,
    *,
    actor: Actor,
    name: str | None = None,
    url: str | None = None,
    kinds: Collection[str] | None = None,
) -> Webhook:
    """Change a webhook's name, URL or kinds of notice. What is not given stays as it is."""
    webhook = find_webhook(webhook.id, actor=actor, lock=True)
    _save(webhook, webhook.name if name is None else name, url, webhook.kinds if kinds is None else kinds)
    details = {"host": webhook.host, "kinds": webhook.kinds, "new_url": url is not None}
    chain.record(actor, "webhook.change", webhook, details=details)
    return webhook


@transaction.atomic
def remove_webhook(webhook: Webhook, *, actor: Actor) -> None:
    """Remove a webhook and erase its secrets. Its name stays, for the delivery log."""
    webhook = find_webhook(webhook.id, actor=actor, lock=True)
    webhook.is_removed, webhook.kinds, webhook.encrypted_url, webhook.encrypted_secret = True, [], "", ""
    webhook.save()
    chain.record(actor, "webhook.remove", webhook)


@transaction.atomic
def send_test(webhook: Webhook, *, actor: Actor) -> Delivery:
    """Queue a test notice for a webhook. It waits like any other, so it also shows whether a worker is running."""
    actor.require(Right.GOVERN)
    text = f"{actor.name} sent a test to “{webhook}”."
    notice = Notice.objects.create(project=actor.project, kind=TEST_KIND, text=text, path="/")
    delivery = Delivery.objects.create(notice=notice, webhook=webhook)
    chain.record(actor, "webhook.test", webhook)
    return delivery


def _save(webhook: Webhook, name: str, url: str | None, kinds: Collection[str]) -> None:
    webhook.name, webhook.kinds = name, sorted(set(map(str, kinds)))
    if url is not None:
        webhook.host, webhook.encrypted_url = _host_of(url), encrypt(url, purpose=sending.URL_PURPOSE)
    validate(webhook)
    webhook.save()


def _host_of(url: str) -> str:
    try:
        parts = httpx2.URL(url)
        usable = parts.scheme in ("http", "https") and bool(parts.host) and 0 < (parts.port or 80) < 2**16
    except (httpx2.InvalidURL, ValueError):
        usable = False
    if not usable or " " in url or len(url) > URL_CHARACTERS:
        raise Invalid(f"Give an http or https URL, with no spaces and at most {URL_CHARACTERS:,} characters.")
    return parts.host
