"""What people do to get in."""

import io
import re
import time

import pyotp
from django.core.management import call_command
from django.test import Client

from tests.factories import PASSWORD

NEW_PASSWORD = "another long phrase"
CODE_PAGE = "/accounts/two-factor/code/"


def command(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def link_in(text):
    return re.search(r"http://\S+", text)[0]


def sign_in(email, password=PASSWORD, page="/accounts/login/"):
    client = Client()
    return client, client.post(page, {"login": email, "password": password})


def set_password(link):
    client = Client()
    return client, client.post(client.get(link).url, {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD})


def who_is(client):
    page = client.get("/accounts/")
    return page.context["user"].email if page.status_code == 200 else None


def turn_on_two_factor(client):
    """Returns a function that gives the app's code, and the recovery codes."""
    key = re.search(r"<pre>([A-Z2-7 ]+)</pre>", client.get("/accounts/two-factor/on/").text)[1]
    app = pyotp.TOTP(key.replace(" ", ""))

    def code():
        return app.at(int(time.time()))

    page = client.post("/accounts/two-factor/on/", {"code": code()}, follow=True)
    return code, re.search(r"<pre>([\d\s]+)</pre>", page.text)[1].split()
