from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from apps.audit.models import AuditEntry, ChainHead, entity_types
from apps.audit.rows import entry_rows
from apps.audit.selectors import find_entries, naming
from apps.console.audit import export
from apps.core.errors import NotFound
from apps.limits.models import Increase, Limit
from apps.ui import paging
from apps.ui.forms import DateField, FilterForm, filter_field, search_field
from apps.ui.searching import containing
from apps.ui.views import WorkspacePage
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_FORMATS = {
    "csv": (export.as_csv, "text/csv; charset=utf-8"),
    "jsonl": (export.as_json_lines, "application/x-ndjson"),
}


class AuditFilters(FilterForm):
    entity = search_field("What changed")
    actor = search_field("Who changed it")
    entity_type = filter_field("Entity type", "All entity types", entity_types().items())
    entity_id = forms.IntegerField(min_value=0, max_value=2**63 - 1, widget=forms.HiddenInput)
    since = DateField(label="From")
    until = DateField(label="To")

    def entries(self, access: Access) -> QuerySet[AuditEntry]:
        chosen = dict(self.chosen)
        words = naming(access, chosen.pop("entity", "")) & containing(chosen.pop("actor", ""), "actor")
        if chosen.get("entity_type") != Limit.entity_type:
            return find_entries(access, **chosen).filter(words)
        # An increase raises a limit too.
        del chosen["entity_type"]
        entries = find_entries(access, limit_id=chosen.pop("entity_id", None), **chosen)
        return entries.filter(words, entity_type__in=[Limit.entity_type, Increase.entity_type])


class AuditTrail(WorkspacePage):
    template_name = "console/audit/list.html"
    title = "Audit trail"
    description = "Every change to this workspace: who made it, when and how. Nobody can edit or remove an entry."
    permission = Permission.AUDIT_READ

    def context(self) -> dict[str, Any]:
        filters = AuditFilters(self.request.GET)
        page = paging.newest_first(self.request, filters.entries(self.access), size=25)
        return {
            "filters": filters,
            "page": page,
            "entries": entry_rows(page.items),
            "head": ChainHead.objects.filter(workspace=self.workspace).first(),
        }


class AuditExport(WorkspacePage):
    permission = Permission.AUDIT_READ

    def load(self, extension: str = "", **_: Any) -> None:
        if extension not in _FORMATS:
            raise NotFound
        self.extension = extension

    def get(self, request: HttpRequest) -> StreamingHttpResponse:
        filters = AuditFilters(request.GET)
        filters.require_valid()
        write, content_type = _FORMATS[self.extension]
        head = ChainHead.objects.get(workspace=self.workspace)
        name = f"{self.workspace.slug}-audit-{head.number}-{head.digest[:12]}.{self.extension}"
        headers = {"Content-Disposition": content_disposition_header(True, name)}
        return StreamingHttpResponse(write(filters.entries(self.access), head), content_type, headers=headers)
