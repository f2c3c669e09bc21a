"""An admin for a model with django-simple-history's records."""

from typing import Any

from django.contrib.admin.utils import unquote
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest
from simple_history.admin import SimpleHistoryAdmin
from simple_history.template_utils import HistoricalRecordContextHelper

from apps.backoffice.editable import ServiceAdmin
from apps.backoffice.visitor import visitor_of
from apps.workspaces.models import User
from apps.workspaces.permissions import Permission


class _ReadableValues(HistoricalRecordContextHelper):
    def prepare_delta_change_value(self, change: Any, value: Any) -> Any:
        return f"{value:,}" if type(value) is int else super().prepare_delta_change_value(change, value)


class AuditedAdmin(ServiceAdmin, SimpleHistoryAdmin):
    """History says who changed what, so it takes `audit.read` as well as sight of the row."""

    object_history_template = "admin/history.html"

    def get_urls(self) -> list[Any]:
        # simple-history's page for one version saves around the services, even with reverting turned off.
        return [url for url in super().get_urls() if not (url.name or "").endswith("_simple_history")]

    def tools(self, request: HttpRequest, row: Any) -> list[tuple[str, str, str]]:
        owner = row.workspace_id
        audits = owner and visitor_of(request).access_to(owner).has(Permission.AUDIT_READ, row.audit_project_id)
        return [*super().tools(request, row), *([("History", "history", "history")] if audits else [])]

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        # simple-history itself falls back on the records of a row that the queryset leaves out.
        row = self.get_object(request, unquote(object_id))
        if row is None or row.workspace_id is None:
            raise Http404
        visitor_of(request).access_to(row.workspace_id).require(Permission.AUDIT_READ, row.audit_project_id)
        return SimpleHistoryAdmin.history_view(self, request, object_id, extra_context)

    def get_historical_record_context_helper(self, request: HttpRequest, historical_record: Any) -> Any:
        return _ReadableValues(self.model, historical_record, max_displayed_delta_change_chars=1000)

    def get_history_queryset(self, *args: Any, **kwargs: Any) -> QuerySet[Any]:
        editor = User.objects.filter(pk=OuterRef("history_user_id"))
        named = {f"editor_{name}": Subquery(editor.values(name)) for name in ("email", "name", "is_key")}
        records: QuerySet[Any] = super().get_history_queryset(*args, **kwargs).annotate(**named)
        return records
