from datetime import date

from playwright.sync_api import expect

from tests.people import member
from tests.usage.steps import live


def test_a_limit_from_suggestion_through_replay_to_forecast(page_for, workspace, api, clock, assert_accessible):
    live(api, clock, date(2027, 4, 1), [1000] * 10)
    page = page_for(member(workspace))
    page.goto("/w/acme/limits/")
    page.get_by_text("Add limit").first.click()
    page.get_by_role("link", name="Limit tokens").first.click()

    page.get_by_role("button", name="Use 1,200").click()
    expect(page.get_by_label("Maximum")).to_have_value("1,200")
    expect(page.get_by_text("1,200 would never have filled")).to_be_visible()
    page.get_by_label("Maximum").fill("5k")
    page.get_by_role("dialog").get_by_label("Period", exact=True).select_option("month")
    page.get_by_text("5,000 would have filled in 1 of the last 4 months, skipped 5 runs").click()
    expect(page.get_by_role("cell", name="Apr 5, 01:00")).to_be_visible()
    assert_accessible(page)

    page.get_by_role("button", name="Create limit").click()
    expect(page.get_by_text("May fill Apr 15")).to_be_visible()
    page.get_by_role("link", name="Acme tokens per month").click()
    page.get_by_role("link", name="Edit limit").click()
    page.get_by_label("Maximum").fill("9k")
    expect(page.get_by_text("9,000 would have filled in 1 of the last 4 months, skipped 1 run ")).to_be_visible()

    [limit] = api.results("/limits")
    api.expect(200, "PATCH", f"/limits/{limit['id']}", {"enabled": False})
    for url in (f"/w/acme/limits/{limit['id']}/", "/w/acme/limits/"):
        page.goto(url)
        expect(page.locator("main")).to_contain_text("Not active")
        expect(page.locator("main")).not_to_contain_text("Apr 15")


def test_from_a_project_down_to_its_steps_and_its_statement(page, api, assert_accessible):
    api.report(api.start(), 1234, step="draft")
    page.goto("/w/acme/usage/")
    page.get_by_label("Measure").select_option("tokens")
    expect(page.get_by_role("heading", name="Tokens each day, by project")).to_be_visible()
    page.get_by_role("link", name="core", exact=True).click()
    page.get_by_role("link", name="review", exact=True).click()
    expect(page.get_by_role("row", name="draft")).to_contain_text("1,234")
    page.get_by_text("Show each day").click()
    assert_accessible(page)

    page.get_by_role("link", name="Statements").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV statement of core").click()
    assert download.value.suggested_filename == "acme-core-2027-03-so-far.csv"
    assert '"1234"' in download.value.path().read_text()
