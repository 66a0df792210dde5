"""Send one delivery: by email, or to a webhook, signed as standardwebhooks.com specifies."""

import asyncio
import base64
import hmac
import html
import json
import logging
import secrets
import smtplib
import time
from dataclasses import dataclass

import httpx2
from django.conf import settings
from django.core.mail import EmailMessage
from django.utils.text import Truncator

from memoryhub.db.encryption import decrypt
from memoryhub.lib.text.dates import seconds_to_wait
from memoryhub.notices.models import Delivery, Notice, Subscription, Webhook

TIMEOUT_SECONDS: float = 15
URL_PURPOSE, SECRET_PURPOSE = "webhook URL", "webhook secret"
_SECRET_PREFIX = "whsec_"
_HOW_TO_STOP = "To stop these, open Inbox in MemoryHub, then Email settings."

# At INFO it logs the URL of each request, and a webhook's is a secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Result:
    """How one attempt at a delivery went. A failure that `is_final` is not tried again."""

    # Always our own words: a receiver's reply, or an exception, may quote a secret URL or an address.
    message: str
    ok: bool = False
    is_final: bool = False
    retry_after: float = 0


def email_is_set_up() -> bool:
    return bool(settings.EMAIL_HOST)


def send_email(delivery: Delivery) -> Result:
    notice = delivery.notice
    if not email_is_set_up():
        return Result("Email is not set up on this server. Set MEMORYHUB_EMAIL_URL.")
    # Looked up now, so that a corrected address gets the retries, and someone who has left gets nothing.
    subscription = Subscription.objects.filter(
        member__project=notice.project, member__user=delivery.user, kinds__contains=[notice.kind]
    ).first()
    if subscription is None:
        return Result("They have left the project, or no longer want this by email.", is_final=True)
    try:
        _message(notice, subscription.address).send()
    except smtplib.SMTPRecipientsRefused as error:
        [(code, _)] = error.recipients.values()
        return Result(f"The mail server refused the address with {code}.", is_final=code >= 500)
    except smtplib.SMTPResponseException as error:
        return Result(f"The mail server answered {error.smtp_code}. Check MEMORYHUB_EMAIL_URL and the sender.")
    except OSError:
        return Result("The mail server could not be reached, or dropped the connection. Check MEMORYHUB_EMAIL_URL.")
    except ValueError:
        return Result("Their address, or MEMORYHUB_EMAIL_FROM, cannot be written in a header.", is_final=True)
    return Result("The mail server accepted it.", ok=True)


def _message(notice: Notice, address: str) -> EmailMessage:
    one_line = " ".join(notice.text.split())
    return EmailMessage(
        subject=f"[{notice.project.slug}] {Truncator(one_line).chars(100)}",
        body=f"{notice.text}\n\n{notice.addresses}\n\n-- \n{_HOW_TO_STOP}\n",
        to=[address],
        headers={"Auto-Submitted": "auto-generated"},
    )


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signature(secret: str, message_id: str, timestamp: int, body: str) -> str:
    """The `webhook-signature` header for a message, as standardwebhooks.com specifies."""
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def post_to_webhook(delivery: Delivery, webhook: Webhook) -> Result:
    if webhook.is_removed:
        return Result("The webhook was removed.", is_final=True)
    url = decrypt(webhook.encrypted_url, purpose=URL_PURPOSE)
    secret = decrypt(webhook.encrypted_secret, purpose=SECRET_PURPOSE)
    if url is None or secret is None:
        return Result("The webhook was stored under another secret key. Remove it and add it again.", is_final=True)
    message_id, timestamp, body = str(delivery.id), int(time.time()), _body(delivery.notice)
    headers = {
        "content-type": "application/json",
        "user-agent": "MemoryHub",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": signature(secret, message_id, timestamp, body),
    }
    try:
        return asyncio.run(_post(url, headers, body))
    except TimeoutError:
        return Result(f"No answer came within {TIMEOUT_SECONDS:g} s.")
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError):
        return Result("It could not be reached, or dropped the connection. Check the URL and its certificate.")


def _body(notice: Notice) -> str:
    # Slack reads <…> as a mention or a link, and decodes only these three entities.
    text = html.escape(f"[{notice.project.slug}] {notice.text}", quote=False)
    return json.dumps(
        {
            "text": f"{text}\n{notice.addresses}",
            "kind": notice.kind,
            "project": notice.project.slug,
            "url": notice.url,
            "links": notice.links,
            "at": notice.created_at.isoformat(),
        }
    )


async def _post(url: str, headers: dict[str, str], body: str) -> Result:
    # Async for the sake of one deadline. The client's own are for each read, which a reply that trickles never meets.
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        httpx2.AsyncClient(timeout=None, follow_redirects=False) as client,
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        status = response.status_code
        advice = " Redirects are not followed: give the final URL." if response.is_redirect else ""
        return Result(
            f"It answered {status}.{advice}",
            ok=response.is_success,
            is_final=status == httpx2.codes.GONE,
            retry_after=seconds_to_wait(response.headers.get("retry-after", "")),
        )
