from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import date
from django.utils.timezone import localtime
from unfold.widgets import UnfoldAdminTextInputWidget

from apps.core.errors import Invalid
from apps.counters.models import Total
from apps.limits import selectors
from apps.limits.admin_labels import SEARCH_FIELDS, describe_total, label_of
from apps.limits.amounts import amount_field
from apps.limits.increases import admin as _increases  # noqa: F401 - registers it
from apps.limits.matrix import Period, Scope, Status
from apps.limits.meter import Reading
from apps.limits.models import EDITABLE_FIELDS, SUBJECT_FIELDS, Increase, Limit, Overshoot
from apps.limits.rules import figure, used_figure
from apps.limits.services import create_limit, delete_limit, update_limit
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import status, text
from apps.ui.admin_site.editable import ServiceForm
from apps.ui.admin_site.scoped import LogAdmin, ScopedAdmin
from apps.ui.admin_site.visitor import visitor_of
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_SETTINGS_OF_A_NEW_LIMIT = [name for name in EDITABLE_FIELDS if name not in ("name", "enabled")]


class LimitForm(ServiceForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "maximum" in self.fields:
            help_text = self.fields["maximum"].help_text
            self.fields["maximum"] = amount_field(
                self.instance.kind or self.data.get("kind", ""),
                help_text=f"As in 20,000,000, 20M or 500k; for cost, as in $250. {help_text}",
                widget=UnfoldAdminTextInputWidget,
            )
        if self.instance.pk is None:
            self.initial["period"] = Period.MONTH
            self.fields["llm_model"].label = Scope.MODEL.label
            self.fields["name"].required = False
            self.fields["name"].help_text = "Leave it empty to have one made up."


@admin.register(Limit)
class LimitAdmin(AuditedAdmin):
    section, icon = "Configuration", "speed"
    view_permissions = (Permission.LIMIT_READ, Permission.LIMIT_EDIT)
    edit_permission, project_field = Permission.LIMIT_EDIT, "workflow__project_id"
    form = LimitForm
    list_display = ("shown_name", "applies_to", "per", "used", "most", "state")
    list_filter = ("kind", "scope", "enabled", "mode")
    search_fields = SEARCH_FIELDS
    ordering = ("pk",)
    actions = ("turn_on", "turn_off")
    autocomplete_fields = tuple(SUBJECT_FIELDS.values())
    editable_fields = EDITABLE_FIELDS
    read_only_columns = {"maximum": "most"}
    add_fields = ("kind", "scope", *autocomplete_fields, "period", *_SETTINGS_OF_A_NEW_LIMIT, "name")
    fields = ("workspace", "kind", "applies_to", "per", "used", "state", "resets", *editable_fields)
    removal_note = (
        "Runs that it holds back may then start. Its count is lost, and any requests for an increase are dropped."
    )

    state = status(Status, lambda limit: limit.standing.status.label)
    shown_name = text("standing.cap.shown_name", "name", ordering="name")
    applies_to = text("standing.cap.subject.full_label", "applies to")

    def related_history(self, row_id: int) -> QuerySet[Any]:
        increases: QuerySet[Any] = Increase.history.filter(limit_id=row_id)
        return increases

    def visible(self, access: Access) -> Q:
        return Q() if any(map(access.has, self.view_permissions)) else selectors.visible(access, "pk")

    def may_edit(self, access: Access, row: Any) -> bool:
        return selectors.may_edit(access, row.standing.cap.subject)

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        super().prepare(request, rows)
        by_workspace = defaultdict(list)
        for limit in rows:
            by_workspace[limit.workspace_id].append(limit)
        for workspace_id, limits in by_workspace.items():
            reading = Reading(workspace_id)
            caps = [selectors.cap_by_id(reading.configuration, limit.pk) for limit in limits]
            for limit, standing in zip(limits, reading.standings(caps), strict=True):
                limit.standing = standing

    def name_as_choice(self, request: HttpRequest, row: Limit) -> str:
        return label_of(request, row.workspace_id, row.pk)

    @admin.display(description="period")
    def per(self, limit: Limit) -> str:
        return str(Period(limit.period).label)

    @admin.display(description="maximum", ordering="maximum")
    def most(self, limit: Any) -> str:
        cap = limit.standing.cap
        text = figure(cap.kind, cap.maximum, exact=True)
        return f"{text}, of which {figure(cap.kind, cap.increase, exact=True)} is temporary" if cap.increase else text

    def used(self, limit: Any) -> str:
        standing = limit.standing
        return "-" if standing.used is None else used_figure(standing.cap, standing.used)

    def resets(self, limit: Any) -> str:
        moment = limit.standing.resets_at
        return date(localtime(moment), "DATETIME_FORMAT") if moment else "-"

    def create(self, access: Access, **values: Any) -> Limit:
        scope = Scope(values.pop("scope"))
        subject_id = access.workspace_id
        for owner, field in SUBJECT_FIELDS.items():
            chosen = values.pop(field)
            if (chosen is None) == (owner == scope):
                detail = "Leave this empty, or change the scope." if chosen else f"Choose the {owner}."
                raise Invalid(detail, attr=field)
            subject_id = chosen.pk if chosen else subject_id
        return create_limit(access, Reading(access.workspace_id).configuration.subject(scope, subject_id), **values)

    def update(self, access: Access, limit: Limit, **changes: Any) -> Limit:
        return update_limit(access, limit.pk, **changes)

    def remove(self, access: Access, limit: Limit) -> None:
        delete_limit(access, limit.pk)

    def saved(self, request: HttpRequest, row: Limit) -> None:
        access = visitor_of(request).access_to(row.workspace_id)
        configuration = Reading(row.workspace_id).configuration
        for warning in selectors.warnings_for(access, configuration, configuration.caps[row.pk]):
            self.message_user(request, warning, messages.WARNING)

    @admin.action(description="Turn the selected limits on", permissions=["change"])
    def turn_on(self, request: HttpRequest, limits: QuerySet[Limit]) -> None:
        self.apply_to_each(request, limits, partial(self.update, enabled=True), "Limits turned on")

    @admin.action(description="Turn the selected limits off", permissions=["change"])
    def turn_off(self, request: HttpRequest, limits: QuerySet[Limit]) -> None:
        self.apply_to_each(request, limits, partial(self.update, enabled=False), "Limits turned off")


def _in_its_unit(name: str, label: str | None = None) -> Any:
    @admin.display(description=label or name)
    def column(_: object, row: Overshoot) -> str:
        value = getattr(row, name)
        return "-" if value is None else figure(row.kind, value, exact=True)

    return column


@admin.register(Overshoot)
class OvershootAdmin(LogAdmin):
    icon, rank = "error", 1
    view_permissions, project_field = (Permission.AUDIT_READ,), "project_id"
    list_display = ("limit_name", "at", "most", "count", "over", "run_external_id")
    fields = ("workspace", *list_display, "kind", "period", "mode", "report_id", "model_name", "counted", "reservation")

    most, count, over = _in_its_unit("maximum"), _in_its_unit("used"), _in_its_unit("excess")
    counted, reservation = _in_its_unit("amount", "in this report"), _in_its_unit("reserved")


@admin.register(Total)
class TotalAdmin(ScopedAdmin):
    icon = "functions"
    list_display = ("key", "counts", "shown_value", "ends_at")
    search_fields = ("key",)
    counts = text("counts", "counts")

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        super().prepare(request, rows)
        configurations = {pk: Reading(pk).configuration for pk in {row.workspace_id for row in rows}}
        for row in rows:
            row.counts, row.kind = describe_total(configurations[row.workspace_id], row.key)

    @admin.display(description="value", ordering="value")
    def shown_value(self, row: Any) -> str:
        return figure(row.kind, row.value, exact=True)
