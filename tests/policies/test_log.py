"""Every combination of the log's filters, by each plan, against the same filters applied by hand."""

from datetime import timedelta
from itertools import product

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
