import pytest
from playwright.sync_api import expect

from apps.limits.models import Limit
from apps.projects.models import Project
from apps.runs.models import Run
from apps.workspaces.models import ApiKey, Role
from tests.factories import PASSWORD
from tests.ui.admin_site.sample import furnish, url


@pytest.fixture
def ours(db, clock):
    return furnish("ours")


def test_an_admin_signs_in_and_adds_a_limit(ours, page_for, assert_accessible):
    furnish("foreign")
    page = page_for()
    page.goto(url(Limit, "add"))
    page.locator("[name=login]").fill(ours.admin.email)
    page.locator("[name=password]").fill(PASSWORD)
    page.keyboard.press("Enter")

    page.get_by_label("Scope").select_option("project")
    page.locator("#id_project + .select2").click()
    expect(page.locator(".select2-results__option")).to_have_text(["ours project"])
    page.keyboard.press("Enter")
    page.get_by_label("Maximum").fill("1,5")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Does 1,5 mean")).to_be_visible()
    assert_accessible(page)

    page.get_by_label("Maximum").fill("20M")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("row", name="ours project tokens per month")).to_contain_text("20,000,000")
    assert_accessible(page)


@pytest.mark.parametrize(
    "options",
    [{"color_scheme": "light"}, {"color_scheme": "dark"}, {"viewport": {"width": 390, "height": 800}}],
    ids=["light", "dark", "phone"],
)
def test_each_kind_of_page_is_accessible(ours, page_for, assert_accessible, options):
    page, limit = page_for(ours.admin, **options), Limit.objects.first().pk
    for address in [
        "/admin/",
        url(Limit),
        url(Limit, "change", limit),
        url(Limit, "history", limit),
        url(Limit, "delete", limit),
        url(Run),
        url(Run, "change", Run.objects.first().pk),
        url(Run, "change", 1),
        url(Role, "change", ours.role.pk),
        url(ApiKey, "add"),
        url(Project, "permissions", ours.project.pk),
        url(Project, "permissions_manage_user", ours.project.pk, ours.admin.pk),
    ]:
        page.goto(address)
        expect(page.locator("#content")).to_be_visible()
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
