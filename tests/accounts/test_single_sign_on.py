import socket
import time

import pytest
import time_machine
from allauth.socialaccount.models import SocialAccount, SocialToken
from django.core.management import CommandError
from django.test import Client

from apps.accounts.links import first_admin_link, set_password_link
from apps.accounts.services import invite
from apps.accounts.sso.rules import verified_address
from apps.workspaces.models import Membership, User
from apps.workspaces.selectors import role_by_name
from tests.accounts.steps import CODE_PAGE, NEW_PASSWORD, command, sign_in, turn_on_two_factor, who_is
from tests.factories import PASSWORD, UserFactory, WorkspaceFactory, operator
from tests.people import member, signed_in

ADMIN, NEW = "admin@example.com", "new@example.com"


@pytest.fixture
def acme(db):
    workspace = WorkspaceFactory(slug="acme")
    member(workspace, email=ADMIN)
    return workspace


@pytest.fixture
def only_way(provider, settings):
    def turn_on():
        settings.OIDC_ONLY = True
        settings.AUTHENTICATION_BACKENDS = ["apps.accounts.backends.NoPasswords", *settings.AUTHENTICATION_BACKENDS[1:]]

    return turn_on


def invitation(workspace, email=NEW):
    access = operator(workspace)
    return invite(access, email, role_by_name(access, "Members"))[1].removeprefix("http://testserver")


def test_a_verified_address_opens_its_account_and_the_subject_keeps_it(acme, provider):
    name = provider.knows("one", email="Admin@Example.com", email_verified=True)
    client, answer = provider.sign_in(name, start="/accounts/sso/?next=/w/acme/runs/")
    assert (answer.url, who_is(client)) == ("/w/acme/runs/", ADMIN)
    assert not SocialToken.objects.exists()
    assert sign_in(ADMIN)[1].status_code == 302

    member(acme, email="other@example.com")
    provider.knows(name, email="other@example.com", email_verified=True)
    client, answer = provider.sign_in(name, start="/accounts/sso/?next=https://elsewhere.example.com/")
    assert (answer.url, who_is(client)) == ("/", ADMIN)


@pytest.mark.parametrize(
    "claims",
    [{"email": ADMIN}, {"email": ADMIN, "email_verified": False}, {"email": NEW, "email_verified": "false"}, {}],
)
def test_an_unverified_address_opens_and_makes_nothing(acme, provider, claims):
    link, people = invitation(acme), User.objects.count()
    client, answer = provider.sign_in(provider.knows("one", **claims), start=f"/accounts/sso/?next={link}")
    assert (answer.status_code, who_is(client)) == (403, None)
    assert "not verified" in answer.text
    assert (User.objects.count(), SocialAccount.objects.count()) == (people, 0)


GOOGLE = {"iss": "https://accounts.google.com", "email_verified": True}


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("id_token", "userinfo", "address"),
    [
        pytest.param({"email": ADMIN}, {"email": ADMIN, "email_verified": True}, ADMIN, id="Okta"),
        pytest.param({"email": ADMIN, "xms_edov": True}, {"email": ADMIN}, ADMIN, id="Entra ID"),
        pytest.param({"email": ADMIN, "xms_edov": "1"}, {"email": ADMIN}, ADMIN, id="Entra ID, as text"),
        pytest.param({"email": ADMIN, "xms_edov": "0"}, {"email": ADMIN}, None, id="Entra ID, denied as text"),
        pytest.param({"email": ADMIN, "xms_edov": False}, {"email": ADMIN}, None, id="Entra ID, another's domain"),
        pytest.param({"email": NEW, "email_verified": True}, {"email": ADMIN}, NEW, id="only the one verified"),
        pytest.param({**GOOGLE, "email": ADMIN, "hd": "example.com"}, {}, ADMIN, id="Google Workspace"),
        pytest.param({**GOOGLE, "email": "admin@gmail.com"}, {}, "admin@gmail.com", id="Gmail"),
        pytest.param({**GOOGLE, "email": ADMIN}, {"email": ADMIN, "email_verified": True}, None, id="Google, private"),
        pytest.param({}, {"email": "des\N{KELVIN SIGN}@example.com", "email_verified": True}, None, id="look-alike"),
    ],
)
def test_what_each_provider_proves(id_token, userinfo, address):
    assert verified_address(id_token, userinfo) == address


