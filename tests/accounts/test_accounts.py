import socket

import pytest
from django.contrib.sessions.models import Session
from django.core.management import CommandError
from django.test import Client

from apps.accounts.links import first_admin_link
from apps.accounts.models import Invitation
from apps.accounts.services import is_invited
from apps.projects.models import Project
from apps.retention.tasks import tidy
from apps.workspaces.models import Grant, Membership, Role, User
from apps.workspaces.services.grants import revoke_grant
from apps.workspaces.services.members import add_member, remove_member
from tests.accounts.steps import NEW_PASSWORD, command, link_in, set_password, sign_in
from tests.console.forms import submit
from tests.console.world import text_of
from tests.factories import PASSWORD, UserFactory, WorkspaceFactory, operator
from tests.people import member, signed_in

INVITE = "/w/acme/security/invite/"


def invite(client, email="new@example.com", **fields):
    return submit(client, INVITE, email=email, **fields).context["secret"]


@pytest.fixture
def admin(workspace):
    return signed_in(member(workspace, email="admin@example.com"))


@pytest.fixture
def with_mail(settings):
    settings.EMAIL_IS_SET_UP = True


@pytest.fixture
def with_mail_server_down(settings, with_mail):
    with socket.socket() as reserved:  # bound but not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = reserved.getsockname()
        yield


def test_nobody_signs_up_or_changes_their_address(admin):
    assert [admin.get(f"/accounts/{page}/").status_code for page in ("signup", "email")] == [404, 404]


def test_the_first_admin_link_needs_its_signature_and_expires(db, clock):
    link = first_admin_link()
    assert Client().get(link[:-3] + "xx/").status_code == 404
    assert Client().get(link).status_code == 200
    clock.shift(86401)
    assert Client().get(link).status_code == 404


def test_the_first_admin_of_an_installation_that_has_a_workspace(api):
    client = Client()
    assert submit(client, first_admin_link(), email="operator@example.com", password="short").status_code == 400
    submit(client, first_admin_link(), email="operator@example.com", password=PASSWORD)
    assert client.get("/").url == "/w/acme/"
    assert first_admin_link() is None


def test_only_the_operator_creates_workspaces(admin):
    assert "Only the installation" in str(
        admin.post("/workspaces/", {"name": "X", "timezone": "UTC"}).context["form"].errors
    )
    client = signed_in(UserFactory(is_superuser=True))
    assert client.post("/workspaces/", {"name": "X", "timezone": "UTC"}).url == "/w/x/"


def test_an_invitation_by_link_works_once(admin, api, mailoutbox):
    link = invite(admin, "New@Example.com", where="projects", projects=Project.objects.get().pk)
    assert not User.objects.filter(email="new@example.com").exists()
    client = Client()
    assert submit(client, link, password=NEW_PASSWORD).url == "/w/acme/"
    assert client.get("/w/acme/runs/").status_code == 200
    assert str(Grant.objects.get(user__email="new@example.com")) == "new@example.com: Members on core"
    assert Client().get(link).status_code == 404
    assert mailoutbox == []
    assert link.split("/")[-2] not in str(api.results("/audit"))


def test_the_audit_trail_tells_an_acceptance_from_a_withdrawal(admin):
    invite(admin)
    submit(Client(), invite(admin), password=NEW_PASSWORD)
    rows = admin.get("/w/acme/audit/?entity_type=invitation").context["entries"]
    assert [(row.action, row.entry.actor) for row in rows] == [
        ("accepted", "new@example.com"),
        *((action, "admin@example.com") for action in ("created", "removed", "created")),
    ]


@pytest.mark.parametrize("has_password", [True, False])
def test_an_invitation_never_takes_over_an_account(admin, workspace, has_password):
    if has_password:
        UserFactory(email="owner@example.com")
    owner = add_member(operator(WorkspaceFactory()), "owner@example.com").user
    link = invite(admin, owner.email)
    for client in (Client(), admin):
        assert "Sign in" in text_of(client.post(link, {"password": NEW_PASSWORD}))
    assert User.objects.get(pk=owner.pk).password == owner.password
    assert not owner.memberships.filter(workspace=workspace).exists()

    assert submit(signed_in(owner), link).url == "/w/acme/"


def test_an_address_claimed_through_a_copied_link_gets_no_other_workspace(admin):
    claimant = Client()
    submit(claimant, invite(admin, "owner@example.com"), password=PASSWORD)
    invitation = link_in(command("workspace", "create", "other", "--admin", "owner@example.com"))
    assert claimant.get("/w/other/").status_code == 404

    owner, _ = set_password(link_in(command("password", "owner@example.com")))
    assert submit(owner, invitation).url == "/w/other/"
    assert claimant.get("/w/other/").url.startswith("/accounts/login/")
    assert "already has a password" in command("workspace", "create", "third", "--admin", "owner@example.com")


