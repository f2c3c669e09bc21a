"""What admins, leads and auditors come to do."""

import csv
import re

import pytest
from playwright.sync_api import expect

from apps.projects.models import Project
from tests.api import Api
from tests.factories import WorkspaceFactory
from tests.people import member


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def test_an_admin_sets_two_budgets_in_one_form_and_sees_a_run_refused_at_the_same_figure(
    page, update, api, assert_accessible
):
    page.goto("/w/acme/limits/")
    page.get_by_text("Add limit").click()
    page.get_by_role("link", name="Limit tokens").click()
    form = page.get_by_role("dialog")
    form.get_by_label("Scope").select_option("Project")
    expect(form.get_by_role("combobox", name="Applies to")).to_be_visible()
    form.get_by_label("Applies to").select_option("core")
    form.get_by_label("Maximum").fill("1.500")
    expect(form).to_contain_text("Does 1.500 mean 1,500 or 1.5?")
    form.get_by_role("button", name="Create limit").click()
    expect(form.get_by_label("Maximum")).to_have_attribute("aria-invalid", "true")
    expect(form.get_by_label("Maximum")).to_be_focused()
    expect(form.get_by_label("Maximum")).to_have_value("1.500")

    form.get_by_label("Maximum").fill("1.5m")
    expect(form).to_contain_text("= 1,500,000")
    form.get_by_role("button", name="+ Add").click()
    second = form.get_by_role("group", name="Window 2")
    second.get_by_label("Period").select_option("Per month")
    second.get_by_label("Maximum").fill("1M")
    expect(form).to_contain_text("“core tokens per day” allows 1,500,000 tokens per day, so this limit fills before")
    assert_accessible(page)
    second.get_by_label("Maximum").fill("20 000 000")
    expect(form).not_to_contain_text("fills before")
    form.get_by_role("button", name="Create limit").click()
    expect(row(page, "Per month")).to_contain_text("20,000,000")

    api.report(api.start(), 1_512_345)
    refused = api.start()
    assert "is at 1,512,345 of 1,500,000 tokens today" in refused["message"]
    update()
    expect(row(page, "Per day")).to_contain_text(re.compile(r"1,500,000.*1,512,345.*At limit.*Mar 18", re.DOTALL))
    page.get_by_role("link", name="core tokens per day").click()
    page.get_by_role("link", name=refused["id"]).click()
    expect(page.get_by_text(refused["message"])).to_be_visible()


def test_a_lead_sees_their_project_and_its_parents_and_can_edit_nothing(page_for, api, workspace):
    api.workflow("other/job")
    api.limit(900, name="Company budget")
    api.limit(500, subject="core", name="Our budget")
    api.limit(100, subject="core/review", name="Our reviews")
    hidden = api.limit(700, subject="other", name="Their budget")
    page = page_for(member(workspace, permissions=["usageLimit.read"], projects=Project.objects.filter(slug="core")))
    names, ways_to_edit = page.get_by_role("rowheader"), page.locator("[data-dialog], main form[method=post]")

    page.goto("/w/acme/limits/")
    expect(names).to_have_text(["Company budget", "Our budget", "Our reviews"])
    expect(ways_to_edit).to_have_count(0)
    page.get_by_label("Search limits").fill("budget")
    expect(names).to_have_text(["Company budget", "Our budget"])
    expect(page).to_have_url(re.compile(r"/limits/\?search=budget$"))
    page.get_by_role("link", name="Our budget").click()
    expect(page.get_by_role("heading", name="Our budget")).to_be_visible()
    expect(ways_to_edit).to_have_text(["Request increase"])  # which someone else must grant
    assert page.goto(f"{page.url}edit/").status == 403

    page.goto("/w/acme/projects/core/workflows/review/limits/")
    expect(names).to_have_text(["Our reviews"])
    page.get_by_label("Include parent limits").check()
    expect(names.get_by_role("link")).to_have_text(["Our reviews", "Company budget", "Our budget"])
    expect(ways_to_edit).to_have_count(0)
    for path in (f"limits/{hidden['id']}/", "projects/other/limits/"):
        assert page.goto(f"/w/acme/{path}").status == 403
        expect(page.locator("body")).not_to_contain_text("Their budget")


