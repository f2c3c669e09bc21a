"""The categories of exception, and how each one found is told."""

from datetime import datetime
from typing import Any, NamedTuple

from apps.audit.models import AuditEntry
from apps.audit.rows import applies_to
from apps.core import money
from apps.limits.matrix import Kind, Mode, Period
from apps.limits.models import Overshoot
from apps.limits.rules import Spend, amount, figure
from apps.policies.models import Decision

CATEGORIES = {
    "overshoot": ("Past a maximum", "Usage beyond the maximum of its time, and what caused it."),
    "unchecked": ("Unchecked runs", "They went ahead while limits could not be checked."),
    "revived": ("Revived runs", "They ran again after their lease had run out."),
    "supervisor": ("Supervisor runs", "No limit skips, holds or stops them."),
    "silent": ("Runs that reported nothing", "They ended under a token or cost limit with no usage reported."),
    "estimated": ("Estimated usage", "An estimate was counted in place of a report, or a report may not be exact."),
    "estimated_cost": ("Estimated cost", "The part of each day's cost that is not exact."),
    "voided": ("Voided usage", "Someone took a report back."),
    "unauthorized": ("Successes without permission", "An action succeeded that no decision had allowed."),
    "exceeded": ("Successes above their amount", "An action was reported at more than was allowed or approved."),
    "resolved_hold": ("Holds resolved by hand", "Someone decided an outcome that was never reported."),
    "limit_off": ("Limits turned off", "A limit was turned off, set to monitor only, or removed."),
}


class Finding(NamedTuple):
    at: datetime
    subject: str
    detail: str
    run: str = ""
    actor: str = ""
    tokens: int | None = None
    cost: int | None = None
    explanation: str = ""  # sentences that follow the detail


def overshoot(row: Overshoot, cause: Overshoot, void: AuditEntry | None) -> Finding:
    kind, over = Kind(row.kind), row.used - row.maximum
    used, maximum = (figure(kind, each, exact=True) for each in (row.used, row.maximum))
    excess = f"{amount(kind, row.excess)} further" if row.excess < over else amount(kind, over)
    detail = f"{excess} over: {used} against {maximum} {Period(row.period).label.lower()}"
    explanation = " ".join(filter(None, _explain(row, cause, void)))
    tokens, cost = (None, None) if kind == Kind.EXECUTIONS else (cause.tokens, cause.cost)
    return Finding(row.at, row.limit_name, detail, cause.run_external_id, "", tokens, cost, explanation)


def _explain(row: Overshoot, cause: Overshoot, void: AuditEntry | None) -> list[str]:
    sentences = [_what_was_counted(cause), _what_became_of(cause, void)]
    if cause is not row:
        sentences.append(
            f"It took room that was reserved for call {row.report_id} of run {row.run_external_id}, "
            "which then passed the maximum."
        )
    if later := row.entries - 1:
        noun = "run" if row.kind == Kind.EXECUTIONS else "report"
        sentences.append(f"The figures include {later:,} later {noun}{'' if later == 1 else 's'}.")
    if row.mode == Mode.MONITOR:
        sentences.append("The limit was in monitor mode.")
    return sentences


def _what_was_counted(row: Overshoot) -> str:
    kind = Kind(row.kind)
    if kind == Kind.EXECUTIONS:
        return "The run started although the limit was full."
    used = amount(kind, row.amount)
    if row.is_estimate:
        text = f"Call {row.report_id} to {row.model_name} was counted at an estimate of {used}"
    else:
        text = f"Report {row.report_id} to {row.model_name} used {used}"
    if row.reserved is None or (row.mode == Mode.MONITOR and not row.unreserved):
        return f"{text}."
    reserved = figure(kind, row.reserved, exact=True)
    if not row.unreserved:
        return f"{text}, within its reservation of {reserved}."
    text += f", more than its reservation of {reserved}."
    if row.server_tools:
        text += " The call had provider tools or files of unknown size, which get only an allowance."
    return text


def since_voided(void: AuditEntry | None) -> str:
    by = f" by {void.actor_label}: “{void.values['reason']}”" if void else ""
    return f"It has since been voided{by}."


def _what_became_of(row: Any, void: AuditEntry | None) -> str:
    if not row.is_estimate:
        return since_voided(void) if row.voided else ""
    if row.reported_tokens is None or row.voided:
        return since_voided(void) if row.corrected else ""
    reported = Spend(row.reported_tokens, row.reported_cost).of(Kind(row.kind))
    return f"A report has since corrected that to {amount(Kind(row.kind), reported)}."


def unauthorized(decision: Decision) -> Finding:
    detail = f"Decision {decision.external_id}, whose result was: {decision.get_result_display()}"
    return Finding(decision.reported_at or decision.created_at, decision.action, detail, actor=decision.requested_by)


def exceeded(decision: Decision) -> Finding:
    permission = f"approved by {decision.answered_by}" if decision.approved else "allowed"
    detail = f"Decision {decision.external_id}, {permission}: {'; '.join(map(str, decision.excesses))}"
    return Finding(decision.reported_at or decision.created_at, decision.action, detail, actor=decision.requested_by)


def voided(entry: AuditEntry) -> Finding:
    after = entry.after or {}
    cost = money.parse(after["cost"])
    return Finding(
        entry.at, f"Report {after['report']}", after["reason"], after["run"], entry.actor_label, after["tokens"], cost
    )


def resolved_hold(entry: AuditEntry) -> Finding:
    after = entry.after or {}
    detail = "Decision {decision}, resolved as {outcome}: {reason}".format(**after)
    return Finding(entry.at, after["action"], detail, actor=entry.actor_label)


def loosening(entry: AuditEntry) -> str:
    before, after = entry.before, entry.after
    if not before:
        return ""
    if not after:
        return "Removed"
    if before["enabled"] and not after["enabled"]:
        return "Turned off"
    return "Set to monitor only" if (before["mode"], after["mode"]) == (Mode.ENFORCE, Mode.MONITOR) else ""


def limit_off(entry: AuditEntry) -> Finding:
    return Finding(
        entry.at, entry.entity_name, loosening(entry), actor=entry.actor_label, explanation=applies_to(entry)
    )
