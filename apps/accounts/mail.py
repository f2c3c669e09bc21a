"""The one place that talks to the mail server: for invitations, password resets and alerts."""

import smtplib
import ssl
from contextlib import suppress

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.template.loader import render_to_string

from apps.accounts.models import Invitation
from apps.core.database import release_connection
from apps.events.outbound import NotSent, ResponseBody


def is_set_up() -> bool:
    return bool(settings.EMAIL_IS_SET_UP)


def send_invitation(invitation: Invitation, link: str) -> None:
    body = render_to_string("accounts/invitation_email.txt", {"invitation": invitation, "link": link})
    send(EmailMessage(f"Join {invitation.workspace.name} on Runcap", body, to=[invitation.email]))


def send(message: EmailMessage) -> None:
    """Raises NotSent if the mail server does not take it."""
    if not (settings.EMAIL_HOST_USER + settings.EMAIL_HOST_PASSWORD).isascii():
        # smtplib cannot send them, and its error would quote from the password.
        raise NotSent("The user and password in RUNCAP_EMAIL_URL can hold only ASCII characters.")
    # Mail programs decode whatever follows "=?" in a header.
    message.subject = " ".join(str(message.subject).split()).replace("=?", "= ?")
    release_connection()
    server = get_connection()
    try:
        server.open()
        server.send_messages([message])
    except (OSError, ValueError) as error:
        raise _not_sent(error) from None
    finally:
        with suppress(OSError):  # once it has taken the mail, a rude goodbye is no reason to send it twice
            server.close()


def _not_sent(error: Exception) -> NotSent:
    match error:
        case smtplib.SMTPRecipientsRefused():
            ((code, reply),) = error.recipients.values()
            return _refusal(f"The mail server refused this address ({code}).", code, reply)
        case smtplib.SMTPAuthenticationError():
            reason = "The mail server refused the user and password in RUNCAP_EMAIL_URL."
            return _refusal(reason, error.smtp_code, error.smtp_error)
        case smtplib.SMTPResponseException():
            return _refusal(f"The mail server answered {error.smtp_code}.", error.smtp_code, error.smtp_error)
        case ssl.SSLCertVerificationError():
            return NotSent(f"The mail server's certificate was refused: {error.verify_message}"[:200])
        case ssl.SSLError():
            return NotSent("The TLS handshake with the mail server failed. Check the scheme in RUNCAP_EMAIL_URL.")
    return NotSent(f"The mail could not be handed over: {getattr(error, 'strerror', None) or error}"[:200])


def _refusal(reason: str, code: int, reply: bytes | str) -> NotSent:
    # The server is the operator's, and its reply may name their account.
    body = ResponseBody.of(reply.encode() if isinstance(reply, str) else reply, is_private=True)
    return NotSent(reason, code, body)
