from playwright.sync_api import expect

from apps.accounts.links import first_admin_link
from apps.workspaces.models import Workspace
from tests.factories import PASSWORD


def test_the_first_admin_sets_up_signs_out_and_signs_in(page_for, assert_accessible):
    page, link = page_for(timezone_id="Europe/Paris"), first_admin_link()
    page.goto(link)
    assert_accessible(page)
    page.get_by_label("Email").fill("Admin@Example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_label("Workspace name").fill("Acme Inc.")
    page.get_by_role("button", name="Create account").click()
    page.wait_for_url("**/w/acme-inc/")
    assert Workspace.objects.get().timezone == "Europe/Paris"
    assert_accessible(page)

    page.get_by_text("admin@example.com").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.goto(link).status == 404

    page.goto("/w/acme-inc/settings/")
    assert_accessible(page)
    page.get_by_label("Email").fill("ADMIN@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_label("Workspace name")).to_have_value("Acme Inc.")
