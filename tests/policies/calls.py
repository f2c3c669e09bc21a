"""Policies to test with, and short ways to call the API about them."""

import copy

REFUNDS = {
    "name": "Refunds",
    "mode": "enforce",
    "actions": ["refund.*"],
    "counters": [
        {
            "name": "refunded",
            "measure": "sum",
            "field": "amount",
            "unit": "GBP pence",
            "actions": ["refund.create"],
            "filter": "attributes.currency == 'GBP'",
            "group_by": ["customer"],
            "window_seconds": 86400,
        }
    ],
    "rules": [
        {"name": "daily-cap", "when": "counters.refunded.projected > 200000", "effect": "block"},
        {"name": "large", "when": "counters.refunded.delta > 50000", "effect": "require_approval"},
    ],
    "default": "allow",
}


def refunds(counter=None, **changes):
    policy = copy.deepcopy(REFUNDS)
    policy["counters"][0].update(counter or {})
    return policy | changes


def one_rule(when, effect="block", **changes):
    return {"actions": ["*"], "rules": [{"name": "only", "when": when, "effect": effect}], **changes}


def draft(api, policy, slug="refunds"):
    response = api.request("PUT", f"/policies/{slug}", policy)
    assert response.status_code in (200, 201), response.content
    return response.json()


def publish(api, policy=REFUNDS, slug="refunds", **options):
    draft(api, policy, slug)
    return api.post(f"/policies/{slug}/publish", **options)


def decide(api, action="act", attributes=None, **fields):
    return api.create("/decisions", action=action, attributes=attributes or {}, **fields)


def refund_request(amount, customer="c1", **fields):
    attributes = {"amount": amount, "customer": customer, "currency": "GBP"}
    return {"action": "refund.create", "attributes": attributes, **fields}


def refund(api, amount, customer="c1", **fields):
    return api.create("/decisions", **refund_request(amount, customer, **fields))


def path(decision, step=""):
    return f"/decisions/{decision['id']}/{step}".removesuffix("/")


def report(api, decision, outcome="success", **fields):
    return api.post(path(decision, "outcome"), outcome=outcome, **fields)


def answer(api, decision, approve=True, **fields):
    return api.post(path(decision, "approval"), approve=approve, **fields)


def values(decision, policy="refunds", counter="refunded"):
    return decision["policies"][policy]["counters"][counter]


def standing(api, customer="c1"):
    """Settled and held as the list of groups shows them, which must be what the next decision sees."""
    groups = api.results("/policies/refunds/counters/refunded")
    shown = next(((g["settled"], g["held"]) for g in groups if g["group"] == {"customer": str(customer)}), (0, 0))
    enforced = values(decide(api, "refund.look", {"customer": customer}))
    assert shown == (enforced["settled"], enforced["held"])
    return shown
