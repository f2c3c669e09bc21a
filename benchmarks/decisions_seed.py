"""Counters with a long past, for the decisions benchmark. Import it only after django.setup()."""

import msgspec
from django.db import connection

from apps.counters.rolling import ROLLING_TOTALS, digest_of, microseconds
from apps.policies import services
from apps.policies.definitions import Counter, Definition, Rule
from apps.workspaces.access import Access, command_access
from apps.workspaces.locks import locked
from apps.workspaces.permissions import ADMINS
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.keys import create_key
from apps.workspaces.services.workspaces import create_workspace

_REFUNDED = Counter(
    name="refunded",
    measure="sum",
    field="amount",
    filter="attributes.currency == 'GBP'",
    group_by=["customer"],
    window_seconds=86_400,
)
_RULES = [
    Rule(name="daily-cap", when="counters.refunded.projected > 1000000000000", effect="block"),
    Rule(name="large", when="counters.refunded.delta > 50000", effect="require_approval"),
]
# Settlements of 1, a millisecond apart, as the engine would have written them.
_SETTLEMENTS = """
    INSERT INTO counters_settlement (id, workspace_id, total_id, source_id, at, amount, settled_before)
    WITH RECURSIVE numbers (n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < %s)
    SELECT %s + n, %s, %s + n / %s, 0, %s + n %% %s * 1000, 1, CAST(n %% %s AS TEXT) FROM numbers
"""


def new_workspace(slug: str) -> tuple[Access, str]:
    access = command_access(create_workspace(command_access(0, "benchmark").actor, slug=slug).pk, "benchmark")
    return access, create_key(access, name="benchmark", role=role_by_name(access, ADMINS))[1]


def seed(slug: str, groups: int, entries: int) -> str:
    """A workspace whose counter has groups "0", "1", ..., each with `entries` in the window. Returns its key."""
    access, key = new_workspace(slug)
    services.save_draft(access, "refunds", Definition(actions=["refund.*"], counters=[_REFUNDED], rules=_RULES))
    counter_id = services.publish(access, "refunds").counter_ids["refunded"]
    with locked(access.workspace_id) as lock, connection.cursor() as cursor:
        texts = [msgspec.json.encode({"customer": str(number)}).decode() for number in range(groups)]
        last_at = microseconds(lock.now) - 1000
        totals = [
            ROLLING_TOTALS.new(
                id=lock.next_id(),
                workspace_id=access.workspace_id,
                counter_id=counter_id,
                group_key=digest_of(group),
                group_json=group,
                ever_settled=str(entries),
                last_settled_at=last_at,
                changed_at=lock.now,
            )
            for group in texts
        ]
        ROLLING_TOTALS.insert(totals)
        first_at = last_at - (entries - 1) * 1000
        cursor.execute(
            _SETTLEMENTS,
            [
                groups * entries,
                lock.last_id + 1,
                access.workspace_id,
                totals[0].pk,
                entries,
                first_at,
                entries,
                entries,
            ],
        )
        lock.last_id += groups * entries
    return key
