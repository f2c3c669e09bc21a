"""Every combination of the log's filters, by each plan, against the same filters applied by hand."""

import json
from datetime import timedelta
from itertools import product
from urllib.parse import urlencode

import pytest

from apps.policies import matching
from tests.policies.calls import decide, one_rule, publish, refund, report

FILTERS = {
    "state": ["pending", "expired"],
    "result": ["block"],
    "action": ["refund.create"],
    "policy": ["refunds", "watch"],
    "verdict": ["allow", "block"],
}


def fits(decision, policy=None, verdict=None, **exact):
    if policy and (
        policy not in decision["policies"] or verdict not in (None, decision["policies"][policy]["verdict"])
    ):
        return False
    return all(decision[name] == value for name, value in exact.items())


@pytest.mark.parametrize("few", [0, 2, matching.FEW])
def test_filters_combine(api, agent, clock, monkeypatch, few):
    monkeypatch.setattr(matching, "FEW", few)
    publish(api, one_rule("action == 'act'", mode="monitor"), "watch")
    for asker in (api, agent):
        refund(asker, 60_000)
        clock.shift(timedelta(hours=24))  # the first is written as expired, and the second only reads so
        if asker is api:
            for other in (api, agent):
                report(other, refund(other, 5))
                refund(other, 7), refund(other, 900_000), decide(other)

    for reader, count in ((api, 10), (agent, 5)):
        everything = reader.results("/decisions")
        assert len(everything) == count
        for values in product(*([None, *choices] for choices in FILTERS.values())):
            chosen = {name: value for name, value in zip(FILTERS, values, strict=True) if value}
            if "policy" in chosen or "verdict" not in chosen:
                query = "&".join(f"{name}={value}" for name, value in chosen.items())
                assert reader.results(f"/decisions?{query}") == [d for d in everything if fits(d, **chosen)], query


def found(api, **query):
    return [decision["id"] for decision in api.results(f"/decisions?{urlencode(query)}")][::-1]


def test_decisions_are_found_by_attribute_however_their_json_was_written(api, agent):
    odd = 'Zoë "Z" <a/b> 100% \U0001f600'
    refund(agent, 420, 42, id="number")
    refund(agent, 42, "421", id="amount")
    decide(agent, attributes={"order": {"customer": "42"}, "padding": "x" * 20_000}, id="large")
    decide(agent, attributes={"to": ["a@b.c", "d@e.f"], "note": "customer=42"}, id="list")
    for id, options in {"escaped": {"indent": 2}, "raw": {"ensure_ascii": False}}.items():
        body = json.dumps({"id": id, "action": "act", "attributes": {"name": odd}}, **options)
        assert agent.request("POST", "/decisions", body.encode()).status_code == 201
    for wanted, ids in {
        "customer=42": ["number", "large"],
        "order.customer = 42": ["number", "large"],
        "42": ["number", "amount", "large"],
        "to=d@e.f": ["list"],
        "to=d@e_f": [],
        "=customer=42": ["list"],
        "customer": [],
        f"name={odd}": ["escaped", "raw"],
        "([\\=*": [],
    }.items():
        assert found(api, attribute=wanted) == ids, wanted
    assert found(api, attribute="customer=42", policy="refunds") == ["number"]


def test_decisions_are_found_by_time(api, agent, clock):
    times = []
    for number in range(6):
        times.append(refund(agent, 1, id=str(number))["created_at"])
        clock.shift(timedelta(hours=number % 2, seconds=1))
    for first, last in product(range(6), repeat=2):
        assert found(api, since=times[first], until=times[last]) == list(map(str, range(first, last)))
    assert found(api, since=times[4], policy="refunds") == ["4", "5"]
    assert found(api, since="2100-01-01T00:00:00Z") == []
    assert "0" in found(api, since=times[0][:10], until=times[0][:10])
    assert found(api, since="0001-01-01", until="9999-12-31") == found(api)
    assert "offset" in api.refused(400, "GET", "/decisions?since=2027-03-17T12:00:00")["detail"]
