"""Send a notice by email."""

import smtplib

from django.conf import settings
from django.core.mail import EmailMessage
from django.utils.text import Truncator

from memoryhub.notices.models import Delivery, Notice, Subscription
from memoryhub.notices.results import Result


def is_set_up() -> bool:
    return bool(settings.EMAIL_HOST)


def send(delivery: Delivery) -> Result:
    notice = delivery.notice
    if not is_set_up():
        return Result("Email is not set up on this server. Set MEMORYHUB_EMAIL_URL.")
    # Looked up now, so that a corrected address gets the retries, and someone who has left gets nothing.
    subscription = Subscription.objects.filter(
        member__project=notice.project, member__user=delivery.user, kinds__contains=[notice.kind]
    ).first()
    if subscription is None:
        return Result("They have left the project, or no longer want this by email.", hopeless=True)
    try:
        _message(notice, subscription.address).send()
    except smtplib.SMTPRecipientsRefused as error:
        [(code, _)] = error.recipients.values()
        return Result(f"The mail server refused the address with {code}.", hopeless=code >= 500)
    except smtplib.SMTPResponseException as error:
        return Result(f"The mail server answered {error.smtp_code}. Check MEMORYHUB_EMAIL_URL and the sender.")
    except OSError:
        return Result("The mail server could not be reached, or dropped the connection. Check MEMORYHUB_EMAIL_URL.")
    except ValueError:
        return Result("Their address, or MEMORYHUB_EMAIL_FROM, cannot be written in a header.", hopeless=True)
    return Result("The mail server accepted it.", ok=True)


def _message(notice: Notice, address: str) -> EmailMessage:
    one_line = " ".join(notice.text.split())
    return EmailMessage(
        subject=f"[{notice.project.slug}] {Truncator(one_line).chars(100)}",
        body=f"{notice.text}\n\n{notice.url}\n\n-- \nTo stop these, open Inbox in MemoryHub, then Email settings.\n",
        to=[address],
        headers={"Auto-Submitted": "auto-generated"},
    )
