from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from django import forms
from django.db.models import Count, F, Q, QuerySet, Sum

from apps.audit.selectors import voids_of
from apps.console.runs.notes import notes_on
from apps.console.runs.rows import RunRow, run_rows
from apps.core import money
from apps.core.errors import Conflict
from apps.engine.commands import Command
from apps.engine.dispatch import submit
from apps.limits.increases.selectors import may_request
from apps.limits.matrix import Period, Scope
from apps.limits.meter import Reading
from apps.limits.selectors import may_read
from apps.retention.kinds import RUN_MESSAGE
from apps.runs import bodies, operations, selectors, services
from apps.runs.models import LedgerEntry, Reason, RunStatus
from apps.ui import paging
from apps.ui.form_views import ConfirmPage
from apps.ui.navigation import Link
from apps.ui.views import WorkspacePage
from apps.workspaces.permissions import Permission

_ACTIVE = (RunStatus.RUNNING, RunStatus.ON_HOLD, RunStatus.STOPPING)
# Indenting a deeply nested payload makes it many times longer, so a big one is shown as it was sent.
_LONGEST_INDENTED_PAYLOAD = 50_000
_MOST_GROUPS = 100


class Moment(NamedTuple):
    label: str
    at: datetime
    is_future: bool = False


class OnOneRun(WorkspacePage):
    def load(self, run_id: str = "", **_: Any) -> None:
        self.run = selectors.run_by_id(self.access, run_id)

    def crumbs(self) -> list[Link]:
        return [Link("Runs", self.url("runs")), Link(self.run.external_id, self.url("run", self.run.external_id))]


class RunPage(OnOneRun):
    template_name = "console/runs/detail.html"

    def crumbs(self) -> list[Link]:
        return super().crumbs()[:1]

    def context(self) -> dict[str, Any]:
        run = self.run
        (row,) = run_rows(self, [run])
        entries = selectors.entries_of(run)
        sums = {f"all_{name}": Sum(name) for name in LedgerEntry.AMOUNTS}
        usage = entries.values("model_name", "step").annotate(**sums).order_by(F("all_tokens").desc())
        page = paging.newest_first(self.request, entries, size=10)
        # Under one id, only the newest entry still counts.
        under_these_ids = entries.filter(report_id__in=[entry.report_id for entry in page.items])
        newest = dict(under_these_ids.order_by("pk").values_list("report_id", "pk"))
        for entry in page.items:
            entry.notes = notes_on(entry)  # type: ignore[attr-defined]
        return {
            "title": f"Run {run.external_id}",
            "row": row,
            "is_pruned": run.message == RUN_MESSAGE,
            "is_active": run.status in _ACTIVE,
            "workflow_url": self.url("workflow", *row.answer.workflow.split("/")) if row.workflow_exists else "",
            "limits": self._limits(row),
            "timeline": _timeline(row),
            "usage": usage[:_MOST_GROUPS],
            "cost_is_estimated": _has_estimates(entries),
            "page": page,
            "voidable": {entry.pk for entry in page.items if entry.pk in newest.values() and _is_usage(entry)},
            "voids": voids_of(run).order_by("-pk")[:_MOST_GROUPS],
            "may_void": self.access.has(Permission.LIMIT_EDIT),
            "may_see_payload": selectors.may_see_payload(self.access, run),
            "payload": self._payload,
        }

    def _limits(self, row: RunRow) -> list[dict[str, Any]]:
        caps = Reading(self.workspace.pk).configuration.caps
        limits = []
        for is_monitored, snapshots in ((False, row.answer.limits), (True, row.answer.monitored)):
            for stood in msgspec.to_builtins(snapshots):
                cap = caps.get(stood["id"])
                shown = {
                    "is_monitored": is_monitored,
                    "url": self.url("limit", cap.id) if cap and may_read(self.access, cap.subject) else "",
                    "may_request": cap and not is_monitored and may_request(self.access, cap),
                    **{name: _written(stood[name]) for name in ("used", "maximum")},
                    "scope": Scope(stood["scope"]).label,
                    "period": Period(stood["period"] or "").label,
                    "resets_at": stood["resets_at"] and datetime.fromisoformat(stood["resets_at"]),
                }
                limits.append(stood | shown)
        return limits

    def _payload(self) -> str | None:
        text = selectors.payload_of(self.run) if selectors.may_see_payload(self.access, self.run) else None
        return msgspec.json.format(text) if text and len(text) <= _LONGEST_INDENTED_PAYLOAD else text


