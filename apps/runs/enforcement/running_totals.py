"""A running total counts by what it has grown, so one that is repeated or overtaken adds nothing.

The entries of one session and model are a series. Each has the total that it reached in its details, and that total's
tokens in its id. Growth is measured from there, and not from the entries' sum, so that what was voided stays void.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from runcap_metering.sums import NOTHING, excess, is_empty, sum_of
from runcap_metering.usage import Count, Part, without_context_suffix

from apps.runs.bodies import RunningTotal
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.shares import RUNNING_TOTAL, Share
from apps.runs.enforcement.store import LEDGER
from apps.runs.models import LedgerEntry, Run

_REACHED = "running_total"
_HIGHEST = 10**13 - 1
_IN_RANGE = "run_id = %s AND report_id >= %s AND report_id < %s"
_STANDS = """
    kind = 'report' AND NOT EXISTS (
        SELECT 1 FROM runs_ledgerentry AS voiding
        WHERE voiding.run_id = row_.run_id AND voiding.report_id = row_.report_id AND voiding.kind = 'void'
    )
"""


def is_one_of(entry: LedgerEntry) -> bool:
    return (entry.report_id or "").startswith(RUNNING_TOTAL)


def growth(ctx: RunContext, run: Run, report: RunningTotal, parts: list[Part]) -> list[Share]:
    """A share for each model whose total has grown. It is empty if all of the growth was counted elsewhere."""
    names = {_key(part): without_context_suffix(part.model or "") for part in parts}
    totals = _by_model(parts)
    inherited, already_reported = _by_model(report.result.inherited), _by_model(report.result.already_reported)
    ids, grown, unknown_history = {}, {}, {}
    ctx.work.flush_rows()
    for model, total in totals.items():
        series = _Series(ctx, run, report.session, model)
        if found := series.next_entry(total):
            ids[model], before = found
            unknown_history[model] = report.unknown_history and before is None
            before = before or inherited.get(model, NOTHING)
            grown[model] = excess(_growth(total, before), already_reported.get(model, NOTHING))
            # A detail that one report leaves out must not count again with the next.
            totals[model] = total._replace(details={**before.details, **total.details})
    return [
        Share(
            ids[model],
            names[model],
            [usage],
            terms,
            incomplete,
            {_REACHED: _as_json(totals[model])},
            unknown_history[model],
        )
        for model, (usage, terms, incomplete) in report.result.rated(grown).items()
    ]


class _Series:
    def __init__(self, ctx: RunContext, run: Run, session: str, model: str) -> None:
        self._ctx, self._run = ctx, run
        self._name = RUNNING_TOTAL + hashlib.sha256(f"{session}\n{model}".encode()).hexdigest()[:24]

    def next_entry(self, total: Part) -> tuple[str, Part | None] | None:
        """Its id and the total before it, if this total is news."""
        tokens = total.tokens.tokens
        # A higher total that was voided may have been a mistake, so it hides nothing.
        if LEDGER.where(f"{_IN_RANGE} AND {_STANDS} LIMIT 1", self._run.id, self._id(tokens + 1), self._id(_HIGHEST)):
            return None
        # Seconds of audio and searches can grow while the tokens do not.
        entries = LEDGER.where(f"{_IN_RANGE} ORDER BY position", self._run.id, self._id(tokens), self._id(tokens + 1))
        voided = {entry.report_id for entry in entries if entry.kind == LedgerEntry.Kind.VOID}
        equal = [(entry, self._reached(entry)) for entry in entries if entry.kind == LedgerEntry.Kind.REPORT]
        passed = [its for entry, its in equal if entry.report_id not in voided or not excess(its, total).details]
        before = passed[-1] if passed else self._latest_below(tokens)
        if any(is_empty(_growth(total, its)) for its in (*passed, before or NOTHING)):
            return None
        return self._id(tokens) + (f".{len(equal)}" if equal else ""), before

    def _latest_below(self, tokens: int) -> Part | None:
        condition = f"{_IN_RANGE} AND kind = %s ORDER BY position DESC LIMIT 1"
        entries = LEDGER.where(condition, self._run.id, self._id(0), self._id(tokens), LedgerEntry.Kind.REPORT.value)
        return self._reached(entries[0]) if entries else None

    def _reached(self, entry: LedgerEntry) -> Part:
        if stored := (entry.details or {}).get(_REACHED):
            details = {name: amount for name, amount in stored.items() if name not in Count._fields}
            return Part(Count(*map(stored.get, Count._fields)), details)
        # The entry was written by a version that did not store the total.
        summed = Count(*self._ctx.store.sum_between(self._run, self._id(0), entry.report_id or ""))
        return Part(summed if summed == Count.of(*(n or 0 for n in summed[1:])) else Count(summed.tokens))

    def _id(self, tokens: int) -> str:
        return f"{self._name}.{tokens:013}"


def _key(part: Part) -> str:
    return without_context_suffix(part.model or "").lower()


def _by_model(parts: Iterable[Part]) -> dict[str, Part]:
    grouped = defaultdict(list)
    for part in parts:
        grouped[_key(part)].append(part)
    return {model: sum_of(its_parts) for model, its_parts in grouped.items()}


def _growth(total: Part, before: Part) -> Part:
    """With its parts, if they have all grown and still add up."""
    tokens, grown = max(total.tokens.tokens - before.tokens.tokens, 0), excess(total, before)
    return grown if grown.tokens.tokens == tokens else grown._replace(tokens=Count(tokens))


def _as_json(total: Part) -> dict[str, float | None]:
    return {**total.tokens._asdict(), **total.details}
