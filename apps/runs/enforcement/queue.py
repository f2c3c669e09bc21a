"""The runs that are On Hold. Each project has a queue, and `ORDER` alone says who comes first in it."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter

from django.db import connection
from django.db.models import Count

from apps.limits.counters import waiting_bytes_counter, waiting_counter
from apps.limits.rules import Subject
from apps.runs import messages, rules
from apps.runs.enforcement.context import RunContext
from apps.runs.models import Run, RunStatus

# The column whose lowest value is first. It is unique in a workspace, and last in the index `run_project_status`.
ORDER = "id"

_order_of = attrgetter(ORDER)
_HEADS = f"""
    SELECT (SELECT min(run.{ORDER}) FROM runs_run AS run WHERE run.project_id = project.id AND run.status = 'on_hold'),
           project.id
    FROM projects_project AS project WHERE project.workspace_id = %s
"""
_WAITING = "project_id = %s AND status = 'on_hold'"
_PAGE = f"{_WAITING} AND {ORDER} > %s ORDER BY {ORDER} LIMIT %s"
_COUNT_AHEAD = f"SELECT count(*) FROM runs_run WHERE {_WAITING} AND {ORDER} < %s"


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


def positions(waiting: Sequence[Run]) -> dict[int, int]:
    """By run id. Counts those ahead of the first, and then walks the part of the queues that these runs span."""
    if len(waiting) == 1:  # each waiter's heartbeat asks this under the lock, where the ORM would cost the most
        (run,) = waiting
        with connection.cursor() as cursor:
            cursor.execute(_COUNT_AHEAD, [run.project_id, _order_of(run)])
            return {run.pk: cursor.fetchone()[0] + 1}
    queued = Run.objects.filter(project_id__in={run.project_id for run in waiting}, status=RunStatus.ON_HOLD)
    span = min(map(_order_of, waiting)), max(map(_order_of, waiting))
    ahead = Counter(dict(queued.filter(**{f"{ORDER}__lt": span[0]}).values_list("project_id").annotate(Count("pk"))))
    found = {}
    for run_id, project_id in queued.filter(**{f"{ORDER}__range": span}).order_by(ORDER).values_list("pk", "project"):
        ahead[project_id] += 1
        found[run_id] = ahead[project_id]
    return found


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
        after, size = _order_of(page[-1]), min(size * 8, 2000)
