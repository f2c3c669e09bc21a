"""The categories of exception, and how each one found is told."""

from datetime import datetime
from typing import NamedTuple

from apps.audit.models import AuditEntry
from apps.console.exceptions.overshoots import Overshoot
from apps.core import money
from apps.limits.matrix import Mode
from apps.limits.rules import amount, figure
from apps.policies.models import Decision

CATEGORIES = {
    "overshoot": ("Past a maximum", "Limits that are off or only monitor are included."),
    "unchecked": ("Unchecked runs", "They went ahead while limits could not be checked."),
    "revived": ("Revived runs", "They ran again after their lease had run out."),
    "supervisor": ("Supervisor runs", "No limit skips, holds or stops them."),
    "silent": ("Runs that reported nothing", "They ended under a token or cost limit with no usage reported."),
    "estimated": ("Estimated tokens", "An estimate was counted in place of a report."),
    "estimated_cost": ("Estimated cost", "Priced from a bare total, or at the fallback rate."),
    "voided": ("Voided usage", "Someone took a report back."),
    "unauthorized": ("Successes without permission", "An action succeeded that no decision had allowed."),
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


def overshoot(found: Overshoot) -> Finding:
    over = amount(found.kind, found.used - found.maximum)
    used, maximum = (figure(found.kind, each, exact=True) for each in (found.used, found.maximum))
    detail = f"{over} over: {used} against {maximum}"
    return Finding(found.at, found.limit_name, detail, found.run.external_id if found.run else "")


def unauthorized(decision: Decision) -> Finding:
    detail = f"Decision {decision.external_id}, whose result was: {decision.get_result_display()}"
    return Finding(decision.reported_at or decision.created_at, decision.action, detail, actor=decision.requested_by)


def voided(entry: AuditEntry) -> Finding:
    after = entry.after or {}
    cost = money.parse(after["cost"])
    return Finding(
        entry.at, f"Report {after['report']}", after["reason"], after["run"], entry.actor, after["tokens"], cost
    )


def resolved_hold(entry: AuditEntry) -> Finding:
    after = entry.after or {}
    detail = "Decision {decision}, resolved as {outcome}: {reason}".format(**after)
    return Finding(entry.at, after["action"], detail, actor=entry.actor)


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
    return Finding(entry.at, entry.entity_name, loosening(entry), actor=entry.actor)
