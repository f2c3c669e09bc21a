"""The base of every admin. It shows only what the person's permissions give them, and changes nothing."""

from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet, prefetch_related_objects
from django.http import Http404, HttpRequest
from django.utils import timezone
from unfold.admin import ModelAdmin
from unfold.paginator import InfinitePaginator
from unfold.views import ChangeList

from apps.ui.admin_site.filters import WORKSPACE, DeletedFilter, RelatedFilter, WorkspaceFilter
from apps.ui.admin_site.visitor import visitor_of
from apps.workspaces.access import Access
from apps.workspaces.locks import first_id
from apps.workspaces.models import Removable
from apps.workspaces.permissions import Permission

ANY_PERMISSION = tuple(Permission)
OPERATOR_ONLY = ()


class ScopedAdmin(ModelAdmin):
    section = "Installation"  # one of site.SECTIONS
    icon = "table"  # the name of a Material Symbol
    rank = 0  # lowest first in its section, and then as registered
    # Any one of these shows a row: held on its workspace or, if it has a `project_field`, on its project.
    view_permissions: Sequence[Permission] = OPERATOR_ONLY
    project_field: str | None = None
    workspace_field: str | None = "workspace_id"
    # Loaded for a whole page at once, like the foreign keys in `list_display`.
    prefetch: Sequence[str] = ()
    one_workspace_at_a_time = False

    list_per_page = 50
    list_select_related = ()  # a join could cost the query its index
    show_facets = admin.ShowFacets.NEVER
    change_form_template = "admin/scoped_change_form.html"
    actions: Any = None

    # What a subclass may refine.

    def may_view(self, access: Access) -> bool:
        """Whether the person may see any of this workspace's rows."""
        holds = access.has_anywhere if self.project_field else access.has
        return any(map(holds, self.view_permissions))

    def visible(self, access: Access) -> Q:
        """Which of them."""
        if self.project_field is None or any(map(access.has, self.view_permissions)):
            return Q()
        projects = [pk for pk, held in access.on_projects.items() if held.intersection(self.view_permissions)]
        return Q((f"{self.project_field}__in", projects))

    def in_workspace(self, access: Access) -> Q:
        assert self.workspace_field
        return Q((self.workspace_field, access.workspace_id))

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        """Loads what the columns need, for a page of the list or for one row."""
        relations = [name for name in self.get_list_display(request) if self._is_relation(name)]
        prefetch_related_objects(list(rows), *relations, *self.prefetch)

    def name_as_choice(self, request: HttpRequest, row: Any) -> str:
        return str(row)

    # Who sees what.

    def accesses(self, request: HttpRequest) -> list[Access]:
        visitor = visitor_of(request)
        return [access for access in visitor.accesses.values() if visitor.is_operator or self.may_view(access)]

    def listed_accesses(self, request: HttpRequest) -> list[Access]:
        accesses, workspaces = self.accesses(request), visitor_of(request).workspaces
        if slug := request.GET.get(WORKSPACE):
            return [access for access in accesses if workspaces[access.workspace_id].slug == slug]
        return accesses[:1] if self.one_workspace_at_a_time else accesses

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows: QuerySet[Any] = super().get_queryset(request)
        in_list = self._is_list(request)
        narrowed = in_list and self.workspace_field and (self.one_workspace_at_a_time or request.GET.get(WORKSPACE))
        if visitor_of(request).is_operator and not narrowed:
            return rows
        allowed = Q(pk__in=[])
        for access in self.listed_accesses(request) if in_list else self.accesses(request):
            allowed |= self.in_workspace(access) & (Q() if access.is_operator else self.visible(access))
        return rows.filter(allowed)

    def choices(self, request: HttpRequest) -> QuerySet[Any]:
        """What forms, filters and autocompletes may offer of this model."""
        rows = self.get_queryset(request).prefetch_related(*self.prefetch)
        return rows.filter(deleted_at=None) if issubclass(self.model, Removable) else rows

    def choice_label(self, request: HttpRequest, row: Any) -> str:
        workspaces = visitor_of(request).workspaces
        owner = workspaces.get(getattr(row, "workspace_id", 0))
        name = self.name_as_choice(request, row)
        return f"{name} ({owner.slug})" if owner and len(workspaces) > 1 else name

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # A row has come through `get_queryset`.
        return visitor_of(request).is_operator or bool(self.accesses(request))

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    # Lists.

    def get_list_display(self, request: HttpRequest) -> Any:
        several = len(self.listed_accesses(request)) > 1
        return [*self.list_display, *([WORKSPACE] if several and self._is_relation(WORKSPACE) else [])]

    def get_list_filter(self, request: HttpRequest) -> Any:
        return [
            *([WorkspaceFilter] if self.workspace_field else []),
            *((name, RelatedFilter) if self._is_relation(name) else name for name in self.list_filter),
            *([DeletedFilter] if issubclass(self.model, Removable) else []),
        ]

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Only the list's own filters. Django allows any field, so a hidden one could be guessed bit by bit."""
        assert request is not None
        for each in self.get_list_filter(request):
            if isinstance(each, tuple):
                sent = [f"{each[0]}__id__exact", f"{each[0]}__isnull"]
            else:
                sent = [f"{each}__exact", f"{each}__isnull"] if isinstance(each, str) else [each.parameter_name]
            if lookup in sent:
                return True
        return False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> Any:
        return _ChangeList

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        request.__dict__["_admin_list"] = self
        if len(listed := self.listed_accesses(request)) == 1:
            _use_timezone_of(request, listed[0].workspace_id)
        return super().changelist_view(request, extra_context)

    # One row.

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.fields or self.get_list_display(request)  # never every field, which might include a secret

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        try:
            row = super().get_object(request, object_id, from_field)
        except OverflowError:  # SQLite's, where the key refers to another table
            return None
        if row:
            _use_timezone_of(request, getattr(row, "workspace_id", None))
            self.prepare(request, [row])
        return row

    def _get_obj_does_not_exist_redirect(self, request: HttpRequest, opts: Any, object_id: str) -> Any:
        raise Http404

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        raise Http404

    def tools(self, request: HttpRequest, row: Any) -> list[tuple[str, str, str]]:
        """The links above a row: title, the end of the URL's name, icon."""
        return []

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        tools = self.tools(request, context["original"]) if context["original"] else []
        return super().render_change_form(request, context | {"tools": tools}, *args, **kwargs)

    def _is_list(self, request: HttpRequest) -> bool:
        return request.__dict__.get("_admin_list") is self

    def _is_relation(self, name: object) -> bool:
        return any(field.name == name and field.is_relation for field in self.opts.fields)


