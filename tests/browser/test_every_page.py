"""Every page, with markup in every name: nothing is injected, axe finds nothing serious, and it fits a phone."""

import pytest

from apps.accounts.links import set_password_link
from apps.accounts.services import invite
from apps.workspaces.models import Role
from tests.console.world import addresses, fill
from tests.factories import operator
from tests.people import member, signed_in

LOOKS = {
    "light desktop": {"color_scheme": "light"},
    "dark phone": {"color_scheme": "dark", "viewport": {"width": 375, "height": 700}},
}


def check(page, url, assert_accessible):
    assert page.goto(url).status < 500, url
    assert page.locator("#injected").count() == 0, url
    assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0, url
    assert_accessible(page)


@pytest.mark.parametrize("look", LOOKS)
def test_pages_in_a_workspace(page_for, workspace, assert_accessible, look):
    world, person = fill(workspace, "ours"), member(workspace)
    page, client = page_for(person, **LOOKS[look]), signed_in(person)
    for url in addresses(world):
        response = client.get(url)
        if response.status_code == 200 and not response.streaming:
            check(page, url, assert_accessible)


@pytest.mark.parametrize("look", LOOKS)
def test_pages_outside_one_and_refusals(page_for, workspace, assert_accessible, settings, look):
    settings.EMAIL_IS_SET_UP = True
    person = member(workspace, "Members")
    stranger, page = page_for(**LOOKS[look]), page_for(person, **LOOKS[look])
    _, invitation = invite(operator(workspace), "new@example.com", Role.objects.get(name="Members"))
    for url in ("/", "/accounts/password/reset/", "/accounts/password/reset/done/", "/invitations/none/", invitation):
        check(stranger, url, assert_accessible)
    check(stranger, set_password_link(person), assert_accessible)
    for url in ("/workspaces/", "/accounts/password/change/", "/accounts/logout/", "/w/acme/limits/", "/w/none/"):
        check(page, url, assert_accessible)
