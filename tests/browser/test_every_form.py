"""What every form promises. Each is opened once, and that visit checks every promise that applies to it.

1. A stale form keeps someone else's change, and shows a real clash.
2. Sent twice, it is done once.
3. A confirmation names its object, and asks again if that has changed.
4. A failure is shown beside the button, and what was typed stays.
5. Typing and focus survive a live update.
6. With long names on a laptop's screen, the buttons are in view and nothing overflows.
"""

from contextlib import contextmanager

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from apps.ui.form_views import ConfirmPage, EditPage
from tests.browser.form_table import ACCOUNT_FORMS, FORMS, WITHOUT_A_FORM
from tests.browser.layout import LAPTOP, overflowing
from tests.browser.sample import WORD
from tests.browser.snapshots import Snapshot, stored
from tests.console.forms import forms_in, send
from tests.console.world import all_routes
from tests.people import signed_in
from tests.policies.calls import refund

LIVE_PAGE = "/w/acme/plan/"
OPEN_IN_DIALOG = """url => {
    const link = Object.assign(document.createElement("a"), {href: url});
    link.dataset.dialog = "";
    document.body.append(link);
    link.click();
}"""
VALUES_AND_FOCUS = """form =>
    [[...new FormData(form)], document.activeElement.name, form.contains(document.activeElement)]"""


def test_every_form_is_in_the_table():
    routes = [(route, name, view) for route, name, _, view in all_routes() if name != "None"]
    views = {name: view.view_class for route, name, view in routes if route.startswith("w/")}
    assert FORMS.keys() == {name for name, view in views.items() if hasattr(view, "post")}
    for name, row in FORMS.items():
        assert (row.theirs is not None) == issubclass(views[name], EditPage), name
        assert row.change or row.only_once or not issubclass(views[name], ConfirmPage), name
    others = {name for route, name, _ in routes if not route.startswith(("w/", "admin/", "api/"))}
    assert ACCOUNT_FORMS.keys() == others - WITHOUT_A_FORM


@pytest.mark.parametrize("name", FORMS)
def test_a_form_in_a_workspace(page_for, sample, name):
    row, url, colleague = FORMS[name], sample.url(name), signed_in(sample.colleague)
    typed, page = _filled_in(row.typed, sample), page_for(sample.admin, viewport=LAPTOP)
    page.clock.pause_at(0)
    page.goto(LIVE_PAGE if row.in_dialog else url)
    form = OpenForm(page, row.in_dialog)

    def is_update(request):
        return request.resource_type == "fetch" and request.url == page.url

    with held_back(page, is_update) as updates:
        with page.expect_request(is_update):  # it is asked for before the form is used, and arrives during its use
            page.clock.fast_forward(15_000)
        if row.in_dialog:
            form.open(url)
        check_it_fits(form)
        form.type(typed)
        refund(sample.api, 60_000, "another")
        check_it_survives_an_update(form, updates.pop())

    check_failures_are_shown(form)

    if row.change or row.only_once:
        assert WORD in form.container.text_content()
    if row.change:
        row.change(sample)
        check_it_is_refused(form, "This has changed since you opened it")
    if row.only_once:
        before = Snapshot()
        assert send(colleague, colleague.get(url), typed).status_code == 302
        is_redrawn = "runcap-page" in check_it_is_refused(form).headers
        before.restore()
        if is_redrawn:  # it now shows what the colleague did, which has been undone
            form.open(url)
            form.type(typed)

    if row.theirs is not None:
        check_a_clash_is_shown(form, colleague, url, typed)
        assert send(colleague, colleague.get(url), _filled_in(row.theirs, sample)).status_code == 302
        expected = _shown(colleague, url) | {field: [value] for field, value in typed.items()}

    check_it_is_done_once(form, row.when_resent)
    if row.theirs is not None:
        assert _shown(colleague, url) == expected


@pytest.mark.parametrize("name", ACCOUNT_FORMS)
def test_a_form_outside_a_workspace(page_for, settings, name):
    """None of these edits stored values, has an object to confirm, or is on a page that updates by itself."""
    settings.EMAIL_IS_SET_UP = True
    row = ACCOUNT_FORMS[name]
    client, typed = row.prepare()
    page = page_for(client, viewport=LAPTOP)
    page.goto(row.link() if row.link else reverse(name))
    form = OpenForm(page)
    check_it_fits(form)
    form.type(typed(page) if callable(typed) else typed)
    check_failures_are_shown(form)
    if name == "workspaces":
        check_it_is_done_once(form, "had already been sent")
    else:  # the server keeps no record of a form that may hold a password
        with held_back(page, _is_submission) as sent:
            form.double_click()
            (only,) = sent
            only.fallback()
    page.wait_for_url(row.leads_to)


