"""The runs that are On Hold. Each project has a queue, and `ORDER` alone says who comes first in it."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, pairwise
from operator import attrgetter

from django.db import connection

from apps.limits.counters import waiting_bytes_counter, waiting_counter
from apps.limits.rules import Subject
from apps.runs import messages, rules
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Run

# The column whose lowest value is first. It is unique in a workspace, and last in the index `run_project_status`.
ORDER = "id"

_order_of = attrgetter(ORDER)
_HEADS = f"""
    SELECT (SELECT min(run.{ORDER}) FROM runs_run AS run WHERE run.project_id = project.id AND run.status = 'on_hold'),
           project.id
    FROM projects_project AS project WHERE project.workspace_id = %s
"""
_PAGE = f"project_id = %s AND status = 'on_hold' AND {ORDER} > %s ORDER BY {ORDER} LIMIT %s"
_COUNT_GAPS = f"""
    SELECT gap.column3,
           (SELECT count(*) FROM runs_run AS run WHERE run.project_id = gap.column1 AND run.status = 'on_hold'
            AND run.{ORDER} >= gap.column2 AND run.{ORDER} < gap.column3)
    FROM (VALUES {{}}) AS gap
"""


def why_full(ctx: RunContext, project: Subject, run: Run) -> str | None:
    """None if the project's queue has room for the run."""
    if not ctx.counters.available:
        return None
    counters = waiting_counter(project), waiting_bytes_counter(project)
    ctx.counters.load(counters)
    waiting, size = map(ctx.counters.held, counters)
    is_full = waiting >= rules.MOST_WAITING_RUNS or size + run.payload_bytes > rules.MOST_WAITING_BYTES
    return messages.queue_full(project.label, waiting, size) if is_full else None


def next_position(ctx: RunContext, project: Subject) -> int | None:
    """Where a run that is triggered now would stand."""
    return ctx.counters.held(waiting_counter(project)) + 1 if ctx.counters.available else None


def would_overtake(ctx: RunContext, project: Subject) -> bool:
    """Whether a run that started now could take what is due to one that a backlog has left waiting."""
    if not (ctx.has_backlog and ctx.counters.available):
        return False
    if ctx.counters.held(waiting_counter(project)):
        return True
    plan, waiting = ctx.configuration.plan_cap, ctx.counters.held(waiting_counter(ctx.configuration.workspace))
    return plan is not None and 0 < ctx.meter.standing(plan).room <= waiting


def positions(runs: Iterable[Run]) -> dict[int, int]:
    """By run id, where each stands or would stand. Counts the gaps between them, so each queue is read only once."""
    in_order = sorted(runs, key=attrgetter("project_id", ORDER))
    gaps: list[int] = []
    for project_id, group in groupby(in_order, attrgetter("project_id")):
        for start, end in pairwise([0, *map(_order_of, group)]):
            gaps += project_id, start, end
    with connection.cursor() as cursor:
        cursor.execute(_COUNT_GAPS.format(", ".join(["(%s, %s, %s)"] * len(in_order))), gaps)
        in_gap_before = dict(cursor.fetchall())
    found, ahead = {}, Counter[int]()
    for run in in_order:
        ahead[run.project_id] += in_gap_before[_order_of(run)]
        found[run.pk] = ahead[run.project_id] + 1
    return found


def position(ctx: RunContext, run: Run) -> int:
    """Counted once for all the project's runs that the transaction has read, and then kept up with its changes."""
    if run.pk not in ctx.known_positions:
        ctx.work.flush_rows()
        unstarted = (each for each in ctx.store.known_runs() if each.started_at is None)
        for run_id, found in positions(each for each in unstarted if each.project_id == run.project_id).items():
            note_position(ctx, run_id, found)
    found, changes_seen = ctx.known_positions[run.pk]
    return found + sum(
        change
        for other, change in ctx.queue_changes[changes_seen:]
        if other.project_id == run.project_id and _order_of(other) < _order_of(run)
    )


def note_position(ctx: RunContext, run_id: int, position: int) -> None:
    ctx.known_positions[run_id] = position, len(ctx.queue_changes)


def with_a_free_slot(ctx: RunContext, project_ids: Collection[int] | None = None) -> Iterator[Run]:
    """Each next run for which a slot is free, in the given projects or in all. Admit one before taking the next."""
    if not ctx.counters.held(waiting_counter(ctx.configuration.workspace)):
        return
    # Projects are named only when there is no plan to compete for, and then their order does not matter.
    heads = _heads(ctx) if project_ids is None else [(0, project_id) for project_id in project_ids]
    slot_caps = {project_id: ctx.configuration.slot_caps(project_id) for _, project_id in heads}
    ctx.meter.load_caps(cap for caps in slot_caps.values() for cap in caps)

    queues = {project_id: _in_order(ctx, project_id) for project_id in slot_caps}
    next_in: dict[int, Run] = {}
    heapq.heapify(heads)
    while heads:
        _, project_id = heapq.heappop(heads)
        if rules.on_trigger([ctx.meter.standing(cap) for cap in slot_caps[project_id]]).outcome == rules.Outcome.WAIT:
            continue  # a full project holds up no other
        if run := next_in.pop(project_id, None) or next(queues[project_id], None):
            yield run
            if following := next(queues[project_id], None):
                next_in[project_id] = following
                heapq.heappush(heads, (_order_of(following), project_id))


def _heads(ctx: RunContext) -> list[tuple[int, int]]:
    """The order of each project's first run, with the project's id."""
    ctx.work.flush_rows()
    with connection.cursor() as cursor:
        cursor.execute(_HEADS, [ctx.lock.workspace_id])
        return [(order, project_id) for order, project_id in cursor.fetchall() if order is not None]


def _in_order(ctx: RunContext, project_id: int) -> Iterator[Run]:
    """In growing pages: usually one slot is free, but there may be thousands."""
    after, size = 0, 2
    while True:
        page = ctx.store.runs_where(_PAGE, project_id, after, size)
        yield from page
        if len(page) < size:
            return
        after, size = _order_of(page[-1]), min(size * 8, 128)
