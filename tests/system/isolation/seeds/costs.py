from datetime import timedelta

from apps.core import clock
from apps.limits.increases.services import request_increase
from apps.limits.models import Limit
from apps.workspaces.access import command_access


def seed(api, mark):
    model = api.create("/models", slug=f"{mark}-priced")["slug"]
    rates = {"input": "1.00", "output": "2.00"}
    price = f"/prices/{api.create('/prices', model=model, starts_on='2027-01-01', **rates)['id']}"
    api.expect(200, "PUT", "/fallback-rate", {"rate": "90.00"})

    limit_id = api.limit("250.00", "cost", model, scope="model")["id"]
    until = clock.now() + timedelta(days=2)
    requester = command_access(Limit.objects.get(pk=limit_id).workspace_id, mark)
    increase = f"/increases/{request_increase(requester, limit_id, amount=10**9, until=until, reason=mark).pk}"
    more = {"amount": "5.00", "until": until.isoformat(), "reason": "Launch"}
    return {
        "prices": [("GET", "/prices", None), ("POST", "/prices", {"model": model, **rates})],
        "prices/<int:id>": [("GET", price, None), ("PATCH", price, {"input": "1.50"}), ("DELETE", price, None)],
        "fallback-rate": [("GET", "/fallback-rate", None), ("PUT", "/fallback-rate", {"rate": "80.00"})],
        "limits/<int:id>/increases": [("POST", f"/limits/{limit_id}/increases", more)],
        "limits/<int:id>/increase-requests": [("POST", f"/limits/{limit_id}/increase-requests", more)],
        "unpriced-models": [("GET", "/unpriced-models", None)],
        "increases": [("GET", "/increases", None)],
        "increases/<int:id>": [("GET", increase, None)],
        "increases/<int:id>/approval": [("POST", f"{increase}/approval", {"approve": True})],
        "increases/<int:id>/end": [("POST", f"{increase}/end", None)],
    }
