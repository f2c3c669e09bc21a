"""Alerts, invitations and password resets, from RUNCAP_EMAIL_URL to a server that demands TLS and a password."""

import runpy
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from aiosmtpd.smtp import AuthResult
from django.test import Client

from apps.accounts.models import Invitation
from tests.accounts.steps import NEW_PASSWORD, link_in
from tests.alerts.mailbox import receiving
from tests.alerts.steps import add, deliver
from tests.certificates import FAULTS
from tests.console.forms import submit
from tests.people import member, signed_in

pytestmark = [pytest.mark.sqlite, pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")]

USER, PASSWORD = "runcap@example.com", "p@ss:w/rd+ 100%#?"


def _authenticate(server, session, envelope, mechanism, given):
    return AuthResult(success=given == (USER.encode(), PASSWORD.encode()), handled=False)


@pytest.fixture
def mail_server(authority, settings, monkeypatch):
    """Starts a server that speaks `offers`, and sets Runcap up for it as an operator would."""

    def start(scheme="smtp+tls", *, offers=None, password=PASSWORD, fault=None):
        context = authority.server_context(fault)
        options = {
            "smtp+tls": {"tls_context": context, "require_starttls": True, "auth_required": True},
            "smtp+ssl": {"ssl_context": context, "auth_require_tls": False},
            "smtp": {"auth_require_tls": False},
        }[offers or scheme]
        mailbox = stack.enter_context(receiving(authenticator=_authenticate, **options))
        credentials = ":".join(quote(part, safe="") for part in (USER, password))
        monkeypatch.setenv("RUNCAP_EMAIL_URL", f"{scheme}://{credentials}@127.0.0.1:{mailbox.port}")
        for name, value in runpy.run_path(settings.BASE_DIR / "config/settings/mail.py").items():
            if name.startswith("EMAIL_"):
                setattr(settings, name, value)
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        return mailbox

    with ExitStack() as stack:
        yield start


def send_one_of_each(api, workspace):
    """The alert's attempt, and the pages that answer the invitation and the reset."""
    recipient = add(api, "finance@example.com")
    api.create(f"{recipient}/test")
    deliver()
    admin = signed_in(member(workspace, email="admin@example.com"))
    invited = submit(admin, "/w/acme/security/invite/", email="new@example.com")
    reset = Client().post("/accounts/password/reset/", {"email": "admin@example.com"})
    return api.results(f"{recipient}/deliveries")[0]["log"][0], invited, reset


@pytest.mark.parametrize("scheme", ["smtp+tls", "smtp+ssl"])
def test_every_kind_of_mail_arrives(api, workspace, mail_server, scheme):
    mailbox = mail_server(scheme)
    api.patch("/workspace", name="Café =?utf-8?q?x?=")
    send_one_of_each(api, workspace)
    assert mailbox.envelopes == [["finance@example.com"], ["new@example.com"], ["admin@example.com"]]
    assert mailbox.signed_in == [True] * 3
    assert mailbox.subjects[1] == "Join Café = ?utf-8?q?x?= on Runcap"
    assert submit(Client(), link_in(mailbox.messages[1].get_content()), password=NEW_PASSWORD).url == "/w/acme/"


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ({"password": "wrong"}, "refused the user and password"),
        ({"password": "pässword"}, "only ASCII"),
        ({"offers": "smtp"}, "STARTTLS extension not supported"),
        ({"scheme": "smtp+ssl", "offers": "smtp+tls"}, "TLS handshake with the mail server failed"),
        *(({"fault": fault}, words) for fault, words in FAULTS.items()),
    ],
)
def test_a_failure_sends_nothing_and_says_why(api, workspace, mail_server, setup, reason):
    mailbox = mail_server(**setup)
    attempt, invited, reset = send_one_of_each(api, workspace)
    assert mailbox.messages == []
    assert reason in attempt["error"]
    assert "_ssl.c" not in attempt["error"]
    assert reason in invited.text
    assert not Invitation.objects.get().emailed
    assert "could not be sent" in reset.text