def test_an_auditor_finds_who_raised_a_limit_and_from_what(page, page_for, api, workspace):
    api.limit(900, name="Company budget")
    api.limit(8_000_000, subject="core", name="Core budget")
    page.goto("/w/acme/projects/core/limits/?include_parents=on")
    expect(row(page, "Company budget").get_by_role("link", name="Edit")).to_have_count(0)
    page.get_by_role("link", name="Edit Core budget").click()
    page.get_by_label("Maximum").fill("12M")
    page.get_by_role("button", name="Save limit").click()
    expect(row(page, "Core budget")).to_contain_text("12,000,000")

    auditor = page_for(member(workspace, "Auditors"))
    auditor.goto("/w/acme/")
    auditor.get_by_role("link", name="Audit trail").click()
    auditor.get_by_label("Entity type").select_option("Usage limit")
    auditor.get_by_label("What changed").fill("core")
    expect(auditor.get_by_role("article")).to_have_count(2)
    change = auditor.get_by_role("article").first
    expect(change).to_contain_text("admin@example.com, on a page")
    expect(change.get_by_role("cell")).to_have_text(["8,000,000", "12,000,000"])
    with auditor.expect_download() as download:
        auditor.get_by_role("link", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert [entry["actor"] for entry in csv.DictReader(file)] == ["test key", "admin@example.com"]


def test_runs_update_by_themselves_and_can_be_cancelled(page, update, api):
    api.limit(1, "parallel", "core")
    page.goto("/w/acme/runs/")
    first, _, third = (api.start(id=name) for name in ("first", "second", "third"))
    expect(row(page, "third")).to_contain_text("2nd")
    api.finish(first)
    update()
    expect(row(page, "second")).to_contain_text("Running")
    page.get_by_role("link", name="Cancel third").click()
    page.get_by_role("button", name="Cancel run").click()
    expect(page.get_by_text("Run third is Cancelled.")).to_be_visible()
    assert api.run(third)["status"] == "cancelled"

    page.get_by_role("link", name="second", exact=True).click()
    expect(page.get_by_role("link", name="Stop run")).to_be_visible()
    api.finish({"id": "second"})
    update()
    expect(page.locator("#run-status")).to_have_text("Completed")
    expect(page.get_by_role("link", name="Stop run")).to_have_count(0)


@pytest.mark.parametrize("width", [375, 1280])
def test_a_bar_is_as_long_as_what_is_used_and_reserved(page, api, width):
    api.limit(1000)
    run = api.start()
    api.report(run, 250)
    api.call(run, estimate=100)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("/w/acme/limits/")
    whole, used, reserved = (page.locator(part).bounding_box()["width"] for part in (".bar", ".filled", ".reserved"))
    assert (used / whole, reserved / whole) == pytest.approx((0.25, 0.1), abs=0.01)


def test_a_live_page_leads_to_sign_in_when_the_session_ends(page, update, api):
    page.goto("/w/acme/runs/")
    page.context.clear_cookies()
    page.clock.fast_forward(2000)
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_steps_of_a_new_workspace_lead_to_a_capped_run(page, update):
    page.goto("/w/acme/")
    for link, label, text, button in [
        ("Add project", "Name", "Core", "Create project"),
        ("Add workflow", "Name", "Review", "Create workflow"),
        ("Limit tokens", "Maximum", "20M", "Create limit"),
        ("Create key", "Name", "Runner", "Create key"),
    ]:
        page.get_by_role("link", name=link).click()
        page.get_by_role("dialog").get_by_label(label, exact=True).fill(text)
        page.get_by_role("button", name=button).click()
    key = page.get_by_role("group", name="Key").locator("pre").inner_text()
    page.keyboard.press("Escape")
    expect(page.get_by_text("Done")).to_have_count(3)
    expect(page.get_by_role("group", name="Command")).to_contain_text('"workflow": "core/review"')
    Api(key).start()
    update()
    expect(page.get_by_text("Slots in use")).to_be_visible()


def test_switching_workspace_by_keyboard_and_the_menu_on_a_phone(page_for, workspace):
    WorkspaceFactory(slug="labs", name="Labs")
    page = page_for(member(workspace, is_superuser=True), viewport={"width": 375, "height": 700})
    page.goto("/w/acme/")
    for key in ("Tab", "Tab", "Enter", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/w/labs/")
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="Limits", exact=True).click()
    expect(page.get_by_role("heading", name="Nothing is limited yet")).to_be_visible()
