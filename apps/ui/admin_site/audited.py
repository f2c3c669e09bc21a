"""An admin for a model with django-simple-history's records."""

from operator import attrgetter
from typing import Any

from django.contrib.admin.utils import unquote
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest
from django.utils.text import capfirst
from simple_history.admin import SimpleHistoryAdmin

from apps.ui.admin_site.editable import ServiceAdmin
from apps.ui.admin_site.visitor import visitor_of
from apps.ui.changes import changes_between
from apps.workspaces.models import User
from apps.workspaces.permissions import Permission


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

    def related_history(self, row_id: int) -> QuerySet[Any] | None:
        """The records of other rows that belong in this one's History."""
        return None

    def get_history_queryset(self, request: HttpRequest, history_manager: Any, pk_name: str, object_id: Any) -> Any:
        records = _with_editors(super().get_history_queryset(request, history_manager, pk_name, object_id))
        if (related := self.related_history(int(object_id))) is None:
            return records
        return sorted([*_with_editors(related), *records], key=attrgetter("history_date"), reverse=True)

    def set_history_delta_changes(self, request: HttpRequest, historical_records: Any, **_: Any) -> None:
        """From the audit values and not the columns, so that History reads as the audit trail does."""
        for record in historical_records:
            row, older = record.instance, type(record).objects.filter(id=record.id, history_id__lt=record.history_id)
            if earlier := older.order_by("history_id").last():
                before, after = earlier.instance.audit_values(), row.audit_values()
                record.history_delta_changes = changes_between(before, after, row.dollar_values)
            if not isinstance(row, self.model):
                record.related_row = f"{capfirst(row._meta.verbose_name)}: {row}"


def _with_editors(records: QuerySet[Any]) -> QuerySet[Any]:
    editor = User.objects.filter(pk=OuterRef("history_user_id"))
    named = {f"editor_{name}": Subquery(editor.values(name)) for name in ("email", "name", "is_key")}
    annotated: QuerySet[Any] = records.annotate(**named)
    return annotated
