import pytest

from apps.counters.models import Total
from apps.limits.models import Increase, Limit
from apps.llm_models.models import LlmModel
from apps.prices.models import FallbackRate, Price
from tests.factories import UserFactory
from tests.people import member, signed_in
from tests.ui.admin_site.sample import errors, said, url


@pytest.fixture
def client(workspace):
    return signed_in(member(workspace))


def test_a_cost_limit_is_typed_in_dollars_and_increased(api, workspace, client):
    form = {"workspace": workspace.pk, "kind": "cost", "scope": "workspace", "period": "day", "mode": "enforce"}
    assert client.post(url(Limit, "add"), form | {"maximum": "$1,250.50"}).status_code == 302
    (limit,) = api.results("/limits")
    more = {"workspace": workspace.pk, "limit": limit["id"], "until_0": "2027-03-20", "until_1": "00:00"}
    assert "amount" in errors(client.post(url(Increase, "add"), more | {"amount": "1,5"}))
    assert client.post(url(Increase, "add"), more | {"amount": "0.5"}).status_code == 302
    assert api.standing(limit)["effective_maximum"] == "1251.00"
    assert 'value="$1,250.50"' in client.get(url(Limit, "change", limit["id"])).text


def test_requests_are_answered_in_bulk(api, client):
    limit = api.limit(5)
    request = api.create(f"/limits/{limit['id']}/increase-requests", amount=2, until="2027-03-20", reason="Launch")
    chosen = {"_selected_action": [request["id"]]}
    assert said(client.post(url(Increase), chosen | {"action": "grant"})) == "Requests granted: 1."
    assert api.standing(limit)["effective_maximum"] == 7
    client.post(url(Increase), chosen | {"action": "end"})
    assert api.standing(limit)["effective_maximum"] == 5


def test_prices_are_typed_in_dollars(api, workspace, client):
    form = {"starts_on": "2027-03-01", "input": "1.875", "output": "$5"}
    model = LlmModel.objects.get(slug=api.create("/models", slug="own")["slug"])
    assert client.post(url(Price, "add"), form | {"workspace": workspace.pk, "llm_model": model.pk}).status_code == 302
    assert client.post(url(Price, "change", Price.objects.get().pk), form | {"output": "6"}).status_code == 302
    assert client.post(url(FallbackRate, "add"), {"workspace": workspace.pk, "rate": "80"}).status_code == 302
    assert [(price["input"], price["output"]) for price in api.results("/prices")] == [("1.875", "6.00")]
    assert api.get("/fallback-rate") == {"rate": "80.00"}


def test_a_running_total_says_what_it_counts_and_shows_a_cost_in_dollars(api, workspace):
    api.expect(200, "PUT", "/fallback-rate", {"rate": "2.00"})
    api.limit("50.00", "cost", name="Budget")
    run = api.start()
    api.report(run, 1_000_000, model="unknown")
    api.call(run, estimate=500_000, model="unknown")
    Total.objects.create(key="used:999:2027-01-01", workspace=workspace, value=0)
    page = signed_in(UserFactory(is_superuser=True)).get(url(Total)).text
    for text in ("Used: Budget", ">$2.00<", "Reserved cost: Workspace", ">$1.00<", "Running: Project", "or unknown"):
        assert text in page
