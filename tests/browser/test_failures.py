"""Requests that fail in particular ways, and live pages while someone is using them."""

from playwright.sync_api import expect

from apps.workspaces.models import User
from tests.api import Api
from tests.people import signed_in
from tests.policies.calls import publish, refund, refunds


def test_an_ended_session_loses_nothing_that_was_typed(page, settings, live_server):
    page.goto("/w/acme/settings/")
    page.get_by_label("Workspace name").fill("Renamed")
    page.context.clear_cookies(name=settings.SESSION_COOKIE_NAME)
    page.get_by_role("button", name="Save settings").click()
    expect(page.get_by_role("alert")).to_contain_text("You have been signed out.")

    page.context.clear_cookies()  # signing in replaces the CSRF cookie too
    session = signed_in(User.objects.get(email="admin@example.com")).cookies[settings.SESSION_COOKIE_NAME]
    page.context.add_cookies([{"name": session.key, "value": session.value, "url": live_server.url}])
    page.get_by_role("button", name="Save settings").click()
    expect(page.get_by_text("Settings saved.")).to_be_visible()
    expect(page.get_by_label("Workspace name")).to_have_value("Renamed")


def test_a_limit_that_was_removed_says_so_in_the_form(page, api):
    limit = api.limit(1000)
    page.goto(f"/w/acme/limits/{limit['id']}/")
    page.get_by_role("link", name="Edit limit").click()
    page.get_by_label("Limit name").fill("Mine")
    api.delete(f"/limits/{limit['id']}")
    page.get_by_role("button", name="Save limit").click()
    expect(page.locator("dialog .failure")).to_contain_text("There is no limit")
    expect(page.get_by_label("Limit name")).to_have_value("Mine")


def test_a_dialog_that_cannot_open_says_so(page, api):
    page.goto("/w/acme/projects/")
    page.route("**/w/**", lambda route: route.abort())
    page.get_by_role("link", name="Add project").click()
    expect(page.locator("dialog")).to_contain_text("did not answer")


def test_updates_that_fail_are_no_longer_promised(page, update, api):
    page.goto("/w/acme/runs/")
    page.route("**/w/**", lambda route: route.abort())
    page.clock.fast_forward(2000)
    expect(page.get_by_text("may be out of date")).to_be_in_viewport()
    expect(page.get_by_text("Updates by itself")).to_be_hidden()
    page.unroute("**/w/**")
    update()
    expect(page.get_by_text("Updates by itself")).to_be_visible()


def test_a_search_survives_a_refresh_and_a_removal(page, update, api):
    api.limit(1000, name="Alpha")
    api.limit(2000, period="week", name="Beta")
    api.limit(3000, period="month", name="Beta too")
    page.goto("/w/acme/limits/")
    page.get_by_role("searchbox").fill("Beta")
    page.clock.fast_forward(5000)
    expect(page.get_by_role("link", name="Alpha", exact=True)).to_have_count(0)
    api.limit(4000, subject="core", name="Beta three")
    update()
    expect(page.get_by_role("link", name="Beta three")).to_be_visible()
    expect(page.get_by_role("link", name="Alpha", exact=True)).to_have_count(0)
    page.get_by_role("link", name="Beta too").click()
    page.get_by_role("link", name="Remove", exact=True).click()
    page.get_by_role("button", name="Remove limit").click()
    expect(page.get_by_text("Limit removed.")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("Beta")


def test_focus_stays_and_updates_go_on_after_escape(page, update, api):
    run = api.start()
    page.goto(f"/w/acme/runs/{run['id']}/")
    stop = page.get_by_role("link", name="Stop run")
    stop.press("Enter")
    expect(page.locator("dialog form")).to_be_visible()
    page.keyboard.press("Escape")
    api.report(run, 4321)
    update()
    expect(page.locator("#run")).to_contain_text("4,321")
    expect(stop).to_be_focused()


def test_a_row_does_not_change_under_the_pointer(page, update, api):
    first, second = api.start(id="first"), api.start(id="second")
    page.goto("/w/acme/runs/")
    buttons = page.locator("#now tbody .button")
    buttons.first.hover()
    aimed_at = buttons.first.get_attribute("href")
    api.finish(first if "first" in aimed_at else second)
    update()
    expect(page.locator("#paused")).to_be_visible()
    assert buttons.first.get_attribute("href") == aimed_at
    page.mouse.move(5, 5)
    update()
    expect(buttons).to_have_count(1)


def test_a_limits_heading_and_the_sidebars_counts_stay_fresh(page, update, api):
    limit = api.limit(1000)
    page.goto(f"/w/acme/limits/{limit['id']}/")
    api.edit(limit, name="Renamed")
    update()
    expect(page.get_by_role("heading", level=1)).to_have_text("Renamed")

    page.goto("/w/acme/settings/")
    api.create(f"/limits/{limit['id']}/increase-requests", amount=5, until="2027-03-18", reason="A launch")
    update(15)
    expect(page.locator("#sections .count")).to_have_text("1")


def test_the_admins_form_outlives_a_cut_network(page, api):
    limit = api.limit(1000)
    page.goto(f"/admin/limits/limit/{limit['id']}/change/")
    page.get_by_label("Maximum").fill("2000")
    page.route("**/admin/**", lambda route: route.abort())
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("did not answer")).to_be_in_viewport()
    page.unroute("**/admin/**")
    page.get_by_role("button", name="Save", exact=True).dblclick()
    expect(page.get_by_text("was changed successfully")).to_be_visible()
    assert api.standing(limit)["maximum"] == 2000


def test_a_card_does_not_change_under_the_pointer(page, update, api, workspace):
    publish(api, refunds())
    for name in ("first", "second"):
        refund(api, 60_000, name, id=name)
    page.goto("/w/acme/approvals/")
    button = page.get_by_role("link", name="Approve").first
    button.hover()
    aimed_at = button.get_attribute("href")
    colleague = Api.of(workspace, name="colleague")
    colleague.post(f"/decisions/{'first' if 'first' in aimed_at else 'second'}/approval", approve=False)
    update()
    expect(page.get_by_role("link", name="Approvals")).to_contain_text("1")
    assert page.evaluate("document.querySelector('a.button:hover')?.getAttribute('href')") in (aimed_at, None)


def test_typing_outlives_a_slow_change_of_scope(page, api):
    held = []
    page.goto("/w/acme/limits/new/tokens/")
    page.route(
        "**/w/**",
        lambda route: held.append(route) if "reshape" in (route.request.post_data or "") else route.fallback(),
    )
    with page.expect_request(lambda request: "reshape" in (request.post_data or "")):
        page.get_by_label("Scope").select_option("project")
    page.get_by_label("Maximum").fill("123456")
    held[0].fallback()
    expect(page.locator("#id_subject")).to_be_attached()
    expect(page.get_by_label("Maximum")).to_have_value("123456")


def test_a_search_that_failed_is_sent_again(page, update, api):
    api.limit(1000, name="Alpha")
    page.goto("/w/acme/limits/")
    page.route("**/w/**", lambda route: route.abort())
    page.get_by_role("searchbox").fill("Beta")
    expect(page.get_by_text("may be out of date")).to_be_visible()
    page.unroute("**/w/**")
    page.clock.fast_forward(5000)
    expect(page.get_by_text("No limit matches")).to_be_visible()
