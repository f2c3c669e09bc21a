"""The sample company's policies, and the agents that ask them for decisions."""

import random
from datetime import timedelta
from typing import Any

import msgspec

from apps.core import clock
from apps.engine.commands import Answer, Command
from apps.engine.dispatch import submit_all
from apps.policies import bodies, operations, selectors, services
from apps.policies.definitions import Counter, Definition, Rule
from apps.policies.models import State
from apps.workspaces.access import Access

_LEFT_WAITING = 3
_LEFT_UNRESOLVED = 4
_ABOVE_ANY_REQUEST = msgspec.Raw(b'{"amount": 145000}')  # now and then, for Exceptions to show


def _refunds(daily_cap: int) -> Definition:
    refunded = Counter(
        name="refunded",
        measure="sum",
        field="amount",
        unit="GBP pence",
        actions=["refund.create"],
        filter="attributes.currency == 'GBP'",
        group_by=["customer"],
        window_seconds=86_400,
    )
    rules = [
        Rule(name="daily-cap", when=f"counters.refunded.projected > {daily_cap}", effect="block"),
        Rule(name="large", when="counters.refunded.delta > 50000", effect="require_approval"),
    ]
    return Definition(name="Refunds", actions=["refund.*"], counters=[refunded], rules=rules)


_DELETIONS = Definition(
    name="File deletions",
    actions=["file.delete"],
    counters=[Counter(name="deletions", measure="count", group_by=["conversation"], window_seconds=86_400)],
    rules=[
        Rule(name="too-many", when="counters.deletions.projected > 30", effect="block"),
        Rule(name="system-files", when="attributes.path.startsWith('/etc/')", effect="block"),
    ],
)
_EMAIL = Definition(
    name="Outbound email",
    mode="monitor",
    actions=["email.send"],
    counters=[Counter(name="recipients", measure="sum", field="recipients", window_seconds=7 * 86_400)],
    rules=[Rule(name="bulk", when="attributes.recipients > 200 && !attributes.opted_in", effect="require_approval")],
)


def set_up(access: Access) -> None:
    for slug, definition in [
        ("refunds", _refunds(300_000)),
        ("refunds", _refunds(200_000)),
        ("file-deletions", _DELETIONS),
        ("outbound-email", _EMAIL),
    ]:
        services.save_draft(access, slug, definition)
        services.publish(access, slug)


def act(service: Access, approver: Access, chance: random.Random) -> None:
    """A burst of requests. A person sees to all but the newest few approvals and holds."""
    waiting = selectors.find_decisions(approver, state=State.AWAITING_APPROVAL).order_by("-pk")
    answers = [
        Command(operations.APPROVAL, _approval(chance), decision.external_id)
        for index, decision in enumerate(waiting)
        if index >= _LEFT_WAITING or decision.created_at < clock.now() - timedelta(hours=6)
    ]
    if answers:
        submit_all(approver, answers)

    asked = submit_all(service, [Command(operations.DECIDE, request) for request in _requests(chance)])
    late = selectors.find_decisions(approver, unresolved=True).order_by("-pk")
    fresh = {result.body.id for result in asked if isinstance(result, Answer) and result.body.directive == "go"}
    older = [id for id in late.values_list("external_id", flat=True) if id not in fresh][_LEFT_UNRESOLVED:]
    outcomes = {id: chance.choices(["success", "failure", "unknown"], [90, 6, 4])[0] for id in sorted(fresh)}
    outcomes |= dict.fromkeys([*older, *(str(answer.target) for answer in answers if answer.body.approve)], "success")
    reports = {id: msgspec.convert({"outcome": outcome}, bodies.OutcomeReport) for id, outcome in outcomes.items()}
    approved = next((str(answer.target) for answer in answers if answer.body.approve), None)
    if approved and not selectors.log(approver, exceeded=True, since=clock.now() - timedelta(days=14)).exists():
        reports[approved] = bodies.OutcomeReport(outcome="success", attributes=_ABOVE_ANY_REQUEST)
    submit_all(service, [Command(operations.OUTCOME, report, id) for id, report in reports.items()])


def _approval(chance: random.Random) -> bodies.Approval:
    if chance.random() < 0.75:
        return bodies.Approval(approve=True, note=chance.choice(["", "The courier confirmed the loss."]))
    return bodies.Approval(approve=False, note="This order was refunded last week.")


def _requests(chance: random.Random) -> list[bodies.Decide]:
    now = clock.now()
    # Customers and conversations come and go with the hour, so that the live traffic never fills them all.
    hour = int(now.timestamp()) // 3600 % 1000
    requests: list[tuple[str, dict[str, Any]]] = []
    for _ in range(chance.randint(1, 3)):
        amount = chance.randint(510, 1400) * 100 if chance.random() < 0.3 else chance.randint(8, 240) * 100 - 1
        refund = {"customer": f"cus_{hour:03}{chance.randint(10, 99)}", "order": f"A-{chance.randint(10_000, 99_999)}"}
        reason = chance.choice(["Arrived damaged", "Never arrived", "Charged twice"])
        requests.append(("refund.create", {**refund, "amount": amount, "currency": "GBP", "reason": reason}))
    for _ in range(chance.randint(0, 3)):
        path = chance.choices([f"build/cache/{chance.getrandbits(24):06x}.tmp", "/etc/hosts"], [9, 1])[0]
        requests.append(("file.delete", {"conversation": f"conv-{hour}-{now.minute // 5}", "path": path}))
    if chance.random() < 0.5:
        requests.append(("email.send", {"recipients": chance.randint(1, 400), "opted_in": chance.random() < 0.6}))
    return [
        bodies.Decide(action=action, attributes=msgspec.Raw(msgspec.json.encode(sent))) for action, sent in requests
    ]
