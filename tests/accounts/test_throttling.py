import re
from concurrent.futures import ThreadPoolExecutor

import httpx
from django.test import Client

from tests.accounts.steps import sign_in, who_is
from tests.factories import PASSWORD, UserFactory


def test_repeated_wrong_passwords_are_throttled_for_five_minutes(db, clock):
    email = UserFactory().email
    assert who_is(sign_in(email.upper())[0]) == email
    for _ in range(5):
        assert "do not match an account" in sign_in(email, "wrong")[1].text
    assert "Too many failed" in sign_in(email)[1].text
    clock.shift(301)
    assert who_is(sign_in(email)[0]) == email


def test_a_clock_that_goes_back_neither_ends_nor_prolongs_the_wait(db, clock):
    email = UserFactory().email
    for _ in range(5):
        sign_in(email, "wrong")
    clock.shift(-3600)
    assert "Too many failed" in sign_in(email)[1].text
    clock.shift(301)
    assert who_is(sign_in(email)[0]) == email


def test_the_admin_has_no_door_but_the_throttled_one(db, clock):
    email, client = UserFactory(is_superuser=True).email, Client()
    door = client.post("/admin/login/", {"username": email, "password": PASSWORD}).url
    assert who_is(client) is None
    for _ in range(5):
        sign_in(email, "wrong", door)
    assert "Too many failed" in sign_in(email, page=door)[1].text


def test_guesses_sent_at_once_to_two_servers_share_one_allowance(cluster):
    def guess(number):
        with httpx.Client(base_url=cluster.servers[number % 2].url, trust_env=False, verify=False, timeout=60) as web:
            page = web.get("/admin/", follow_redirects=True)
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
            form = {"csrfmiddlewaretoken": token, "login": "guessed@example.com", "password": "wrong"}
            answer = web.post(page.url, data=form).text
            assert "do not match" in answer or "Too many" in answer
            return "do not match" in answer

    with ThreadPoolExecutor(8) as pool:
        # Each server alone sees four, which is within the allowance of five.
        assert 1 <= sum(pool.map(guess, range(8))) <= 5