class LogAdmin(ScopedAdmin):
    """For a table that grows without end: one workspace at a time, newest first, and never counted or sorted."""

    section = "Activity"
    one_workspace_at_a_time = True
    # Whether its ids come from `Lock.next_id`, so that a range of them is the workspace.
    numbered_by_lock = True
    paginator = InfinitePaginator
    show_full_result_count = False
    ordering = ("-pk",)
    sortable_by = ()

    def in_workspace(self, access: Access) -> Q:
        if not self.numbered_by_lock:
            return super().in_workspace(access)
        return Q(pk__gt=first_id(access.workspace_id), pk__lt=first_id(access.workspace_id + 1))

    def matching(self, access: Access, text: str) -> Q:
        """What a search finds. It must be something that an index can answer."""
        return Q(pk__in=[])

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        if text := search_term.strip():
            for access in self.listed_accesses(request):
                queryset = queryset.filter(self.matching(access, text))
        return queryset, False


class _ChangeList(ChangeList):
    def get_ordering(self, request: HttpRequest, queryset: QuerySet[Any]) -> Any:
        if self.sortable_by == ():  # Django would still sort by a column named in the URL
            return self.model_admin.ordering
        return super().get_ordering(request, queryset)

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        self.model_admin.prepare(request, self.result_list)


def _use_timezone_of(request: HttpRequest, workspace_id: int | None) -> None:
    if workspace := visitor_of(request).workspaces.get(workspace_id or 0):
        timezone.activate(workspace.timezone)
