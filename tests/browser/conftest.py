"""A real Chromium against a live server that shares the test's database, so `workspace` and `api` work too."""

import shutil

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.db import connections
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from apps.runs.enforcement.recount import differences
from apps.workspaces.locks import peek
from tests.browser.sample import Sample
from tests.browser.snapshots import Snapshot
from tests.people import member, signed_in
from tests.tools import require_programs

expect.set_options(timeout=15_000)

CHROMIUM = "chromium-headless-shell"  # a full Chromium takes a second to open each window
# No page lives long enough to repay an emulated GPU or the optimising compilers.
CHROMIUM_FLAGS = ["--disable-gpu", "--js-flags=--max-opt=1"]
SERIOUS_VIOLATIONS = """async () => {
    const isSerious = ({impact}) => ["serious", "critical"].includes(impact);
    const {violations} = await axe.run({resultTypes: ["violations"]});
    return violations.filter(isSerious).map(({id, nodes}) => [id, nodes[0].html.slice(0, 200)]);
}"""


@pytest.fixture(scope="package")
def browser(django_db_setup):
    require_programs(CHROMIUM)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django would take for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield playwright.chromium.launch(executable_path=shutil.which(CHROMIUM), args=CHROMIUM_FLAGS)
        connections.close_all()


@pytest.fixture(scope="package")
def empty_database(browser, django_db_blocker):
    with django_db_blocker.unblock():
        return Snapshot()


@pytest.fixture
def db(empty_database, django_db_blocker):
    """Replaces pytest-django's. The server's threads see only what is committed, so there is no rollback."""
    with django_db_blocker.unblock():
        yield
        empty_database.restore()


@pytest.fixture
def transactional_db(db):
    """Replaces pytest-django's, which `live_server` would use to flush every table."""


@pytest.fixture(scope="package")
def samples():
    return {}


@pytest.fixture
def sample(db, clock, samples):
    """One of everything, with long names. The first test that needs it makes it, and the others get a copy."""
    if not samples:
        samples.update(sample=Sample(), snapshot=Snapshot())
    samples["snapshot"].restore()
    yield samples["sample"]
    assert differences(peek(samples["sample"].workspace.pk)) == []


@pytest.fixture
def page_for(browser, live_server, settings, db):
    """Opens a page as a person, in a test client's session, or as nobody.

    A script error or a breach of the security policy fails the test.
    """
    settings.PUBLIC_URL = live_server.url
    contexts, problems = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def open_page(who=None, **options):
        context = browser.new_context(base_url=live_server.url, **options)
        contexts.append(context)
        if who:
            session = (who if isinstance(who, Client) else signed_in(who)).cookies[settings.SESSION_COOKIE_NAME]
            context.add_cookies([{"name": session.key, "value": session.value, "url": live_server.url}])
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: problems.append(str(error)))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def page(page_for, workspace):
    """Signed in as admin@example.com, an admin of the workspace at /w/acme/."""
    return page_for(member(workspace, email="admin@example.com"))


@pytest.fixture
def update(page):
    """Runs the page's clock ahead to its next live update, and waits for that to arrive."""
    page.clock.install()

    def run_ahead(seconds=5):
        page.wait_for_load_state()
        with page.expect_request_finished(lambda request: request.resource_type == "fetch"):
            page.clock.fast_forward(seconds * 1000)

    return run_ahead


@pytest.fixture
def assert_accessible():
    def check(page):
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE_SCRIPT)
            page.add_init_script(AXE_SCRIPT)  # for the pages that follow, which is quicker than sending it to each
        assert page.evaluate(SERIOUS_VIOLATIONS) == [], page.url

    return check
