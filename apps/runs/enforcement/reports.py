"""Counts each usage report once."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from runcap_metering.usage import Count, Part, Terms, total_of

from apps.core.errors import Invalid
from apps.core.validation import LARGEST_AMOUNT
from apps.engine.commands import require_same
from apps.prices.catalogue import normalised
from apps.prices.rules import Cost, Estimated
from apps.runs import bodies
from apps.runs.enforcement import calls, ledger, pricing, running_totals
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.shares import FURTHER_SHARE, Share, require_callers_id
from apps.runs.models import Call, LedgerEntry, Run


def record(ctx: RunContext, run: Run, report_id: str, body: bodies.Report, prefix: str = "") -> list[LedgerEntry]:
    """Returns the entries that are new. `prefix` is where the report lies in the request."""
    (parts, terms), total = body.read(prefix), body.running_total_of(prefix)
    call, earlier = ctx.store.report(run, report_id)
    terms = normalised(terms.over(Terms(**call.terms)) if call and call.terms else terms)
    reported = next((entry for entry in earlier if entry.kind == LedgerEntry.Kind.REPORT), None)
    by_model: dict[str, list[Part]] = {}
    for part in parts:
        by_model.setdefault(part.model or "", []).append(part)

    if total:
        shares = running_totals.growth(ctx, run, total, parts)
        if call and not reported:  # the growth takes the reservation's place
            shares.insert(0, Share(report_id, call.model_name, [Part(Count(0))]))
    elif reported or (body.estimated and earlier):  # whatever is there is as good as another estimate
        if reported and not body.estimated:
            _require_same_report(reported, *next(iter(by_model.items())), body.step or "")
        return []
    else:
        require_callers_id(report_id, f"{prefix}id")
        shares = [Share(share_id(report_id, index), *share) for index, share in enumerate(by_model.items())]

    if run.tokens + sum(part.tokens.tokens for share in shares for part in share.parts) > LARGEST_AMOUNT:
        raise Invalid(f"A run holds at most {LARGEST_AMOUNT:,} tokens.", attr=f"{prefix}tokens")
    estimate = ledger.clear_for_report(ctx, run, report_id) if call or earlier else None
    if earlier and not total:
        for other_id in further_shares(ctx, run, report_id):
            ledger.clear_for_report(ctx, run, other_id)

    entries = []
    for share in shares:
        entry_id, model, parts = share.entry_id, share.model, share.parts
        replaced = estimate if not total or entry_id == report_id else None
        count, its_terms = total_of(parts), normalised(share.terms).over(terms) if total else terms
        cost = pricing.of_report(ctx, model, parts, its_terms, replaced.counted_at if replaced else ctx.now)
        details = {**_details(parts, its_terms), **share.details}
        if call and entry_id == report_id and _was_cut_short(call, body, count):
            details[calls.CUT_SHORT] = call.reserved_output
        entries.append(
            ledger.record_usage(
                *(ctx, run, entry_id, model, count, _marked(cost, body, share)),
                step=body.step or "",
                details=details,
                estimated=body.estimated,
                in_place_of=replaced,
            )
        )
    return entries


def share_id(report_id: str, index: int) -> str:
    """A report has an entry for each model that ran. Those after the first have ids that are made from its own."""
    return f"{FURTHER_SHARE}{hashlib.sha256(report_id.encode()).hexdigest()[:24]}.{index}" if index else report_id


def further_shares(ctx: RunContext, run: Run, report_id: str) -> list[str]:
    found: list[str] = []
    while ctx.store.report(run, other_id := share_id(report_id, len(found) + 1))[1]:
        found.append(other_id)
    return found


def _require_same_report(entry: LedgerEntry, model: str, parts: Sequence[Part], step: str) -> None:
    compared = {name: (getattr(entry, name), amount) for name, amount in total_of(parts)._asdict().items()}
    require_same("Report", entry.report_id or "", **compared, model=(entry.model_name, model), step=(entry.step, step))


def _details(parts: Sequence[Part], terms: Terms) -> dict[str, Any]:
    amounts: Counter[str] = Counter()
    for part in parts:
        if part.details:
            amounts.update(part.details)
    return {**terms.as_json(), **amounts} if amounts or any(terms) else {}


def _was_cut_short(call: Call, body: bodies.Report, count: Count) -> bool:
    reserved = call.reserved_output
    if reserved is None or reserved == call.output_tokens or body.estimated:
        return False
    return body.cut_short or count.output_tokens == reserved


def _marked(cost: Cost, body: bodies.Report, share: Share) -> Cost:
    if cost.estimated in (Estimated.NO_PRICE, Estimated.CAPPED):  # which others look for
        return cost
    if share.unknown_history:
        return Cost(cost.amount, Estimated.UNKNOWN_HISTORY)
    if body.incomplete or share.incomplete:
        return Cost(cost.amount, Estimated.INCOMPLETE)
    return Cost(cost.amount, cost.estimated or Estimated.UNREPORTED) if body.estimated else cost