def _is_usage(entry: LedgerEntry) -> bool:
    return entry.tokens > 0 or entry.cost > 0


def _has_estimates(entries: QuerySet[LedgerEntry]) -> bool:
    """A marked entry may have no tokens, and one that was taken back no longer counts."""
    taken_back = Q(kind__in=(LedgerEntry.Kind.VOID, LedgerEntry.Kind.CORRECTION))
    marked = entries.exclude(cost_estimated=None).aggregate(all=Count("pk"), undone=Count("pk", filter=taken_back))
    return bool(marked["all"] > 2 * marked["undone"])


def _written(amount: int | str | None) -> str:
    """A snapshot holds a cost as a decimal string."""
    if isinstance(amount, str):
        return money.show_exact(money.parse(amount, largest=2**63))
    return "Unavailable" if amount is None else f"{amount:,}"


def _timeline(row: RunRow) -> list[Moment]:
    run, answer = row.run, row.answer
    waited = (run.started_at or run.finished_at) != run.created_at
    moments = [
        ("Triggered, and put On Hold" if waited else "Triggered", run.created_at, False),
        ("Started", run.started_at, False),
        ("Told to stop", run.stopped_at, False),
        (row.status.label, run.finished_at, False),
        ("Its lease runs out, unless renewed", answer.lease_expires_at, True),
        ("Fails, unless it has finished", answer.stop_deadline, True),
    ]
    return [Moment(label, at, is_future) for label, at, is_future in moments if at]


class StopForm(forms.Form):
    message = forms.CharField(
        label="Why (optional)", required=False, max_length=1000, help_text="The runner is told, and the run keeps it."
    )


class StopRun(OnOneRun, ConfirmPage):
    form_class = StopForm

    def load(self, run_id: str = "", **_: Any) -> None:
        super().load(run_id)
        self.access.require(Permission.RUN_MANAGE, self.run.project_id)
        run, workflow = self.run, self.run.workflow.path
        # A run whose lease ran out would come back with its next heartbeat, so it can still be stopped.
        if run.status not in (RunStatus.ON_HOLD, RunStatus.RUNNING) and run.reason != Reason.LEASE_EXPIRED:
            raise Conflict(f"Run {run_id} is already {run.get_status_display()}, so there is nothing to stop.")
        if run.started_at is None:
            self.title, self.submit_label = "Cancel this run?", "Cancel run"
            self.description = f"{run_id} of {workflow} leaves the line and never starts."
        else:
            self.title, self.submit_label = "Stop this run?", "Stop run"
            self.description = (
                f"{run_id} of {workflow} has started, and is told to stop. "
                "It keeps its slot until it finishes, or for five minutes."
            )

    def context(self) -> dict[str, Any]:
        return {"cancel_label": "Keep it"}

    def save(self, form: StopForm) -> None:
        body = bodies.Stop(message=form.cleaned_data["message"] or None)
        answer = submit(self.access, Command(operations.STOP, body, self.run.external_id)).body
        self.success_message = f"Run {answer.id} is {RunStatus(answer.status).label}."


class VoidForm(forms.Form):
    reason = forms.CharField(max_length=1000, help_text="It goes into the audit trail, and is shown with the run.")


class VoidReport(OnOneRun, ConfirmPage):
    title = "Void this report?"
    form_class = VoidForm
    submit_label = "Void report"
    success_message = "Report voided."

    def load(self, run_id: str = "", report_id: str = "", **_: Any) -> None:
        super().load(run_id)
        self.access.require(Permission.LIMIT_EDIT)
        self.report_id = report_id
        entries = services.entries_to_void(self.run, report_id)
        amounts = "; ".join(
            f"{entry.tokens:,} tokens and {money.show_exact(entry.cost)} of {entry.model_name}" for entry in entries
        )
        if entries[0].kind == LedgerEntry.Kind.ESTIMATE:
            self.title, self.submit_label = "Void this estimate?", "Void estimate"
        elif entries[0].position != entries[0].pk:
            amounts += ", which is the real figure that replaced its estimate"
        self.description = f"{report_id} counts {amounts}. That is taken off every limit that counted it."

    def save(self, form: VoidForm) -> None:
        services.void_report(self.access, self.run.external_id, self.report_id, form.cleaned_data["reason"])
