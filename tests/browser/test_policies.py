from playwright.sync_api import expect

from tests.policies.calls import draft, path, publish, refund, refunds, standing


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def row(page, name):
    return page.get_by_role("group", name=name, exact=True)


def test_write_test_publish_restart_and_approve(page, api, assert_accessible):
    page.goto("/w/acme/policies/")
    page.get_by_role("link", name="Cap a sum per customer").click()
    row(page, "Counter 1").get_by_label("Counter name").fill("paid_back")
    press(page, "Add rule")
    second = row(page, "Rule 2")
    expect(second.get_by_label("If", exact=True)).to_be_focused()
    second.get_by_label("Rule name").fill("large")
    second.get_by_label("If", exact=True).select_option(label="paid_back, in this request alone")
    second.get_by_label("Value").fill("50k")
    second.get_by_label("Then").select_option("Require approval")
    expect(second).to_contain_text("counters.paid_back.delta > 50000")

    page.get_by_label("Settled").fill("199,950")
    press(page, "Run test")
    expect(page.locator(".trial-answer")).to_contain_text("Blocked. Rule daily-cap of policy Refunds matched.")
    assert_accessible(page)
    assert api.results("/policies") == []

    press(page, "Review and publish")
    press(page, "Publish")
    expect(page.get_by_text("Version 1 is in force.")).to_be_visible()
    assert refund(api, 100)["policies"]["refunds"]["counters"]["paid_back"]["projected"] == 100

    page.get_by_role("link", name="Edit and test").click()
    page.get_by_label("Over the last").fill("48")
    press(page, "Review and publish")
    expect(page.get_by_text("paid_back: Its window changed.")).to_be_visible()
    press(page, "Publish")
    expect(page.get_by_text("Tick this to publish.")).to_be_visible()
    assert_accessible(page)
    assert api.get("/policies/refunds")["version"] == 1
    page.get_by_label("Restart these counters at zero").check()
    press(page, "Publish")
    expect(page.get_by_text("Version 2 is in force.")).to_be_visible()

    waiting = refund(api, 60_000)
    page.get_by_role("link", name="Approvals").click()
    expect(page.get_by_role("article")).to_contain_text("Counter paid_back is at 0 over 2 days for customer c1")
    assert_accessible(page)
    page.get_by_role("link", name="Approve", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text(waiting["id"])
    assert_accessible(page)
    page.get_by_label("Note").fill("Checked with the courier")
    press(page, "Approve")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    approved = api.get(path(waiting))
    assert (approved["directive"], approved["approval"]["note"]) == ("go", "Checked with the courier")


def test_a_mistake_shows_at_its_condition_and_what_was_typed_stays(page, api):
    publish(api)
    page.goto("/w/acme/policies/refunds/edit/")
    rule = row(page, "Rule 2")
    rule.get_by_label("If", exact=True).select_option("cel")
    source = rule.get_by_label("Condition in CEL")
    expect(source).to_have_value("counters.refunded.delta > 50000")
    source.fill("counters.refund.delta > 5")
    expect(rule.locator(".feedback")).to_contain_text("no counter 'refund'. Did you mean refunded?")
    press(rule, "Move up")
    rule = row(page, "Rule 1")
    expect(rule.get_by_label("Rule name")).to_have_value("large")
    press(page, "Save draft")
    source = rule.get_by_label("Condition in CEL")
    expect(source).to_be_focused()
    expect(source).to_have_value("counters.refund.delta > 5")
    source.fill("attributes.amount > 5 && attributes.customer != 'vip'")
    expect(rule.locator(".feedback .error")).to_have_count(0)
    rule.get_by_label("Rule name").press("Enter")
    expect(page.get_by_text("The draft was saved.")).to_be_visible()
    assert [rule["name"] for rule in api.get("/policies/refunds")["draft"]["rules"]] == ["large", "daily-cap"]


def test_each_switch_to_cel_starts_from_the_menus(page, api):
    publish(api)
    page.goto("/w/acme/policies/refunds/edit/")
    rule = row(page, "Rule 2")
    for value in ("7", "8"):
        rule.get_by_label("If", exact=True).select_option("c1.held")
        rule.get_by_label("Value").fill(value)
        rule.get_by_label("If", exact=True).select_option("cel")
        expect(rule.get_by_label("Condition in CEL")).to_have_value(f"counters.refunded.held > {value}")


def holding_back(page, command):
    """The requests of this button, which go no further until the test lets them."""
    held = []

    def handle(route):
        is_wanted = f"do={command}" in (route.request.post_data or "")
        held.append(route) if is_wanted else route.continue_()

    page.route("**/edit/", handle)
    return held


def test_typing_and_saving_outlast_a_slow_test(page, api):
    publish(api)
    page.goto("/w/acme/policies/refunds/edit/")
    held, name = holding_back(page, "test"), page.get_by_label("Name", exact=True)
    press(page, "Run test")
    name.fill("Typed eanwhile")
    name.evaluate("field => field.setSelectionRange(6, 6)")
    held.pop().continue_()
    expect(page.get_by_text("Something has changed. Run the test again.")).to_be_visible()
    page.keyboard.type("m")
    expect(name).to_have_value("Typed meanwhile")
    press(page, "Run test")
    press(page, "Save draft")
    expect(page.get_by_text("The draft was saved.")).to_be_visible()
    assert api.get("/policies/refunds")["name"] == "Typed meanwhile"


def test_a_button_pressed_during_a_request_waits_for_it(page, api):
    publish(api)
    page.goto("/w/acme/policies/refunds/edit/")
    held = holding_back(page, "up")
    press(row(page, "Rule 2"), "Move up")
    press(page, "Save draft")
    held.pop().continue_()
    expect(page.get_by_text("The draft was saved.")).to_be_visible()
    assert [rule["name"] for rule in api.get("/policies/refunds")["draft"]["rules"]] == ["large", "daily-cap"]


def test_two_people_in_one_draft_see_the_clash(page, api, assert_accessible):
    publish(api)
    page.goto("/w/acme/policies/refunds/edit/")
    page.get_by_label("Name", exact=True).fill("Mine")
    draft(api, refunds(name="Theirs"))
    press(page, "Save draft")
    expect(page.get_by_role("alert")).to_contain_text("Name: Theirs")
    assert_accessible(page)
    press(page, "Replace it with mine")
    expect(page.get_by_text("The draft was saved.")).to_be_visible()
    page.get_by_role("link", name="Discard draft").click()
    press(page, "Discard draft")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Refunds")


def test_leaving_with_unsaved_changes_asks_first(page, api):
    publish(api)
    page.goto("/w/acme/policies/refunds/edit/")
    page.get_by_label("Name", exact=True).click()
    page.keyboard.type("!")
    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.accept()))
    page.get_by_role("link", name="Versions").click()
    expect(page.get_by_text("In force")).to_be_visible()
    assert asked == ["beforeunload"]


def test_what_was_typed_outlives_the_policy(page, api):
    publish(api)
    page.goto("/w/acme/policies/refunds/edit/")
    page.get_by_label("Name", exact=True).fill("Typed so far")
    api.delete("/policies/refunds")
    press(page, "Save draft")
    expect(page.get_by_role("alert")).to_contain_text("There is no policy 'refunds'.")
    expect(page.get_by_label("Name", exact=True)).to_have_value("Typed so far")


def test_resolve_a_hold(page, api):
    publish(api)
    refund(api, 100)
    page.goto("/w/acme/policies/-/holds/")
    page.get_by_role("link", name="Resolve ").last.click()
    page.get_by_label("It was carried out: count it").check()
    page.get_by_label("Actual amount").fill("80")
    page.get_by_label("Reason").fill("The bank shows 80")
    press(page, "Resolve hold")
    expect(page.get_by_text("No unresolved holds")).to_be_visible()
    assert standing(api) == (80, 0)
