"""An admin that changes things, always by calling a service."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin.utils import unquote
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from unfold.widgets import UnfoldAdminSelectWidget

from apps.core.errors import Busy, Conflict, Invalid, Refusal, Unavailable
from apps.ui import merging
from apps.ui.admin_site.filters import WORKSPACE
from apps.ui.admin_site.scoped import ScopedAdmin
from apps.ui.admin_site.visitor import visitor_of
from apps.ui.confirming import (
    CONFIRMED,
    FACTS,
    FACTS_CHANGED,
    ConfirmingForm,
    Unconfirmed,
    WouldStopRuns,
    counting_stops,
    digest,
    require_confirmed_stops,
)
from apps.ui.forms import show_refusal
from apps.ui.submissions import shows_a_secret
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked
from apps.workspaces.permissions import Permission

_SENT_ANEW = ("csrfmiddlewaretoken", CONFIRMED)


class ServiceForm(forms.ModelForm[Any]):
    """Calling the service is the last step of cleaning, so that its refusal shows like any other mistake."""

    perform: Callable[["ServiceForm"], Model]
    would_stop = 0
    _is_unconfirmed = False

    def is_valid(self) -> bool:
        """A form that only has a question to ask has no errors, so that the admin does not ask for corrections."""
        return super().is_valid() and not self._is_unconfirmed

    def service_options(self) -> dict[str, Any]:
        """Given to the service besides the values."""
        return {"warn": self.confirm} if isinstance(self, ConfirmingForm) else {}

    @property
    def shown_values(self) -> str:
        return merging.shown_values([self]) if self.instance.pk else ""

    def full_clean(self) -> None:
        self._clashes = []
        if self.is_bound and self.instance.pk:
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self._clashes = merging.merge([self], self.data)
        super().full_clean()

    def _post_clean(self) -> None:
        merging.show_clashes(self._clashes)
        if not self.errors:
            try:
                self.instance = self.perform(self)
            except (Busy, Unavailable):
                raise
            except Unconfirmed as question:
                self._is_unconfirmed = True
                self.would_stop = question.count if isinstance(question, WouldStopRuns) else 0
            except Refusal as refusal:
                show_refusal(self, refusal)


class ServiceAdmin(ScopedAdmin):
    """Offers what the subclass defines: `create` with `add_fields`, `update` with `editable_fields`, `remove`."""

    # Decides what is offered. What is allowed is up to the service.
    edit_permission: Permission | None = None
    add_fields: Sequence[str] = ()  # the workspace is asked for as well
    editable_fields: Sequence[str] = ()  # the rest of `fields` is shown read-only
    read_only_columns: Mapping[str, str] = {}  # what shows an editable field to those who may not change it
    removal_note = ""  # what else a deletion does

    form: Any = ServiceForm
    actions: Any = ()

    create: Callable[..., Any]  # (access, **values) -> the row
    update: Callable[..., Any]  # (access, row, **the values that differ) -> the row
    remove: Callable[..., None]  # (access, row)

    def may_add(self, access: Access) -> bool:
        if self.edit_permission is None:
            return access.is_operator
        return (access.has_anywhere if self.project_field else access.has)(self.edit_permission)

    def may_edit(self, access: Access, row: Any) -> bool:
        if self.edit_permission is None:
            return access.is_operator
        return access.has(self.edit_permission, getattr(row, "audit_project_id", None))

    def may_remove(self, access: Access, row: Any) -> bool:
        return self.may_edit(access, row)

    def saved(self, request: HttpRequest, row: Any) -> None:
        """Called after a form's `create` or `update` has succeeded."""

    def apply_to_each(
        self, request: HttpRequest, rows: Iterable[Any], change: Callable[[Access, Any], object], done: str = ""
    ) -> None:
        """For bulk actions: all or nothing. Workspaces are locked in order, so that two cannot deadlock."""
        ordered = sorted(rows, key=lambda row: (_owner(row) or 0, row.pk))
        stops: list[int] = []
        with transaction.atomic():
            for workspace_id, group in groupby(ordered, _owner):
                access = visitor_of(request).access_to(workspace_id)
                with _counting(workspace_id, stops), editing(access) if workspace_id else nullcontext() as confirmed:
                    for row in group:
                        change(confirmed or access, row)
            require_confirmed_stops(stops, request.POST)
        if done:
            self.message_user(request, f"{done}: {len(ordered)}.", messages.SUCCESS)

    # Permissions.

    def _offers(self, request: HttpRequest, row: Any, may: Callable[[Access, Any], bool]) -> bool:
        visitor = visitor_of(request)
        if row is None:
            return visitor.is_operator or any(map(self.may_add, self.accesses(request)))
        if getattr(row, "is_removed", False) or not (_owner(row) or visitor.is_operator):
            return False
        return may(visitor.access_to(_owner(row)), row)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return hasattr(self, "create") and self._offers(request, None, self.may_edit)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return hasattr(self, "update") and self._offers(request, obj, self.may_edit)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return hasattr(self, "remove") and self._offers(request, obj, self.may_remove)

    # Forms.

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj is None:
            return [*([WORKSPACE] if self._is_relation(WORKSPACE) else []), *self.add_fields]
        fields = super().get_fields(request, obj)
        if self.has_change_permission(request, obj):
            return fields
        return [self.read_only_columns.get(name, name) for name in fields]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [name for name in self.get_fields(request, obj) if name not in self.editable_fields] if obj else []

    def changeform_view(self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any) -> Any:
        """An edit reads its row under the lock, so that what it is merged with is what it then changes."""
        row = self.get_object(request, unquote(object_id)) if object_id and request.method == "POST" else None
        with locked(owner) if (owner := _owner(row)) else nullcontext():
            return super().changeform_view(request, object_id, *args, **kwargs)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        asked = self.get_fields(request, obj)
        if obj:
            asked = set(asked).intersection(self.editable_fields if self.has_change_permission(request, obj) else ())
        form.base_fields = {name: field for name, field in form.base_fields.items() if name in asked}
        form.perform = staticmethod(lambda filled: self._perform(request, obj, filled))
        return form

    def _perform(self, request: HttpRequest, row: Any, form: ServiceForm) -> Any:
        workspace = form.cleaned_data.get(WORKSPACE)
        stops: list[int] = []
        with transaction.atomic():
            with _counting(_owner(row) if row else workspace and workspace.pk, stops):
                saved = self._call_service(request, row, form)
            require_confirmed_stops(stops, request.POST)
        return saved

    def _call_service(self, request: HttpRequest, row: Any, form: ServiceForm) -> Any:
        values = dict(form.cleaned_data)
        if row is not None:
            changes = {name: values[name] for name in form.changed_data}
            return self.update(visitor_of(request).access_to(_owner(row)), row, **changes, **form.service_options())
        workspace = values.pop(WORKSPACE, None)
        for name, value in values.items():
            if workspace and getattr(value, "workspace_id", None) not in (None, workspace.pk):
                raise Invalid(f"This is not in the workspace {workspace}.", attr=name)
        return self.create(
            visitor_of(request).access_to(workspace and workspace.pk), **values, **form.service_options()
        )

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if not db_field.is_relation:
            return super().formfield_for_dbfield(db_field, request, **kwargs)
        if db_field.name == WORKSPACE:
            ids = [access.workspace_id for access in self.accesses(request) if self.may_add(access)]
            workspaces = db_field.related_model.objects.filter(pk__in=ids).order_by("name")
            initial = ids[0] if len(ids) == 1 else None
            return forms.ModelChoiceField(
                workspaces, initial=initial, empty_label="Choose one", widget=UnfoldAdminSelectWidget
            )
        # Without Django's wrapper, whose pop-ups would only lead away from the form.
        related = self.admin_site.get_model_admin(db_field.related_model)
        field = self.formfield_for_foreignkey(db_field, request, queryset=related.choices(request), **kwargs)
        field.label_from_instance = lambda row: related.choice_label(request, row)
        return field

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        return form.instance

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        self.prepare(request, [obj])
        self.saved(request, obj)

    def _already_done(self, *args: Any, **kwargs: Any) -> Any:
        """The service has saved the row, and the audit trail has its record."""

    save_related = log_addition = log_change = log_deletions = _already_done

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> Any:
        """`create` may set `shown_once` to a title and a secret. A message would leave that in a cookie."""
        if (secret := getattr(obj, "shown_once", None)) is None:
            return super().response_add(request, obj, post_url_continue)
        context = {"title": secret[0], "secret": secret[1], "opts": self.opts, "original": obj}
        page = TemplateResponse(request, "admin/shown_once.html", self.admin_site.each_context(request) | context)
        return shows_a_secret(page, reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist"))

    # Deleting, and bulk actions.

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Django's own follows every foreign key, and would name rows that the person may not see."""
        rows = list(objs)
        self.prepare(request, rows)
        kept = [self.choice_label(request, row) for row in rows if not self.has_delete_permission(request, row)]
        return [self.choice_label(request, row) for row in rows], {}, set(kept), []

    delete_confirmation_template = delete_selected_confirmation_template = "admin/confirm_removal.html"

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.delete_queryset(request, [obj])

    def delete_queryset(self, request: HttpRequest, queryset: Iterable[Any]) -> None:
        if request.POST.get(FACTS) not in (None, _facts_of(queryset)):
            raise Conflict(FACTS_CHANGED)
        self.apply_to_each(request, queryset, self.remove)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        return self._showing_refusals(request, super().delete_view, object_id, extra_context)

    def response_action(self, request: HttpRequest, queryset: QuerySet[Any]) -> Any:
        return self._showing_refusals(request, super().response_action, queryset)

    def _showing_refusals(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> Any:
        try:
            response = view(request, *arguments)
        except WouldStopRuns as refusal:
            sent = [(name, values) for name, values in request.POST.lists() if name not in _SENT_ANEW]
            context = {"title": "Stop runs?", "opts": self.opts, "sent": sent, "would_stop": refusal.count}
            return TemplateResponse(
                request, "admin/confirm_stops.html", self.admin_site.each_context(request) | context
            )
        except Refusal as refusal:
            self.message_user(request, f"Nothing was changed. {refusal.detail}", messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())
        if isinstance(response, TemplateResponse) and response.context_data:
            response.context_data["removal_note"] = self.removal_note
            asked_about = response.context_data.get("queryset") or filter(None, [response.context_data.get("object")])
            response.context_data["facts"] = _facts_of(asked_about)
        return response


def _facts_of(rows: Iterable[Any]) -> str:
    ordered = sorted(rows, key=lambda row: row.pk)
    return digest([row.audit_values() if hasattr(row, "audit_values") else str(row) for row in ordered])


def _counting(workspace_id: int | None, stops: list[int]) -> AbstractContextManager[None]:
    return counting_stops(workspace_id, stops) if workspace_id else nullcontext()


def _owner(row: Any) -> int | None:
    return getattr(row, "workspace_id", None)
