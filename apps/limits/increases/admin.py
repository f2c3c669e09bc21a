from functools import partial
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminTextInputWidget

from apps.limits.admin_labels import OfLimitAdmin
from apps.limits.amounts import read_typed
from apps.limits.increases import selectors, services
from apps.limits.models import Increase
from apps.limits.rules import figure
from apps.ui.admin_site.columns import status
from apps.ui.admin_site.editable import ServiceForm
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


class IncreaseForm(ServiceForm):
    amount = forms.CharField(help_text="As in 2M or, for cost, $250.", widget=UnfoldAdminTextInputWidget)


@admin.register(Increase)
class IncreaseAdmin(OfLimitAdmin):
    section, icon = "Configuration", "trending_up"
    view_permissions = (Permission.LIMIT_READ, Permission.LIMIT_EDIT)
    edit_permission, project_field = Permission.LIMIT_EDIT, "limit__workflow__project_id"
    form = IncreaseForm
    list_display = ("limit_label", "adds", "until", "state", "requested_by", "answered_by")
    list_filter = ("status",)
    ordering = ("-pk",)
    prefetch = autocomplete_fields = ("limit",)
    actions = ("grant", "decline", "end")
    add_fields = ("limit", "amount", "until", "reason")
    fields = ("workspace", "limit_label", "adds", "until", "state", "reason", "requested_by", "answered_by", "note")

    state = status(Increase.Status, lambda increase: increase.current_status.label)
    visible = staticmethod(selectors.visible)

    def adds(self, increase: Increase) -> str:
        return figure(increase.limit.kind, increase.amount, exact=True)

    def create(self, access: Access, limit: Any, amount: str, **values: Any) -> Increase:
        return services.add_increase(access, limit.pk, amount=read_typed(limit.kind, amount, "amount"), **values)

    @admin.action(description="Grant the selected requests", permissions=["add"])
    def grant(self, request: HttpRequest, rows: QuerySet[Increase]) -> None:
        self.apply_to_each(request, rows, partial(_answer, approve=True), "Requests granted")

    @admin.action(description="Decline the selected requests", permissions=["add"])
    def decline(self, request: HttpRequest, rows: QuerySet[Increase]) -> None:
        self.apply_to_each(request, rows, partial(_answer, approve=False), "Requests declined")

    @admin.action(description="End the selected increases now", permissions=["add"])
    def end(self, request: HttpRequest, rows: QuerySet[Increase]) -> None:
        self.apply_to_each(request, rows, lambda access, row: services.end_increase(access, row.pk), "Increases ended")


def _answer(access: Access, row: Increase, *, approve: bool) -> None:
    services.answer_request(access, row.pk, approve=approve)
