from playwright.sync_api import expect

from tests.events.steps import deliver, release


def test_a_webhook_from_adding_to_removing(page, update, api, receiver, assert_accessible):
    page.goto("/w/acme/settings/")
    page.get_by_role("link", name="Webhooks").click()
    expect(page.get_by_text("No webhooks yet")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name="Add webhook").click()
    page.get_by_label("URL", exact=True).fill("localhost/hook")
    page.get_by_role("button", name="Add webhook").click()
    expect(page.get_by_text("begins with https://")).to_be_visible()
    assert_accessible(page)
    page.get_by_label("URL", exact=True).fill(receiver.url)
    page.get_by_label("Name").fill("Dispatcher")
    page.get_by_role("button", name="Add webhook").click()
    secret = page.get_by_text("whsec_").inner_text()
    assert_accessible(page)
    page.get_by_role("link", name="Done").click()

    page.get_by_role("button", name="Send test event").click()
    expect(page.get_by_text("A test event is queued.")).to_be_visible()
    receiver.statuses = [204, 503]
    release(api)
    deliver()
    update()
    expect(page.get_by_role("row", name="run.released")).to_contain_text("Answered 503.")
    assert_accessible(page)
    page.get_by_role("link", name="run.released").click()
    expect(page.get_by_role("button", name="Send again now")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Send again now").click()
    expect(page.get_by_text("The event is queued.")).to_be_visible()
    deliver()
    update()
    expect(page.get_by_role("row", name="run.released")).to_contain_text("Delivered")
    assert [event["type"] for event in receiver.verified(secret)] == ["webhook.test", "run.released", "run.released"]

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("This webhook is on").uncheck()
    page.get_by_role("button", name="Save webhook").click()
    expect(page.get_by_text("This webhook is off.")).to_be_visible()
    page.get_by_role("link", name="Webhooks").click()
    expect(page.get_by_role("row", name="Dispatcher")).to_contain_text("Off")
    assert_accessible(page)
    page.get_by_role("link", name="Dispatcher").click()
    page.get_by_role("link", name="Remove").click()
    page.get_by_role("button", name="Remove webhook").click()
    expect(page.get_by_text("No webhooks yet")).to_be_visible()