def test_a_command_makes_an_operator_of_a_proven_account_only(admin):
    claimant = Client()
    submit(claimant, invite(admin, "owner@example.com"), password=PASSWORD)
    with pytest.raises(CommandError, match="runcap password"):
        command("account", "make-operator", "owner@example.com")
    owner, _ = set_password(link_in(command("password", "owner@example.com")))
    command("account", "make-operator", "Owner@example.com")
    assert [user.email for user in User.objects.filter(is_superuser=True)] == ["owner@example.com"]
    assert owner.get("/admin/workspaces/plan/").status_code == 200


def test_expired_sessions_are_cleared(admin, clock):
    tidy()
    assert Session.objects.count() == 1
    clock.shift(15 * 86400)
    tidy()
    assert Session.objects.count() == 0


@pytest.mark.parametrize(
    "change",
    [
        "sender removed",
        "sender demoted",
        "sender switched off",
        "project deleted",
        "role deleted",
        "withdrawn",
        "expired",
    ],
)
def test_an_invitation_gives_nothing_once_it_is_out_of_date(admin, api, workspace, clock, change):
    sender = member(workspace)
    submit(admin, "/w/acme/security/roles/new/", name="Guests")
    role = Role.objects.get(name="Guests")
    link = invite(signed_in(sender), role=role.pk, where="projects", projects=Project.objects.get().pk)
    {
        "sender removed": lambda: remove_member(operator(workspace), Membership.objects.get(user=sender)),
        "sender demoted": lambda: revoke_grant(operator(workspace), Grant.objects.get(user=sender)),
        "sender switched off": lambda: User.objects.filter(pk=sender.pk).update(is_active=False),
        "project deleted": lambda: api.delete("/projects/core"),
        "role deleted": lambda: submit(admin, f"/w/acme/security/roles/{role.pk}/delete/"),
        "withdrawn": lambda: submit(admin, f"/w/acme/security/invitations/{Invitation.objects.get().pk}/withdraw/"),
        "expired": lambda: clock.shift(7 * 86400),
    }[change]()
    assert Client().get(link).status_code == Client().post(link, {"password": NEW_PASSWORD}).status_code == 404
    assert not is_invited("new@example.com")
    if change.startswith(("sender", "project")):
        assert "No longer works" in text_of(admin.get("/w/acme/security/"))
    assert not User.objects.filter(email="new@example.com").exists()


def test_an_emailed_invitation_is_not_shown_to_its_sender(admin, with_mail, mailoutbox):
    assert submit(admin, INVITE, email="new@example.com").status_code == 302
    (message,) = mailoutbox
    assert (message.to, message.subject) == (["new@example.com"], "Join Acme on Runcap")
    submit(Client(), link_in(message.body), password=NEW_PASSWORD)
    assert "already has a password" in command("workspace", "create", "other", "--admin", "new@example.com")


def test_mail_that_cannot_be_sent_is_said_so(admin, with_mail_server_down):
    response = submit(admin, INVITE, email="new@example.com")
    assert "nothing was sent" in text_of(response)
    assert Client().get(response.context["secret"]).status_code == 200
    assert Invitation.objects.get().emailed is False
    assert "could not be sent" in text_of(Client().post("/accounts/password/reset/", {"email": "admin@example.com"}))


def test_without_mail_the_reset_page_says_what_to_do(admin, mailoutbox):
    assert "runcap password" in text_of(Client().post("/accounts/password/reset/", {"email": "admin@example.com"}))
    assert mailoutbox == []


def test_a_reset_link_comes_by_email_and_works_once(admin, with_mail, mailoutbox, settings):
    settings.PUBLIC_URL = "http://runcap.example.com"
    for email in ("nobody@example.com", "admin@example.com"):
        assert Client().post("/accounts/password/reset/", {"email": email}).url == "/accounts/password/reset/done/"
    (message,) = mailoutbox
    link = link_in(message.body)
    assert link.startswith(settings.PUBLIC_URL)
    set_password(link)
    assert sign_in("admin@example.com", NEW_PASSWORD)[1].status_code == 302
    assert "no longer works" in text_of(Client().get(link))


def test_workspace_create_prints_a_link_only_for_an_account_without_a_password(db):
    client, _ = set_password(link_in(command("workspace", "create", "one", "--admin", "Admin@example.com")))
    assert client.get("/w/one/security/").status_code == 200
    assert not User.objects.get().is_superuser
    assert "/reset/" not in command("workspace", "create", "two", "--admin", "admin@example.com")
    assert client.get("/").url == "/workspaces/"


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        ("smtp+tls://me:p%40ss@mail.example.com", "mail.example.com 587 p@ss True"),
        ("smtp://mail.example.com:2525", "mail.example.com 2525  False"),
        ("https://me:secret@mail.example.com", "RUNCAP_EMAIL_URL must look like"),
    ],
)
def test_the_mail_setting(installation, url, outcome):
    installation.environment["RUNCAP_EMAIL_URL"] = url
    show = "print(s.EMAIL_HOST, s.EMAIL_PORT, s.EMAIL_HOST_PASSWORD, s.EMAIL_USE_TLS)"
    result = installation.manage("shell", "-c", f"from django.conf import settings as s; {show}")
    assert outcome in result.stdout + result.stderr
    assert "secret" not in result.stderr
