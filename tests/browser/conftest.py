"""A real Chromium against a live server that shares the test's database, so `workspace` and `api` work too."""

import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from tests.people import member, signed_in
from tests.tools import require_programs

expect.set_options(timeout=15_000)


@pytest.fixture(scope="package")
def browser(django_db_setup):
    require_programs("chromium")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django would take for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
        connections.close_all()


@pytest.fixture
def page_for(browser, live_server, settings):
    """Opens a page as a person, or as nobody. A script error or a breach of the security policy fails the test."""
    settings.PUBLIC_URL = live_server.url
    contexts, problems = [], []

    def note(message):
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    def open_page(person=None, **options):
        context = browser.new_context(base_url=live_server.url, **options)
        contexts.append(context)
        if person:
            session = signed_in(person).cookies[settings.SESSION_COOKIE_NAME]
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
def assert_accessible():
    def check(page):
        found = Axe().run(page).response["violations"]
        serious = [
            (violation["id"], [node["html"][:200] for node in violation["nodes"][:3]])
            for violation in found
            if violation["impact"] in ("serious", "critical")
        ]
        assert serious == [], page.url

    return check
