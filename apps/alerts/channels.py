"""A notification as an email or a Slack message. Each sender returns the receiver's status code, or raises NotSent."""

import html
import smtplib
from email.utils import parseaddr
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.urls import reverse
from django.utils.crypto import salted_hmac

from apps.accounts import mail
from apps.alerts.models import Notification, Recipient
from apps.core.database import release_connection
from apps.core.links import absolute_url
from apps.events.attempts import post_json
from apps.events.outbound import NotSent

NO_MAIL_SERVER = "Email is not set up. The operator sets it up with RUNCAP_EMAIL_URL."
_SMTP_ACCEPTED = 250


class _Words(NamedTuple):
    title: str
    message: str
    link: str


def _words(notification: Notification) -> _Words:
    workspace, alert = notification.workspace, notification.alert
    if alert:
        message, path = alert.message, reverse("limit", args=[workspace.slug, alert.limit_id])
    else:
        message, path = (
            "This is a test. Alerts about limits will arrive here.",
            reverse("alerts", args=[workspace.slug]),
        )
    return _Words(f"{workspace.name}: {notification}", message, absolute_url(path))


def problem_with(recipient: Recipient) -> str | None:
    return NO_MAIL_SERVER if recipient.channel == Recipient.Channel.EMAIL and not mail.is_set_up() else None


def send_email(notification: Notification) -> int:
    if not mail.is_set_up():
        raise NotSent(NO_MAIL_SERVER)
    words = _words(notification)
    # Mail programs decode whatever follows "=?" in a header.
    subject = " ".join(words.title.split()).replace("=?", "= ?")
    footer = "This address gets the workspace's alerts from Runcap. An admin can remove it on the Alerts page."
    # The same on each attempt, so that a mailbox can drop a repeat.
    unique = salted_hmac("alert", f"{notification.pk} {notification.created_at}", algorithm="sha256").hexdigest()[:32]
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{unique}@{domain}>", "Auto-Submitted": "auto-generated"}
    body = f"{words.title}.\n\n{words.message}\n\n{words.link}\n\n-- \n{footer}\n"
    release_connection()
    server = get_connection()
    try:
        server.open()
        EmailMessage(subject, body, to=[notification.recipient.address], headers=headers, connection=server).send()
    except (OSError, ValueError) as error:
        raise _not_sent(error) from None
    finally:
        server.fail_silently = True  # once it has taken the mail, a rude goodbye is no reason to send it twice
        server.close()
    return _SMTP_ACCEPTED


def _not_sent(error: Exception) -> NotSent:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        ((code, _),) = error.recipients.values()
        return NotSent(f"The mail server refused this address ({code}).", code)
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return NotSent("The mail server refused the user and password in RUNCAP_EMAIL_URL.", error.smtp_code)
    if isinstance(error, smtplib.SMTPResponseException):
        return NotSent(f"The mail server answered {error.smtp_code}.", error.smtp_code)
    return NotSent(f"The mail could not be handed over: {getattr(error, 'strerror', None) or error}"[:200])


def send_to_slack(notification: Notification) -> int:
    # Slack reads &, < and > as control characters even where it formats nothing else.
    title, message, link = (html.escape(text, quote=False) for text in _words(notification))
    sections = [
        {"type": "plain_text", "text": f"{title}.\n{message}"[:3000], "emoji": False},
        {"type": "mrkdwn", "text": f"<{link}|Open in Runcap>", "verbatim": True},
    ]
    blocks = [{"type": "section", "text": section} for section in sections]
    body = {"text": title, "mrkdwn": False, "parse": "none", "blocks": blocks}
    return post_json(notification.recipient.address, msgspec.json.encode(body), {})
