from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.ui.admin_site.visitor import visitor_of

WORKSPACE = "workspace"
# With more in a list, a filter by one of their roles or projects waits until a workspace is chosen.
_MOST_WORKSPACES = 10


class WorkspaceFilter(admin.SimpleListFilter):
    """Only offers the choice. `ScopedAdmin.get_queryset` applies it."""

    title = parameter_name = WORKSPACE

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        self._one_at_a_time = model_admin.one_workspace_at_a_time
        workspaces = [visitor_of(request).workspaces[access.workspace_id] for access in model_admin.accesses(request)]
        return [(workspace.slug, workspace.name) for workspace in workspaces] if len(workspaces) > 1 else []

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset

    def choices(self, changelist: Any) -> Any:
        everything, first, *others = super().choices(changelist)
        if self._one_at_a_time:
            return [{**first, "selected": first["selected"] or everything["selected"]}, *others]
        return [everything, first, *others]


class RelatedFilter(admin.RelatedFieldListFilter):
    """Offers what the person may see of the related model. Django's own offers every workspace's."""

    def field_choices(self, field: Any, request: HttpRequest, model_admin: Any) -> list[Any]:
        related = model_admin.admin_site.get_model_admin(field.related_model)
        listed = [access.workspace_id for access in model_admin.listed_accesses(request)]
        if len(listed) > _MOST_WORKSPACES:
            return []
        rows = related.choices(request).filter(workspace_id__in=listed)
        return [(row.pk, related.choice_label(request, row) if len(listed) > 1 else str(row)) for row in rows]

    def has_output(self) -> bool:
        return bool(self.lookup_val or super().has_output())  # or Django would ignore the value


class DeletedFilter(admin.SimpleListFilter):
    title = parameter_name = "deleted"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [("yes", "Yes")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(deleted_at__isnull=self.value() != "yes")

    def choices(self, changelist: Any) -> Any:
        default, deleted = super().choices(changelist)
        return [{**default, "display": "No"}, deleted]
