from datetime import timedelta

import pytest

from apps.limits.increases.services import end_increase
from apps.limits.models import Refusal
from apps.retention.tasks import tidy
from tests.factories import operator
from tests.people import member, signed_in


def use(api, tokens):
    run = api.start()
    api.finish(run, report={"id": "r", "model": "opus", "tokens": tokens})
    return run


def refuse(api, estimate=400):
    assert api.call(api.start(), estimate=estimate)["directive"] == "stop"


def reasons(api):
    return [alert["reason"] for alert in api.results("/alerts")][::-1]


def test_a_limit_that_refuses_calls_at_70_percent_shows_it_everywhere_and_alerts_once(api, workspace, clock):
    limit, roomy = api.limit(1000, name="Daily"), api.limit(10**6, period="week")
    recipient = api.create("/alert-recipients", channel="email", address="finance@example.com", forecasts=False)
    use(api, 700)
    assert (api.standing(limit)["status"], api.standing(limit)["refused"]) == ("under_limit", None)
    refuse(api)
    clock.shift(timedelta(minutes=5))
    runs = [api.start(), api.start()]
    api.batch(*({"op": "call", "run": run["id"], "model": "opus", "estimated_tokens": 301} for run in runs))

    standing = api.standing(limit)
    assert (standing["status"], standing["refused"]) == ("near_limit", {"first_at": "2027-03-17T12:00:00Z", "calls": 3})
    assert api.results("/limits?status=near_limit") == [standing]
    assert [each["id"] for each in api.results("/limits?status=under_limit")] == [roomy["id"]]
    (alert,) = api.results("/alerts")
    assert (alert["reason"], alert["percent"], alert["title"]) == ("refusal", None, "Daily is refusing calls")
    assert "A call did not fit in the 300 tokens left" in alert["message"]
    assert len(api.results(f"/alert-recipients/{recipient['id']}/deliveries")) == 1

    client, page = signed_in(member(workspace)), f"/w/acme/limits/{limit['id']}/"
    for address in ("/w/acme/", page, "/admin/limits/limit/", f"/admin/limits/limit/{limit['id']}/change/"):
        assert "Refusing calls" in client.get(address).text, address
    assert "it has refused 3 calls since" in client.get(page).text
    rows = client.get("/w/acme/limits/?status=refusing_calls").context["rows"]
    assert [row.cap.name for row in rows] == ["Daily"]


def test_it_alerts_again_in_a_new_window_or_after_the_maximum_was_raised(api, workspace, clock):
    limit = api.limit(1000)
    refuse(api, 5000)
    api.edit(limit, maximum=900)
    refuse(api, 5000)
    assert reasons(api) == ["refusal"]

    increase = api.create(f"/limits/{limit['id']}/increases", amount=5000, until="2027-03-17T13:00:00Z")
    assert api.standing(limit)["status"] == "under_limit"
    end_increase(operator(workspace), increase["id"])
    refuse(api, 5000)
    assert reasons(api) == ["refusal"] * 2

    clock.shift(timedelta(days=1))
    assert api.standing(limit)["status"] == "under_limit"
    refuse(api, 5000)
    assert reasons(api) == ["refusal"] * 3
    clock.shift(timedelta(days=2))
    tidy()
    assert Refusal.objects.count() == 1


@pytest.mark.parametrize("how", ["raised", "voided"])
def test_more_room_clears_it_until_the_next_refusal(api, how):
    limit = api.limit(1000)
    run = use(api, 700)
    refuse(api)
    use(api, 100)
    assert api.standing(limit)["refused"]
    if how == "raised":
        api.edit(limit, maximum=1700)
    else:
        api.post(f"/runs/{run['id']}/usage/r/void", reason="A mistake")
    use(api, 700)
    assert api.standing(limit)["refused"] is None
    refuse(api)
    assert api.standing(limit)["refused"]["calls"] == 1
    assert len(reasons(api)) == (2 if how == "raised" else 1)
    use(api, 200)
    assert (api.standing(limit)["status"], api.standing(limit)["refused"]) == ("at_limit", None)


def test_which_limits_tell_of_a_refusal(api):
    api.create("/models", slug="opus")
    telling = [api.limit("0.000001", "cost"), api.limit(10, scope="model", subject="opus")]
    api.limit(10, period="run")
    api.limit(10, period="week", mode="monitor")
    refuse(api)
    assert [each["id"] for each in api.results("/limits") if each["refused"]] == [each["id"] for each in telling]
    assert reasons(api) == ["refusal"] * 2
    assert api.edit(telling[0], mode="monitor")["refused"] is None


def test_a_call_that_must_only_wait_is_no_refusal(api):
    limit = api.limit(1000)
    assert [api.call(api.start(), estimate=600)["directive"] for _ in range(2)] == ["go", "wait"]
    assert (api.standing(limit)["refused"], reasons(api)) == (None, [])