class OpenForm:
    def __init__(self, page, in_dialog=False):
        self.page, self.in_dialog = page, in_dialog
        self.container = page.locator("dialog" if in_dialog else "main")
        self.element = self.container.locator("form[method=post]").first
        buttons = self.element.locator(".form-actions button, :scope > button")
        self.button = buttons.filter(has_not_text="Review and publish").first  # which leads on to another form

    def open(self, url):
        if self.in_dialog:
            self.page.evaluate(OPEN_IN_DIALOG, url)
            self.wait_for_requests()
        else:
            self.page.goto(url)

    def field(self, name):
        return self.element.locator(f"[name='{name}']")

    def type(self, values):
        self.button.focus()
        for name, value in values.items():
            kind = self.field(name).first.evaluate("field => field.type")
            if kind == "radio":
                self.field(name).and_(self.page.locator(f"[value='{value}']")).check()
            elif kind == "select-one":
                self.field(name).select_option(value)
            else:
                self.field(name).fill(value)

    def values(self):
        return self.element.evaluate(VALUES_AND_FOCUS)[0]

    def submit(self):
        """Returns the answer, once the page has dealt with it and would take another click."""
        with self.page.expect_response(lambda response: _is_submission(response.request)) as answer:
            self.button.click()
        self.wait_for_requests()
        self.page.clock.run_for(700)
        return answer.value

    def double_click(self):
        with self.page.expect_request(_is_submission):
            self.button.dblclick()
        self.page.evaluate("fetch('/static/ui/logo.svg').then(() => {})")  # a second request would be ahead of this

    def wait_for_requests(self):
        expect(self.page.locator(".htmx-request")).to_have_count(0)

    def expect_failure(self, text):
        notice = self.element.locator(".form-actions .failure, :scope.page-button > .failure")
        expect(notice).to_contain_text(text)
        expect(notice).to_be_in_viewport(ratio=0.99)
        expect(self.button).to_be_in_viewport(ratio=0.99)


def check_a_clash_is_shown(form, colleague, url, typed):
    ((name, value),) = typed.items()
    send(colleague, colleague.get(url), {name: "41"})
    before = stored()
    form.submit()
    expect(form.element.locator(".error")).to_contain_text("Someone else changed this to “")
    expect(form.field(name)).to_have_value(value)
    assert stored() == before


def check_it_is_done_once(form, when_resent):
    """A double click sends it once. The answer is lost on its way back, so the person sends it again."""
    with held_back(form.page, _is_submission) as sent:
        form.double_click()
        (only,) = sent
        answer = only.fetch()
        assert answer.ok, answer.text()
        only.abort()
    form.expect_failure("did not answer")
    after_one = stored()
    form.button.click()
    expect(form.page.get_by_text(when_resent).last).to_be_visible()
    assert stored() == after_one


def check_it_is_refused(form, reason=""):
    before = stored()
    answer = form.submit()
    assert answer.status in (404, 409)
    alert = form.container.get_by_role("alert").last
    expect(alert).to_contain_text(reason)
    expect(alert).to_be_in_viewport()
    assert stored() == before
    return answer


def check_failures_are_shown(form):
    typed = form.values()
    form.page.context.set_offline(True)
    form.button.click()
    form.expect_failure("did not answer")
    form.page.context.set_offline(False)
    form.page.route("**", lambda route: route.fulfill(status=502, content_type="text/html", body="<h1>Proxy</h1>"))
    form.button.click()
    form.expect_failure("an error (502)")
    form.page.unroute("**")
    assert form.values() == typed


def check_it_survives_an_update(form, update):
    before = form.element.evaluate(VALUES_AND_FOCUS)
    assert before[-1], "the focus is not in the form"
    with form.page.expect_request_finished(lambda request: request == update.request):
        update.fallback()
    if not form.in_dialog:  # behind a dialog the page holds still
        expect(form.page.get_by_role("link", name="Approvals")).to_contain_text("2")
    form.page.clock.run_for(1000)  # the form's own previews follow the typing
    form.wait_for_requests()
    assert form.element.evaluate(VALUES_AND_FOCUS) == before


def check_it_fits(form):
    expect(form.button).to_be_in_viewport(ratio=0.99)
    assert overflowing(form.page) == []


@contextmanager
def held_back(page, is_wanted):
    """Gives the list of the wanted requests, which go no further until the test lets them."""
    held = []
    page.route("**", lambda route: held.append(route) if is_wanted(route.request) else route.fallback())
    yield held
    page.unroute("**")


def _is_submission(request):
    """Some forms also post for a preview."""
    return request.method == "POST" and not any(mark in request.post_data for mark in ("intent=", "do=check"))


def _filled_in(values, sample):
    def fill_in(text):
        return text.format_map(sample.arguments) if isinstance(text, str) else text

    return {fill_in(name): fill_in(value) for name, value in values.items()}


def _shown(client, url):
    values = forms_in(client.get(url))[0][1]
    return {name: value for name, value in values.items() if name not in ("csrfmiddlewaretoken", "shown_values")}
