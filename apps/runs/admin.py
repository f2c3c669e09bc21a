from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest

from apps.limits.admin_labels import label_of
from apps.limits.meter import Reading
from apps.runs import selectors
from apps.runs.models import Call, Intervention, LastSweep, LedgerEntry, Payload, Run, RunStatus, VoidedReport
from apps.runs.services import void_report
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import amount, document, dollars, preformatted, status, text, verbatim
from apps.ui.admin_site.scoped import LogAdmin, ScopedAdmin
from apps.ui.admin_site.visitor import visitor_of
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


class ByRunAdmin(LogAdmin):
    view_permissions: Sequence[Permission] = (Permission.RUN_READ,)
    search_fields: Sequence[str] = ("pk",)  # only shows the box; `matching` does the searching
    search_help_text = "A run's whole id"
    run_field = "run"

    def matching(self, access: Access, text: str) -> Q:
        run = Run.objects.filter(workspace_id=access.workspace_id, external_id=text).values_list("pk", flat=True)
        return Q((f"{self.run_field}__in", list(run)))


@admin.register(Run)
class RunAdmin(ByRunAdmin):
    icon = "play_circle"
    project_field, run_field = "project_id", "pk"
    list_display = ("external_id", "project", "workflow", "state", "reason", "used", "spent", "created_at")
    list_filter = ("status", "reason", "project")
    fields = (
        *("external_id", "workspace", "project", "workflow", "state", "reason", "shown_message", "used", "held"),
        *("behind", "spent", "monitored_by", "runner", "supervisor", "unchecked", "revived", "lease_seconds"),
        *("created_at", "started_at", "stopped_at", "finished_at"),
    )

    used, held = amount("tokens"), amount("reserved")
    spent, state = dollars("cost"), status(RunStatus, Run.get_status_display)
    behind, monitored_by = document("limits"), document("monitored")
    payload = verbatim("payload", lambda run: selectors.payload_of(run) or "-")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        """A list comes from the selector, which knows the index for each filter."""
        if not (self._is_list(request) and (accesses := self.listed_accesses(request))):
            return super().get_queryset(request)
        reading = Reading(accesses[0].workspace_id)
        slugs = {
            str(workflow.project.id): workflow.project.path for workflow in reading.configuration.workflows.values()
        }
        return selectors.find_runs(
            accesses[0],
            reading,
            statuses=request.GET.getlist("status__exact"),
            reason=request.GET.get("reason__exact"),
            project=slugs.get(request.GET.get("project__id__exact", "")),
        )

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        sees_payload = obj and selectors.may_see_payload(visitor_of(request).access_to(obj.workspace_id), obj)
        return [*self.fields, *(["payload"] if sees_payload else [])]

    @admin.display(description="message")
    def shown_message(self, run: Run) -> str:
        return preformatted(run.message) if "\n" in run.message else run.message or "-"


@admin.register(Payload)
class PayloadAdmin(ByRunAdmin):
    icon = "data_object"
    view_permissions = (Permission.RUN_EXECUTE, Permission.RUN_MANAGE)
    project_field, run_field = "project_id", "pk"
    list_display = ("run", "size")
    fields = ("workspace", "run", "size", "as_sent")
    run = text("of_run", "run")
    as_sent = verbatim("as sent", lambda payload: payload.text)

    def visible(self, access: Access) -> Q:
        of_runs = super().visible(access)
        return of_runs and Q(Exists(Run.objects.filter(of_runs, pk=OuterRef("pk"))))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Payload]:
        return super().get_queryset(request).defer("text")  # each may be a megabyte

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        runs = Run.objects.in_bulk([payload.pk for payload in rows])
        for payload in rows:
            payload.of_run = runs[payload.pk]

    def size(self, payload: Any) -> str:
        return f"{payload.of_run.payload_bytes:,} bytes"


@admin.register(Call)
class CallAdmin(ByRunAdmin):
    icon = "call_made"
    project_field = "run__project_id"
    list_display = ("external_id", "run", "model_name", "estimated", "priced", "created_at", "due_at")
    fields = ("workspace", *list_display, "llm_model", "cost_estimated")

    estimated, priced = amount("estimate"), dollars("cost")


@admin.register(LedgerEntry)
class LedgerEntryAdmin(ByRunAdmin):
    icon = "receipt_long"
    view_permissions, project_field = (Permission.LIMIT_READ,), "project_id"
    list_display = ("counted_at", "kind", "run", "workflow", "model_name", "step", "used", "spent")
    fields = (
        *("workspace", "project", "workflow", "run", "kind", "report_id", "recorded_at", "counted_at", "step"),
        *("model_name", "llm_model", "used", "input_tokens", "output_tokens", "cache_read_tokens"),
        *("cache_write_tokens", "spent", "cost_estimated", "details"),
    )

    used, spent = amount("tokens"), dollars("cost")

    def matching(self, access: Access, text: str) -> Q:
        return super().matching(access, text) & Q(report_id__isnull=False)  # what the index holds


@admin.register(Intervention)
class InterventionAdmin(LogAdmin):
    icon = "front_hand"
    view_permissions, project_field = (Permission.RUN_READ,), "run__project_id"
    list_display = ("at", "effect", "run", "limit")
    limit = text("limit_name", "limit")

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        super().prepare(request, rows)
        for row in rows:
            row.limit_name = label_of(request, row.workspace_id, row.limit_id)


@admin.register(VoidedReport)
class VoidedReportAdmin(AuditedAdmin):
    section, icon = "Activity", "undo"
    view_permissions = (Permission.LIMIT_READ, Permission.LIMIT_EDIT, Permission.AUDIT_READ)
    project_field = "project_id"
    list_display = ("__str__", "project", "voided", "reason")
    fields = ("workspace", "project", "run_external_id", "report_id", "voided", "reason")
    add_fields = ("run_external_id", "report_id", "reason")

    voided = amount("tokens")

    def may_add(self, access: Access) -> bool:
        return access.has(Permission.LIMIT_EDIT)

    def create(self, access: Access, **values: Any) -> VoidedReport:
        void_report(access, values["run_external_id"], values["report_id"], values["reason"])
        return VoidedReport.objects.filter(workspace_id=access.workspace_id).latest("pk")


@admin.register(LastSweep)
class LastSweepAdmin(ScopedAdmin):
    icon = "monitor_heart"
    workspace_field = None
    list_display = ("at",)
