"""The templates that a new policy can start from."""

from typing import NamedTuple

from apps.policies.definitions import Counter, Definition, Rule


class Starter(NamedTuple):
    title: str
    example: str
    definition: Definition


STARTERS = {
    "count": Starter(
        "Cap a count",
        "At most 30 deletions in one conversation.",
        Definition(
            name="Deletions",
            actions=["file.delete"],
            counters=[Counter(name="deletions", measure="count", group_by=["conversation"], window_seconds=86_400)],
            rules=[Rule(name="too-many", when="counters.deletions.projected > 30", effect="block")],
        ),
    ),
    "sum": Starter(
        "Cap a sum per customer",
        "At most 200,000 refunded to one customer in 24 hours.",
        Definition(
            name="Refunds",
            actions=["refund.create"],
            counters=[
                Counter(name="refunded", measure="sum", field="amount", group_by=["customer"], window_seconds=86_400)
            ],
            rules=[Rule(name="daily-cap", when="counters.refunded.projected > 200000", effect="block")],
        ),
    ),
    "approval": Starter(
        "Approval above an amount",
        "A person approves each payment above 50,000.",
        Definition(
            name="Large payments",
            actions=["payment.send"],
            rules=[Rule(name="large", when="attributes.amount > 50000", effect="require_approval")],
        ),
    ),
    "blank": Starter("Start from nothing", "Add your own counters and rules.", Definition(actions=[])),
}
