from typing import NamedTuple


class Size(NamedTuple):
    workspaces: int
    projects: int  # each has five limits
    members: int
    runs: int
    reports_in_a_run: int
    waiting: int
    # Of each kind: decisions, counter groups, events, deliveries, alerts and audit entries.
    records: int


SMALL = Size(workspaces=1, projects=4, members=4, runs=3000, reports_in_a_run=2, waiting=60, records=200)
LARGE = Size(
    workspaces=100, projects=200, members=500, runs=300_000, reports_in_a_run=2, waiting=50_000, records=50_000
)
