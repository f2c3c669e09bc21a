"""Fills an empty installation, and prints what its API then answers. `make.py` runs it with the earlier code."""

import json
from datetime import UTC, datetime, timedelta
from io import StringIO

import django
import time_machine
from django.core.management import call_command

MOMENT = datetime(2027, 1, 2, 12, tzinfo=UTC)
_DAY = 86_400
_LISTS = (
    "runs",
    "limits",
    "increases",
    "decisions",
    "policies",
    "policies/refunds/counters/refunded",
    "events",
    "audit",
)


def new_key(role, name):
    call_command("key", "create", "--workspace=acme", f"--role={role}", f"--name={name}", stdout=(key := StringIO()))
    return key.getvalue().strip()


def fill():
    from tests.api import Api
    from tests.policies import calls

    call_command("workspace", "create", "acme", "--admin=admin@example.com", stdout=StringIO())
    api, agent = Api(new_key("Admins", "admin")), Api(new_key("Services", "agent"))
    api.workflow("core/review")
    api.workflow("docs/write")
    slots, tokens = api.limit(1, "parallel", "core", name="slots"), api.limit(1000, subject="docs", name="tokens")
    api.limit("100", "cost", period="month", name="cost")
    api.limit(50, "executions", "core", period="week", name="executions")

    def increase(limit, amount, hours):
        until = MOMENT + timedelta(hours=hours)
        return {"amount": amount, "until": until.isoformat(), "reason": f"More {limit['name']}"}

    api.create(f"/limits/{slots['id']}/increases", **increase(slots, 1, hours=3))
    api.create(f"/limits/{tokens['id']}/increases", **increase(tokens, 500, hours=2))
    Api(new_key("Admins", "requester")).create(
        f"/limits/{slots['id']}/increase-requests", **increase(slots, 1, hours=3)
    )

    done = agent.start(id="done")
    agent.post("/runs/done/usage", id="c1", model="gpt-4o", input_tokens=4000, output_tokens=1000)
    agent.finish(done)
    for id in ("running", "stopping", "waits-z", "waits-a", "waits-m", "waits-b"):
        agent.start(id=id, lease_seconds=_DAY, payload={"for": id})
    api.post("/runs/stopping/stop")

    writer = agent.start("docs/write", id="writer", lease_seconds=_DAY)
    agent.report(writer, 1100, "c1", "gpt-4o")
    agent.call(writer, "settles", 100, "gpt-4o")
    agent.call(writer, "expires", 200, "gpt-4o")

    calls.publish(api)
    calls.report(agent, calls.refund(agent, 1, id="settled"))
    calls.refund(agent, 20, id="pending")
    calls.refund(agent, 300, id="unclaimed", managed=True)
    calls.refund(agent, 60_000, id="to-approve")
    calls.refund(agent, 70_000, id="unanswered")
    return {"key": api.key, "answers": {f"/{path}": api.results(f"/{path}") for path in _LISTS}}


if __name__ == "__main__":
    django.setup()
    django.conf.settings.ALLOWED_HOSTS.append("testserver")
    with time_machine.travel(MOMENT, tick=False):
        print(json.dumps(fill()))
