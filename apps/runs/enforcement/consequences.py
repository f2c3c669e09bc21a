"""What a change means for other runs: a filled limit stops them, and a freed slot releases them."""

import heapq
from collections.abc import Collection, Iterable, Iterator

from apps.limits.matrix import SPENDING_KINDS, Period, Scope
from apps.limits.rules import Cap
from apps.limits.totals import waiting_key
from apps.runs import rules
from apps.runs.enforcement import admission, lifecycle
from apps.runs.enforcement.book import Book
from apps.runs.models import Run


def follow_through(book: Book) -> None:
    """Called after each change, so that no run ever waits while there is room for it."""
    if book.filled_caps:
        stop_runs_under(book, book.filled_caps)
        book.filled_caps.clear()
    if book.lock.release_due and book.totals.available:
        stop_runs_over_any_limit(book)  # a limit may have filled while the totals could not be read
        release_waiting_runs(book)
    elif freed := {pk for pk in book.freed_projects if book.configuration.slot_caps(pk)}:
        # A slot of the plan's can go to any project.
        release_waiting_runs(book, None if book.configuration.plan_cap else freed)
    book.freed_projects.clear()


def stop_runs_under(book: Book, caps: Iterable[Cap]) -> None:
    for cap in caps:
        for run in book.store.running_under(cap.subject):
            lifecycle.stop_if_over(book, run)


def stop_runs_over_any_limit(book: Book) -> None:
    """After an edit, which may have lowered a limit, turned it on, or moved its window."""
    caps = [
        cap
        for cap in book.configuration.caps.values()
        if cap.enabled and cap.kind in SPENDING_KINDS and cap.subject.scope != Scope.MODEL
    ]
    book.meter.load_caps(caps)
    stop_runs_under(book, (cap for cap in caps if cap.has_window and book.meter.standing(cap).is_full))
    for kind in SPENDING_KINDS:
        if per_run := [cap.maximum for cap in caps if cap.period == Period.RUN and cap.kind == kind]:
            for run in book.store.running_under(book.configuration.workspace, kind, more_than=min(per_run)):
                lifecycle.stop_if_over(book, run)


def release_waiting_runs(book: Book, project_ids: Collection[int] | None = None) -> None:
    """Gives each free slot to the oldest run that can use it, in the given projects or in all."""
    configuration = book.configuration
    book.lock.release_due = not book.totals.available
    if book.lock.release_due or not book.totals[waiting_key(configuration.workspace)]:
        return
    # Projects are named only when there is no plan to compete for, and then their order does not matter.
    heads = book.store.queue_heads() if project_ids is None else [(0, project_id) for project_id in project_ids]
    slot_caps = {project_id: configuration.slot_caps(project_id) for _, project_id in heads}
    book.meter.load_caps(cap for caps in slot_caps.values() for cap in caps)

    queues: dict[int, Iterator[Run]] = {}
    next_in: dict[int, Run] = {}
    heapq.heapify(heads)
    while heads:
        _, project_id = heapq.heappop(heads)
        slots = rules.on_trigger([book.meter.standing(cap) for cap in slot_caps[project_id]])
        if slots.outcome == rules.Outcome.WAIT:
            continue  # a full project holds up no other
        if project_id not in queues:
            queues[project_id] = book.store.queue(project_id)
        if run := next_in.pop(project_id, None) or next(queues[project_id], None):
            admission.carry_out(book, run, admission.consider(book, run))
            if following := next(queues[project_id], None):
                next_in[project_id] = following
                heapq.heappush(heads, (following.pk, project_id))
