"""A notification as an email or a Slack message. Each sender returns the receiver's status code, or raises NotSent."""

import html
from email.utils import parseaddr
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.core.mail import EmailMessage
from django.urls import reverse
from django.utils.crypto import salted_hmac

from apps.accounts import mail
from apps.alerts.models import Notification, Recipient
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


def body_of(notification: Notification) -> str:
    if notification.recipient.channel == Recipient.Channel.EMAIL:
        return _email_body(_words(notification))
    return msgspec.json.format(_slack_body(_words(notification))).decode()


def send_email(notification: Notification) -> int:
    if not mail.is_set_up():
        raise NotSent(NO_MAIL_SERVER)
    words = _words(notification)
    # The same on each attempt, so that a mailbox can drop a repeat.
    unique = salted_hmac("alert", f"{notification.pk} {notification.created_at}", algorithm="sha256").hexdigest()[:32]
    domain = parseaddr(settings.DEFAULT_FROM_EMAIL)[1].rpartition("@")[2]
    headers = {"Message-ID": f"<{unique}@{domain}>", "Auto-Submitted": "auto-generated"}
    mail.send(EmailMessage(words.title, _email_body(words), to=[notification.recipient.address], headers=headers))
    return _SMTP_ACCEPTED


def _email_body(words: _Words) -> str:
    footer = "This address gets the workspace's alerts from Runcap. An admin can remove it on the Alerts page."
    return f"{words.title}.\n\n{words.message}\n\n{words.link}\n\n-- \n{footer}\n"


def send_to_slack(notification: Notification) -> int:
    return post_json(notification.recipient.address, _slack_body(_words(notification)), {})


def _slack_body(words: _Words) -> bytes:
    # Slack reads &, < and > as control characters even where it formats nothing else.
    title, message, link = (html.escape(text, quote=False) for text in words)
    sections = [
        {"type": "plain_text", "text": f"{title}.\n{message}"[:3000], "emoji": False},
        {"type": "mrkdwn", "text": f"<{link}|Open in Runcap>", "verbatim": True},
    ]
    blocks = [{"type": "section", "text": section} for section in sections]
    return msgspec.json.encode({"text": title, "mrkdwn": False, "parse": "none", "blocks": blocks})
