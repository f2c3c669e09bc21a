"""A cost limit, a price, and a temporary increase from request to lapse."""

import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from apps.runs.sweeping import sweep
from tests.people import member


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def test_an_admin_limits_cost_and_prices_the_model_that_had_none(page, api, assert_accessible):
    page.goto("/w/acme/limits/")
    page.get_by_text("Add limit").click()
    page.get_by_role("link", name="Limit cost").click()
    form = page.get_by_role("dialog")
    form.get_by_label("Maximum").fill("1,50")
    expect(form).to_contain_text("Write cents after a point, as in 1.50.")
    form.get_by_label("Maximum").fill("$1.5")
    expect(form).to_contain_text("= $1.50")
    form.get_by_role("button", name="Create limit").click()
    expect(row(page, "Acme cost per day")).to_contain_text("$1.50")

    run = api.start()
    api.report(run, 10_000, model="Acme/LLM 7")
    page.get_by_role("link", name="Prices").click()
    page.get_by_role("link", name="Set a price for Acme/LLM 7").click()
    form.get_by_label("Input", exact=True).fill("1.875")
    form.get_by_label("Output").fill("$5")
    assert_accessible(page)
    form.get_by_role("button", name="Create price").click()
    expect(row(page, "In force")).to_contain_text("$1.875")
    expect(page.get_by_text("Models that need a price")).to_have_count(0)

    api.post(f"/runs/{run['id']}/usage", model="Acme/LLM 7", input_tokens=0, output_tokens=102_000)
    page.goto("/w/acme/limits/")
    expect(row(page, "Acme cost per day")).to_contain_text(re.compile(r"\$1\.50.*\$1\.51.*At limit", re.DOTALL))
    page.get_by_role("link", name="Acme cost per day").click()
    page.get_by_role("link", name=run["id"]).click()
    expect(page.get_by_text("is at $1.51 of $1.50 today")).to_be_visible()
    expect(row(page, "the model had no price")).to_contain_text("$1.00")


def test_an_increase_from_request_to_lapse(page, page_for, api, workspace, clock, assert_accessible):
    limit = api.limit("1", "cost", period="month", name="Budget")
    api.report(api.start(), 12_000)
    engineer = page_for(member(workspace, "Members", email="engineer@example.com"))
    engineer.goto(f"/w/acme/runs/{api.start()['id']}/")
    engineer.get_by_role("link", name="Request increase").click()
    form = engineer.get_by_role("dialog")
    expect(form.get_by_label("Last day")).to_have_value("2027-03-31")
    form.get_by_label("Amount to add").fill("4")
    form.get_by_label("Last day").fill("2027-03-17")
    form.get_by_label("Reason").fill("Release day")
    assert_accessible(engineer)
    form.get_by_role("button", name="Send request").click()
    expect(row(engineer, "Release day")).to_contain_text("Withdraw")
    expect(engineer.get_by_role("link", name="Grant")).to_have_count(0)

    page.goto("/w/acme/limits/")
    page.get_by_role("link", name="Increases 1").click()
    row(page, "Release day").get_by_role("link", name="Grant").click()
    page.get_by_role("button", name="Grant increase").click()
    expect(row(page, "Release day")).to_contain_text("Granted")
    page.get_by_role("link", name="Budget").click()
    expect(page.get_by_text("+$4.00 until Mar 18, 00:00")).to_be_visible()
    run = api.start(lease_seconds=86_400)
    assert run["status"] == "running"

    page.get_by_role("link", name="Edit limit").click()
    page.get_by_role("button", name="Save limit").click()
    expect(page.get_by_text("Limit saved.")).to_be_visible()
    assert api.standing(limit)["maximum"] == "1.00"

    clock.move_to(datetime(2027, 3, 18, tzinfo=UTC))
    page.reload()
    expect(row(page, "Release day")).to_contain_text("Lapsed")
    expect(page.locator("#limit-status")).to_have_text("At limit")
    sweep()
    assert api.run(run)["status"] == "stopping"
