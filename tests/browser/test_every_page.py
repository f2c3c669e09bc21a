"""Every page, with long names that hold markup: nothing is injected, axe finds nothing serious, and it fits."""

import pytest

from apps.accounts.links import set_password_link
from apps.accounts.services import invite
from apps.workspaces.models import Role
from tests.browser.layout import LAPTOP, PHONE, overflowing
from tests.console.world import addresses
from tests.factories import operator
from tests.people import member

DOWNLOADS = (".csv",)
PARTS = 4  # so that the processes of a parallel run can share them


def check(page, url, assert_accessible):
    """One visit serves both looks, since the stylesheets alone make the difference."""
    response = page.goto(url)
    assert response.status < 500, url
    assert page.locator("#injected").count() == 0, url
    for scheme, size in [("light", LAPTOP), ("dark", PHONE)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0, url
        assert size == PHONE or overflowing(page) == [], url  # on a phone, a table may scroll
        assert_accessible(page)


@pytest.mark.parametrize("part", range(PARTS))
def test_pages_in_a_workspace(page_for, sample, assert_accessible, part):
    page = page_for(sample.admin)
    for url in [*addresses(sample.arguments), "/w/acme/usage/?by=model"][part::PARTS]:
        if not url.endswith(DOWNLOADS):
            check(page, url, assert_accessible)


def test_pages_outside_one_and_refusals(page_for, workspace, assert_accessible, settings):
    settings.EMAIL_IS_SET_UP = True
    person = member(workspace, "Members")
    stranger, page = page_for(), page_for(person)
    _, invitation = invite(operator(workspace), "new@example.com", Role.objects.get(name="Members"))
    for url in ("/", "/accounts/password/reset/", "/accounts/password/reset/done/", "/invitations/none/", invitation):
        check(stranger, url, assert_accessible)
    check(stranger, set_password_link(person), assert_accessible)
    for url in ("/workspaces/", "/accounts/password/change/", "/accounts/logout/", "/w/acme/limits/", "/w/none/"):
        check(page, url, assert_accessible)
