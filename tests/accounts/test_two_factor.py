from types import SimpleNamespace

import pytest
from allauth.mfa.models import Authenticator
from django.contrib.admin.models import LogEntry
from django.core.management import CommandError
from django.test import Client

from apps.accounts.services import invite
from apps.workspaces.models import User
from apps.workspaces.selectors import role_by_name
from tests.accounts.steps import CODE_PAGE, command, link_in, set_password, sign_in, turn_on_two_factor, who_is
from tests.factories import PASSWORD, UserFactory, WorkspaceFactory, operator
from tests.people import member, signed_in

EMAIL = "admin@example.com"


@pytest.fixture
def admin(workspace):
    """Someone who has just turned on two-factor sign-in."""
    person = member(workspace, email=EMAIL)
    client, _ = sign_in(EMAIL)
    code, recovery_codes = turn_on_two_factor(client)
    return SimpleNamespace(person=person, client=client, code=code, recovery_codes=recovery_codes)


def gets_in_with(code):
    client, _ = sign_in(EMAIL)
    client.post(CODE_PAGE, {"code": code})
    return who_is(client) == EMAIL


def wrong(code):
    return f"{(int(code) + 1) % 10**6:06}"


@pytest.mark.parametrize("way", ["password", "Django admin", "password link", "emailed reset", "invitation"])
def test_every_way_in_asks_for_the_code(admin, way, settings, mailoutbox):
    if way == "password link":
        client, answer = set_password(link_in(command("password", EMAIL)))
    elif way == "emailed reset":
        settings.EMAIL_IS_SET_UP = True
        Client().post("/accounts/password/reset/", {"email": EMAIL})
        client, answer = set_password(link_in(mailoutbox[0].body))
    elif way == "invitation":
        access = operator(WorkspaceFactory())
        page = Client().post(invite(access, EMAIL, role_by_name(access, "Members"))[1], {"password": PASSWORD})
        assert "Sign in to accept" in page.text
        client, answer = sign_in(EMAIL, page=f"/accounts/login/?next={page.wsgi_request.path}")
    elif way == "Django admin":
        client, answer = sign_in(EMAIL, page=Client().get("/admin/", follow=True).redirect_chain[-1][0])
    else:
        client, answer = sign_in(EMAIL)
    assert answer.url == CODE_PAGE
    for page in ("/admin/", "/w/acme/", "/accounts/", "/accounts/two-factor/off/", "/accounts/two-factor/on/"):
        assert "/login/" in client.get(page).url, page
    client.post(CODE_PAGE, {"code": admin.code()})
    assert client.get("/admin/").status_code == 200


def test_a_code_works_once_and_not_for_long(admin, clock):
    code = admin.code()
    assert not gets_in_with(wrong(code))
    clock.shift(30)
    assert gets_in_with(f" {code[:3]} {code[3:]} ")
    assert not gets_in_with(code)
    code = admin.code()
    clock.shift(60)
    assert not gets_in_with(code)


def test_recovery_codes_are_shown_once_work_once_and_can_be_replaced(admin):
    first, second, *_ = admin.recovery_codes
    assert first not in admin.client.get("/accounts/two-factor/recovery-codes/").text
    assert [gets_in_with(first), gets_in_with(first)] == [True, False]
    assert "9 recovery codes left" in admin.client.get("/accounts/").text
    page = admin.client.post("/accounts/two-factor/recovery-codes/new/", follow=True)
    assert [gets_in_with(second), gets_in_with(page.context["unused_codes"][0])] == [False, True]


def test_wrong_codes_are_throttled_by_the_minute_and_by_the_day(admin, clock):
    for _ in range(5):
        assert not gets_in_with(wrong(admin.code()))
    assert not gets_in_with(admin.code())
    clock.shift(301)
    assert gets_in_with(admin.code())

    for _ in range(30):
        clock.shift(301)
        assert not gets_in_with(wrong(admin.code()))
    clock.shift(301)
    assert "tomorrow" in sign_in(EMAIL)[0].post(CODE_PAGE, {"code": admin.code()}).text
    clock.shift(86400)
    assert gets_in_with(admin.code())


def test_the_code_page_survives_bad_input_and_can_be_left(admin):
    client, _ = sign_in(EMAIL)
    assert client.post(CODE_PAGE).status_code == 400
    for code in ("", "\N{ARABIC-INDIC DIGIT ONE}" * 6, "\0", "9" * 5000):
        assert client.post(CODE_PAGE, {"code": code}).context["form"].errors
    client.post("/accounts/logout/")
    assert client.post(CODE_PAGE, {"code": admin.code()}).url == "/accounts/login/"
    assert who_is(client) is None


def test_someone_deactivated_between_password_and_code_stays_out(admin):
    client, _ = sign_in(EMAIL)
    User.objects.filter(email=EMAIL).update(is_active=False)
    client.post(CODE_PAGE, {"code": admin.code()})
    assert who_is(client) is None


def test_an_open_session_is_not_enough_to_turn_it_off_or_on(admin, clock):
    client = admin.client
    clock.shift(301)
    assert client.post("/accounts/confirm/", {"password": PASSWORD}).url == "/accounts/two-factor/confirm/"
    assert "/confirm/" in client.post("/accounts/two-factor/recovery-codes/new/").url
    confirm = client.post("/accounts/two-factor/off/").url
    assert Authenticator.objects.count() == 2
    client.post(confirm, {"code": admin.code()})
    assert not Authenticator.objects.exists()

    clock.shift(301)
    confirm = client.get("/accounts/two-factor/on/").url
    assert client.post(confirm, {"password": PASSWORD}).url == "/accounts/two-factor/on/"
    assert client.get("/accounts/two-factor/on/").status_code == 200


def test_the_operator_resets_it_by_command(admin):
    command("account", "reset-two-factor", EMAIL.upper())
    assert who_is(sign_in(EMAIL)[0]) == EMAIL
    assert not Authenticator.objects.exists()
    with pytest.raises(CommandError, match="does not use two-factor"):
        command("account", "reset-two-factor", EMAIL)


def test_only_another_operator_resets_it_in_the_admin_and_sees_no_secret(admin, workspace):
    app = Authenticator.objects.get(type="totp")
    row = f"/admin/mfa/authenticator/{app.pk}"
    User.objects.filter(email=EMAIL).update(is_superuser=True)
    for client in (signed_in(member(workspace)), admin.client):
        assert client.post(f"{row}/delete/", {"post": "yes"}).status_code in (403, 404)

    client = signed_in(UserFactory(is_superuser=True))
    for page in ("/admin/mfa/authenticator/", f"{row}/change/", f"{row}/delete/"):
        text = client.get(page).text
        assert EMAIL in text
        assert app.data["secret"] not in text
    assert client.get("/admin/mfa/authenticator/?data__secret__startswith=A").status_code != 200
    client.post(f"{row}/delete/", {"post": "yes"})
    assert not Authenticator.objects.exists()
    assert LogEntry.objects.get().object_repr == EMAIL
