"""Notes the limits that a ledger entry has taken to their maximum, or past it."""

from apps.counters.counter import Window
from apps.limits.counters import used_counter
from apps.limits.history import LimitHistory
from apps.limits.matrix import Mode, Scope
from apps.limits.rules import Cap, Spend, Standing
from apps.limits.windows import INSTANT
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.overshoots import reserved_by
from apps.runs.models import Call, LedgerEntry, Run


def note(ctx: RunContext, run: Run, entry: LedgerEntry) -> None:
    """Called once the entry has been added to the totals."""
    ctx.whole_report.follow(entry)
    if entry.tokens <= 0 and entry.cost <= 0:
        return
    caps = ctx.workflow_of(run).spending_caps
    if model_caps := ctx.configuration.model_caps(entry.llm_model_id):
        caps = [*caps, *model_caps]
    is_late = entry.position != entry.id
    for standing in ctx.standings(run, caps):
        used = standing.used
        if used is not None and (is_late or used + (standing.reserved or 0) >= standing.cap.maximum):
            _note_filled(ctx, standing, entry)
            _note_overshoot(ctx, standing, run)


def note_execution(ctx: RunContext, run: Run) -> None:
    """Called once the run's start has been counted."""
    if caps := ctx.workflow_of(run).execution_caps:
        for standing in ctx.standings(run, caps):
            if (standing.used or 0) > standing.cap.maximum:
                ctx.whole_report.follow(ctx.store.newest_entry)
                _note_overshoot(ctx, standing, run)


def _note_filled(ctx: RunContext, standing: Standing, entry: LedgerEntry) -> None:
    cap, used = standing.cap, standing.used or 0
    before = used - Spend(entry.tokens, entry.cost).of(cap.kind)
    if used >= cap.maximum > before and cap.has_window and cap.subject.scope != Scope.MODEL:
        ctx.filled_caps.append(cap)


def _note_overshoot(ctx: RunContext, standing: Standing, run: Run) -> None:
    cap, used, report = standing.cap, standing.used or 0, ctx.whole_report
    if report.rise(cap) <= 0:
        return
    call = ctx.store.known_call(run, report.head.report_id)
    window = ctx.configuration.calendar.window(cap.period, report.newest.counted_at) if cap.has_window else None
    if window and window.end <= ctx.now:
        _note_in_past_window(ctx, cap, window, run, call)
        return
    # The calls under way may pass the maximum through no fault of theirs, so this report is kept as the cause.
    takes_reserved_room = (
        window
        and cap.mode == Mode.ENFORCE
        and used + (standing.reserved or 0) > cap.maximum
        and report.amount(cap) > (reserved_by(call, cap.kind) or 0)
    )
    if used > cap.maximum or takes_reserved_room:
        ctx.overshoots.add(cap, window.label if window else "", run, report, call, used)


def _note_in_past_window(ctx: RunContext, cap: Cap, window: Window, run: Run, call: Call | None) -> None:
    """A late report counts in its estimate's window, so it is held to the maximum with which that window ended."""
    then = LimitHistory(ctx.configuration, cap.id).cap_at(cap.id or 0, window.end - INSTANT)
    if then and (used := ctx.counters.settled(used_counter(cap, window))) > then.maximum:
        ctx.overshoots.add(then, window.label, run, ctx.whole_report, call, used)