def test_a_stranger_gets_no_account(acme, provider):
    _, answer = provider.sign_in(provider.vouches_for(NEW))
    assert "has no account here" in answer.text
    assert not User.objects.filter(email=NEW).exists()


def test_signing_in_grants_nothing_until_the_invitation_is_accepted(acme, provider):
    link = invitation(acme)
    client, _ = provider.sign_in(provider.vouches_for(NEW))
    assert (who_is(client), client.get("/w/acme/").status_code) == (NEW, 404)
    assert not Membership.objects.filter(user__email=NEW).exists()
    assert not User.objects.get(email=NEW).has_usable_password()
    assert client.post(link).url == "/w/acme/"
    assert client.get("/w/acme/").status_code == 200


def test_the_owner_of_an_address_displaces_whoever_claimed_it_from_a_copied_link(acme, provider):
    claimant = Client()
    claimant.post(invitation(acme), {"password": NEW_PASSWORD})
    assert who_is(claimant) == NEW
    owner, _ = provider.sign_in(provider.vouches_for(NEW))
    assert (who_is(owner), who_is(claimant), who_is(sign_in(NEW, NEW_PASSWORD)[0])) == (NEW, None, None)


def test_an_address_given_to_someone_new_does_not_bring_the_account(acme, provider):
    provider.sign_in(provider.vouches_for(ADMIN))
    successor = provider.knows("successor", email=ADMIN, email_verified=True)
    assert "earlier identity" in provider.sign_in(successor)[1].text
    command("account", "unlink-sso", ADMIN)
    assert who_is(provider.sign_in(successor)[0]) == ADMIN

    client, row = (
        signed_in(UserFactory(is_superuser=True)),
        f"/admin/socialaccount/socialaccount/{SocialAccount.objects.get().pk}",
    )
    assert "successor" in client.get(f"{row}/change/").text
    client.post(f"{row}/delete/", {"post": "yes"})
    assert not SocialAccount.objects.exists()


def test_the_same_subject_at_another_issuer_is_someone_else(acme, provider):
    SocialAccount.objects.create(user=User.objects.get(email=ADMIN), provider="https://old.example.com", uid="one")
    assert who_is(provider.sign_in(provider.knows("one"))[0]) is None


@pytest.mark.parametrize("was_linked", [True, False])
def test_a_deactivated_person_stays_out(acme, provider, was_linked):
    name, before = provider.vouches_for(NEW), Client()
    invitation(acme)
    UserFactory(email=NEW)
    if was_linked:
        provider.sign_in(name, before)
    User.objects.filter(email=NEW).update(is_active=False)
    client = Client()
    assert "switched off" in client.get(provider.callback_url(client, name), follow=True).text
    assert (who_is(client), who_is(before)) == (None, None)


def test_a_session_from_the_provider_lasts_twelve_hours(acme, provider):
    client, _ = provider.sign_in(provider.vouches_for(ADMIN))
    for hours, person in ((11.9, ADMIN), (12.1, None)):
        with time_machine.travel(time.time() + hours * 3600):
            assert who_is(client) == person


def test_someone_without_a_password_sets_up_a_second_factor_which_then_holds(acme, provider):
    invitation(acme)
    name = provider.vouches_for(NEW)
    client, _ = provider.sign_in(name)
    with time_machine.travel(time.time() + 600):
        for page in ("/accounts/two-factor/on/", "/accounts/password/set/"):
            assert f"/accounts/sso/?next={page}" in client.get(page, follow=True).text
        client.post("/accounts/password/set/", {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD})
    assert not User.objects.get(email=NEW).has_usable_password()
    assert NEW_PASSWORD not in str(client.session.items())
    code, _ = turn_on_two_factor(client)

    client, answer = provider.sign_in(name, start="/accounts/sso/?next=/admin/")
    assert (answer.url, who_is(client)) == (CODE_PAGE, None)
    assert client.post(CODE_PAGE, {"code": code()}).url == "/admin/"
    assert client.session.get_expiry_age() <= 12 * 3600


def test_a_return_works_once_and_only_in_the_browser_that_set_out(acme, provider):
    client, other = Client(), Client()
    url = provider.callback_url(client, provider.vouches_for(ADMIN))
    assert "has expired" in other.get(url).text
    assert client.get(url).status_code == 302
    assert "has expired" in client.get(url).text
    assert who_is(other) is None


