from django.conf import settings
from django.core.mail import send_mail
from django.template.loader import render_to_string

from apps.accounts.models import Invitation


def is_set_up() -> bool:
    return bool(settings.EMAIL_IS_SET_UP)


def send_invitation(invitation: Invitation, link: str) -> None:
    """Raises OSError, of which SMTP's errors are a kind, if the mail server does not take it."""
    body = render_to_string("accounts/invitation_email.txt", {"invitation": invitation, "link": link})
    subject = " ".join(f"Join {invitation.workspace.name} on Runcap".split())
    send_mail(subject, body, None, [invitation.email])
