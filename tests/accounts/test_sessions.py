"""What ends a person's sessions, and who keeps access without a role."""

import pytest
from django.contrib.auth.base_user import AbstractBaseUser

from apps.accounts.managing import update_person
from apps.workspaces.access import person_access
from apps.workspaces.actors import Via
from apps.workspaces.models import Membership, User
from tests.accounts.steps import command, sign_in, turn_on_two_factor, who_is
from tests.console.forms import submit
from tests.factories import UserFactory
from tests.people import member, signed_in

EMAIL = "person@example.com"


@pytest.fixture
def person(workspace):
    member(workspace)
    return member(workspace, email=EMAIL)


@pytest.mark.parametrize("switched_off_before_the_upgrade", [False, True])
def test_switching_an_account_on_again_revives_no_session(workspace, person, switched_off_before_the_upgrade):
    session, access = signed_in(person), person_access(UserFactory(is_superuser=True), workspace.pk, Via.ADMIN)
    if switched_off_before_the_upgrade:
        User.objects.filter(pk=person.pk).update(is_active=False)
    update_person(access, person, is_active=False)
    update_person(access, person, is_active=True)
    assert who_is(session) is None
    session, _ = sign_in(EMAIL)
    update_person(access, person, name="Renamed")
    assert who_is(session) == EMAIL


def test_a_second_factor_ends_the_other_sessions_and_a_reset_ends_all(person):
    (here, _), (elsewhere, _) = sign_in(EMAIL), sign_in(EMAIL)
    turn_on_two_factor(here)
    assert (who_is(here), who_is(elsewhere)) == (EMAIL, None)
    command("account", "reset-two-factor", EMAIL)
    assert who_is(here) is None


def test_unlinking_an_identity_ends_the_sessions(person):
    person.socialaccount_set.create(provider="https://issuer.invalid", uid="1")
    session = signed_in(person)
    command("account", "unlink-sso", EMAIL)
    assert who_is(session) is None


def test_sessions_from_before_the_upgrade_stay(person):
    assert person.get_session_auth_hash() == AbstractBaseUser.get_session_auth_hash(person)


def test_an_operator_is_marked_and_is_not_said_to_lose_access(workspace, person):
    admin, operator = signed_in(person), member(workspace, email="root@example.com", is_superuser=True)
    removal = f"/w/acme/security/members/{Membership.objects.get(user=operator).pk}/remove/"
    assert admin.get("/w/acme/security/").text.count('<span class="tag">Operator</span>') == 1
    assert all(words in admin.get(removal).text for words in ("keeps access", "turns off Operator"))
    submit(admin, removal)
    members = admin.get("/w/acme/security/")
    assert "keeps access as an operator" in members.text
    assert "1 operator is not a member of this workspace." in members.text
    assert "root@example.com" not in admin.get("/w/acme/security/").text
    assert "not a member of this workspace: root@example.com." in signed_in(operator).get("/w/acme/security/").text