def test_a_refusal_is_explained(acme, provider):
    client, answer = provider.sign_in(provider.vouches_for(ADMIN), allow=False)
    assert (answer.status_code, who_is(client)) == (403, None)
    assert "not given you access" in answer.text


@pytest.mark.parametrize(
    "id_token", [{"aud": "another"}, {"iss": "https://other.example.com"}, {"sub": "2"}, {"exp": 1}]
)
def test_an_id_token_that_is_not_for_this_sign_in_is_refused(acme, provider, id_token):
    client, answer = provider.sign_in(provider.knows("one", email=ADMIN, email_verified=True, id_token=id_token))
    assert (answer.status_code, who_is(client)) == (502, None)


def test_a_wrong_client_secret_is_named(acme, provider, settings):
    settings.OIDC_CLIENT_SECRET = "wrong"
    assert "invalid_client" in provider.sign_in(provider.vouches_for(ADMIN))[1].text


def test_a_provider_that_is_down_is_said_so(acme, provider, settings):
    with socket.socket() as reserved:  # bound but not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        for issuer in (f"http://127.0.0.1:{reserved.getsockname()[1]}", f"{provider.issuer}/mistyped"):
            settings.OIDC_ISSUER = issuer
            answer = Client().get("/accounts/sso/?next=/admin/")
            assert answer.status_code == 502
            assert "did not answer" in answer.text
            assert "/accounts/sso/?next=/admin/" in answer.text
    assert who_is(sign_in(ADMIN)[0]) == ADMIN


def test_without_a_provider_there_is_no_trace_of_one(db):
    assert "/sso/" not in Client().get("/accounts/login/").text
    assert [Client().get(f"/accounts/sso/{page}").status_code for page in ("", "callback/")] == [404, 404]


def test_as_the_only_way_in(acme, provider, only_way):
    admin = User.objects.get(email=ADMIN)
    earlier, password_link, link = signed_in(admin), set_password_link(admin), invitation(acme)
    only_way()
    assert who_is(earlier) is None
    assert who_is(sign_in(ADMIN)[0]) is None
    assert 'type="password"' not in Client().get("/accounts/login/").text + Client().get(link).text
    Client().post(link, {"password": PASSWORD})
    assert not User.objects.filter(email=NEW).exists()
    with pytest.raises(CommandError, match="RUNCAP_OIDC_ONLY"):
        command("password", ADMIN)
    assert "signs in with Acme ID" in command("workspace", "create", "other", "--admin", "other@example.com")

    client, answer = provider.sign_in(provider.vouches_for(NEW), start=f"/accounts/sso/?next={link}")
    assert client.post(answer.url).url == "/w/acme/"
    assert client.get("/w/acme/").status_code == 200
    for page in (password_link, *(f"/accounts/password/{verb}/" for verb in ("set", "change", "reset"))):
        assert client.post(page).status_code == 403


def test_the_first_admin_needs_no_password_when_it_is_the_only_way_in(db, provider, only_way):
    only_way()
    client = Client()
    client.post(first_admin_link(), {"email": ADMIN, "name": "Acme", "timezone": "UTC"})
    assert who_is(client) is None
    provider.sign_in(provider.vouches_for(ADMIN), client)
    assert client.get("/").url == "/w/acme/"


SET_UP = {"ISSUER": "https://id.example.com/", "CLIENT_ID": "runcap", "CLIENT_SECRET": "hush"}


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("variables", "outcome"),
    [
        (SET_UP | {"ONLY": "True"}, "https://id.example.com apps.accounts.backends.NoPasswords"),
        (SET_UP | {"ONLY": "always"}, "RUNCAP_OIDC_ONLY must be true or false"),
        (SET_UP | {"ISSUER": "http://id.example.com"}, "RUNCAP_OIDC_ISSUER must look like"),
        ({"ONLY": "1", "CLIENT_ID": "runcap"}, "needs RUNCAP_OIDC_ISSUER and RUNCAP_OIDC_CLIENT_SECRET"),
    ],
)
def test_the_settings(installation, variables, outcome):
    installation.environment |= {f"RUNCAP_OIDC_{name}": value for name, value in variables.items()}
    show = "from django.conf import settings as s; print(s.OIDC_ISSUER, s.AUTHENTICATION_BACKENDS[0])"
    result = installation.manage("shell", "--no-imports", "-c", show)
    assert outcome in result.stdout + result.stderr
