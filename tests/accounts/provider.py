"""Runs provider_site.py, and goes through it as a person would."""

import html
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from django.test import Client

from tests.harness import free_port
from tests.processes import eventually, is_listening

SECRET = "the-client-secret"


class Provider:
    def __init__(self, folder, port):
        self.issuer = f"http://127.0.0.1:{port}/o"
        self._path = folder / "directory.json"
        self._directory = {"people": {}}

    def register(self, runcap_url):
        client = {"client_secret": SECRET, "redirect_uris": f"{runcap_url}/accounts/sso/callback/"}
        self._save(client=client)

    def knows(self, name, *, id_token=None, userinfo=None, **claims):
        """Claims given by name are in both the ID token and the userinfo."""
        claims = {"sub": name, **claims}
        person = {"id_token": claims | (id_token or {}), "userinfo": claims | (userinfo or {})}
        self._save(people=self._directory["people"] | {name: person})
        return name

    def vouches_for(self, email):
        return self.knows(f"id-{email}", email=email, email_verified=True)

    def _save(self, **changes):
        self._directory |= changes
        self._path.write_text(json.dumps(self._directory))

    def callback_url(self, client, name, *, start="/accounts/sso/", allow=True):
        with httpx.Client(trust_env=False, verify=False, timeout=60) as browser:
            login_page = browser.get(client.get(start).url, follow_redirects=True)
            consent = browser.post(login_page.url, data={"name": name}, follow_redirects=True)
            fields = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', consent.text)
            answer = {name: html.unescape(value) for name, value in fields} | ({"allow": "yes"} if allow else {})
            return browser.post(consent.url, data=answer).headers["Location"]

    def sign_in(self, name, client=None, **options):
        """Returns the client and Runcap's answer to its return."""
        client = client or Client()
        return client, client.get(self.callback_url(client, name, **options))


@pytest.fixture(scope="session")
def running_provider(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("provider"), free_port()
    program = [sys.executable, "-P", Path(__file__).with_name("provider_site.py"), folder, str(port)]
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    with subprocess.Popen(program, env=environment) as process:
        try:
            eventually(lambda: is_listening(port) or process.poll() is not None, 120)
            yield Provider(folder, port)
        finally:
            process.terminate()


@pytest.fixture
def provider(running_provider, settings):
    """Runcap is set up to use it. It keeps the real time, so it does not go with `clock`."""
    settings.PUBLIC_URL = settings.PUBLIC_URL or "http://testserver"
    settings.OIDC_ISSUER, settings.OIDC_NAME = running_provider.issuer, "Acme ID"
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = "runcap", SECRET
    running_provider.register(settings.PUBLIC_URL)
    return running_provider
