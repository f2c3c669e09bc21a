import pyotp
import pytest
from playwright.sync_api import expect

from apps.accounts.services import invite
from apps.workspaces.selectors import role_by_name
from tests.accounts.provider import provider, running_provider  # noqa: F401
from tests.factories import PASSWORD, WorkspaceFactory, operator
from tests.people import member


@pytest.fixture
def acme(page_for):
    """Unlike `workspace`, it leaves the time running, as it does at the provider."""
    return WorkspaceFactory(slug="acme", name="Acme")


def test_someone_invited_joins_through_the_provider(page_for, acme, provider, assert_accessible):  # noqa: F811
    access, page = operator(acme), page_for()
    page.goto(invite(access, "new@example.com", role_by_name(access, "Members"))[1])
    assert_accessible(page)
    page.get_by_role("link", name="Continue with Acme ID").click()
    page.get_by_label("Username").fill(provider.vouches_for("new@example.com"))
    page.get_by_role("button", name="Next").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("heading", name="The provider did not sign you in")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name="Try again").click()
    page.get_by_role("button", name="Authorize").click()
    page.get_by_role("button", name="Accept invitation").click()
    page.wait_for_url("**/w/acme/")

    page.get_by_text("new@example.com").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto("/w/acme/runs/")
    assert_accessible(page)
    page.get_by_role("link", name="Continue with Acme ID").click()
    page.get_by_role("button", name="Authorize").click()
    page.wait_for_url("**/w/acme/runs/")


def test_two_factor_is_set_up_from_the_account_menu_and_guards_the_admin(page_for, acme, assert_accessible):
    page = page_for(member(acme, email="admin@example.com"))
    page.goto("/w/acme/")
    page.get_by_text("admin@example.com").click()
    page.get_by_role("link", name="Sign-in and security").click()
    assert_accessible(page)
    page.get_by_role("link", name="Set up two-factor sign-in").click()
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Confirm").click()
    page.get_by_text("Enter a key instead").click()
    assert_accessible(page)
    app = pyotp.TOTP(page.locator("pre").inner_text().replace(" ", ""))
    page.get_by_label("Code", exact=True).fill(app.now())
    page.get_by_role("button", name="Turn on").click()
    expect(page.get_by_role("heading", name="Your recovery codes")).to_be_visible()
    assert_accessible(page)
    recovery_code = page.locator("pre").inner_text().split()[0]

    page = page_for()
    page.goto("/admin/")
    page.get_by_label("Email").fill("admin@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_label("Code").fill(recovery_code)
    assert_accessible(page)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/admin/")


def test_signing_in_after_mistakes_leads_to_the_page_that_was_wanted(page_for, acme, settings):
    settings.ACCOUNT_RATE_LIMITS = {"login": "2/m/ip"}
    page, person = page_for(), member(acme)
    page.goto("/w/acme/runs/")
    page.get_by_label("Email").fill(person.email)
    for password, said in [("wrong", "do not match"), ("", "required"), (PASSWORD, "too many attempts")]:
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("form")).to_contain_text(said)
    settings.ACCOUNT_RATE_LIMITS = {}
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/w/acme/runs/")


def test_a_new_workspaces_name_stays_when_the_session_has_ended(page_for, acme, settings):
    page = page_for(member(acme, is_superuser=True))
    page.goto("/workspaces/")
    page.get_by_label("Workspace name").fill("Labs")
    page.context.clear_cookies(name=settings.SESSION_COOKIE_NAME)
    page.get_by_role("button", name="Create workspace").click()
    expect(page.get_by_role("alert")).to_contain_text("You have been signed out.")
    expect(page.get_by_label("Workspace name")).to_have_value("Labs")
