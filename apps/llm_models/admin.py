from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminTextareaWidget

from apps.llm_models.forms import PatternsField
from apps.llm_models.models import LlmModel, UnmatchedName
from apps.llm_models.services import create_model, delete_model, update_model
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import flag
from apps.ui.admin_site.editable import ServiceForm
from apps.ui.admin_site.scoped import LogAdmin
from apps.ui.confirming import ConfirmingForm
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


class LlmModelForm(ConfirmingForm, ServiceForm):
    matches = PatternsField(widget=UnfoldAdminTextareaWidget({"rows": 4}))


@admin.register(LlmModel)
class LlmModelAdmin(AuditedAdmin):
    section, icon = "Configuration", "neurology"
    edit_permission = Permission.WORKSPACE_MANAGE
    form = LlmModelForm
    list_display = ("name", "slug", "patterns", "built_in")
    search_fields = ("name", "slug")
    ordering = ("name",)
    fields = ("workspace", "name", "slug", "matches")
    add_fields = editable_fields = ("name", "slug", "matches")
    removal_note = "Its prices and limits go too, with any requests for an increase. Past usage stays."
    create = staticmethod(create_model)
    update = staticmethod(update_model)
    remove = staticmethod(delete_model)
    built_in = flag("built_in", "built in")

    def may_view(self, access: Access) -> bool:
        return bool(access.on_workspace or access.on_projects)

    def in_workspace(self, access: Access) -> Q:
        return super().in_workspace(access) | Q(workspace=None)

    def choices(self, request: HttpRequest) -> QuerySet[LlmModel]:
        return super().choices(request).exclude(workspace=None)  # a built-in one cannot be limited

    def may_edit(self, access: Access, row: LlmModel) -> bool:
        return not row.built_in and super().may_edit(access, row)

    def patterns(self, model: LlmModel) -> str:
        return ", ".join(model.matches)


@admin.register(UnmatchedName)
class UnmatchedNameAdmin(LogAdmin):
    icon, rank = "help", 1
    view_permissions = (Permission.LIMIT_READ, Permission.WORKSPACE_MANAGE)
    list_display = ("name", "first_seen_at")
