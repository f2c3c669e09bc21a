from playwright.sync_api import expect

from tests.alerts.steps import deliver


def test_from_adding_a_recipient_to_an_alert(page, update, api, mailbox, assert_accessible):
    api.limit(1000, subject="core", name="Core budget")
    page.goto("/w/acme/")
    page.get_by_role("link", name="Alerts").click()
    page.get_by_role("link", name="Add recipient").click()
    page.get_by_label("Address").fill("finance")
    page.get_by_role("button", name="Add recipient").click()
    expect(page.get_by_text("Give one email address")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("Address").fill("finance@example.com")
    page.get_by_role("button", name="Add recipient").click()

    page.get_by_role("button", name="Send test alert").click()
    expect(page.get_by_text("A test alert is queued.")).to_be_visible()
    deliver()
    update()
    expect(page.get_by_role("row", name="Test alert")).to_contain_text("Delivered")
    assert (mailbox.subjects, mailbox.envelopes) == (["Acme: Test alert"], [["finance@example.com"]])
    assert_accessible(page)

    page.goto("/w/acme/alerts/thresholds/")
    page.get_by_role("link", name="Add threshold").click()
    page.get_by_label("Usage (%)").fill("50")
    page.get_by_label("Limit", exact=True).select_option(label="Core budget")
    page.get_by_role("button", name="Add threshold").click()
    expect(page.get_by_text("The threshold is added.")).to_be_visible()
    api.report(api.start(), 500)
    deliver()
    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("link", name="Core budget has reached 50%")).to_be_visible()
    assert mailbox.subjects[1:] == ["Acme: Core budget has reached 50%"]
    assert_accessible(page)
