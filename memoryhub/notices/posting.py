"""Post a notice to a webhook, signed as standardwebhooks.com specifies."""

import asyncio
import base64
import hmac
import html
import json
import logging
import secrets
import time

import httpx2
from django.utils.http import parse_http_date_safe

from memoryhub.notices.models import Delivery, Notice, Webhook
from memoryhub.notices.results import Result
from memoryhub.sealing import unseal

TIMEOUT_SECONDS: float = 15
URL_PURPOSE, SECRET_PURPOSE = "webhook URL", "webhook secret"
_SECRET_PREFIX = "whsec_"

# At INFO it logs the URL of each request, and a webhook's is a secret.
logging.getLogger("httpx2").setLevel(logging.WARNING)


def new_secret() -> str:
    return _SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signature(secret: str, message_id: str, timestamp: int, body: str) -> str:
    key = base64.b64decode(secret.removeprefix(_SECRET_PREFIX))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.{body}".encode(), "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


def send(delivery: Delivery, webhook: Webhook) -> Result:
    if webhook.is_removed:
        return Result("The webhook was removed.", hopeless=True)
    url, secret = unseal(webhook.sealed_url, purpose=URL_PURPOSE), unseal(webhook.sealed_secret, purpose=SECRET_PURPOSE)
    if url is None or secret is None:
        return Result("The webhook was stored under another secret key. Remove it and add it again.", hopeless=True)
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
            "text": f"{text}\n{notice.url}",
            "kind": notice.kind,
            "project": notice.project.slug,
            "url": notice.url,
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
            hopeless=status == httpx2.codes.GONE,
            retry_after=_retry_after(response.headers.get("retry-after", "")),
        )


def _retry_after(header: str) -> float:
    """Seconds to wait. The header holds either that or a date."""
    if header.isdecimal():
        return float(header)
    return max(0, (parse_http_date_safe(header) or 0) - time.time())
