import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
from django import forms
from django.contrib import admin
from django.db import transaction
from django.db.models import Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from apps.core import clock
from apps.core.errors import Conflict, Invalid
from apps.counters.models import RollingTotal, Settlement
from apps.counters.rolling import moment_at
from apps.policies import messages, selectors, services
from apps.policies.definitions import Definition, checked, definition_from
from apps.policies.enforcement.lifecycle import as_it_stands
from apps.policies.lint import warnings_for
from apps.policies.models import (
    Decision,
    LargeAttributes,
    Outcome,
    Policy,
    PolicyVerdict,
    PolicyVersion,
    ResolvedHold,
    State,
)
from apps.policies.published import published_at
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import amount, document, flag, text, verbatim
from apps.ui.admin_site.editable import ServiceForm
from apps.ui.admin_site.scoped import LogAdmin, ScopedAdmin
from apps.workspaces.access import Access
from apps.workspaces.locks import peek
from apps.workspaces.permissions import Permission

_READERS = (Permission.POLICY_READ, Permission.POLICY_EDIT)
_SHOWN = "shown_revision"


class _Indented(json.JSONEncoder):
    def __init__(self, **options: Any) -> None:
        options["indent"] = 2
        super().__init__(**options)


class PolicyForm(ServiceForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(draft := self.fields.get("draft"), forms.JSONField):
            draft.encoder = _Indented
            draft.widget.attrs["rows"] = 24

    def clean_draft(self) -> Any:
        # The service is called under the lock, where it then finds each condition compiled. It reports any mistake.
        with suppress(Invalid):
            checked(definition_from(self.cleaned_data["draft"]))
        return self.cleaned_data["draft"]


def _mark(policy: Policy) -> str:
    return f"{policy.pk}:{policy.revision}"


@admin.register(Policy)
class PolicyAdmin(AuditedAdmin):
    section, icon = "Policies", "rule"
    view_permissions, edit_permission = _READERS, Permission.POLICY_EDIT
    form = PolicyForm
    list_display = ("name", "slug", "version", "draft_revision", "has_unpublished_changes")
    search_fields = ("name", "slug")
    ordering = ("name",)
    fields = ("workspace", "slug", "version", "pages", "draft", "in_force")
    add_fields, editable_fields = ("slug", "draft"), ("draft",)
    actions = ("publish",)
    removal_note = "Its rules stop applying at once, and its counts are dropped. Its versions and decisions stay."

    in_force = document("published", "in force")
    has_unpublished_changes = flag("has_unpublished_changes", "has unpublished changes")

    @admin.display(description="revision")
    def draft_revision(self, policy: Policy) -> str:
        """The list is the form of its actions, so this tells `publish` which draft was shown."""
        return format_html('{}<input type="hidden" name="{}" value="{}">', policy.revision, _SHOWN, _mark(policy))

    @admin.display(description="editor")
    def pages(self, policy: Policy) -> str:
        url = reverse("policy", args=[policy.workspace.slug, policy.slug])
        return "-" if policy.is_removed else format_html('<a href="{}">Edit, test and publish on its page</a>', url)

    def create(self, access: Access, **values: Any) -> Policy:
        return self._save(access, values["slug"], values["draft"], revision=0)

    def update(self, access: Access, policy: Policy, **changes: Any) -> Policy:
        return self._save(access, policy.slug, changes.get("draft", policy.draft), policy.revision)

    def _save(self, access: Access, slug: str, draft: Any, revision: int) -> Policy:
        try:
            return services.save_draft(access, slug, definition_from(draft), revision=revision)[0]
        except Invalid as error:
            if error.attr and error.attr.partition(".")[0] in Definition.__struct_fields__:
                raise Invalid(f"{error.attr}: {error.detail}", attr="draft") from None
            raise

    def remove(self, access: Access, policy: Policy) -> None:
        if not policy.is_removed:  # its slug may be another policy's by now
            services.delete_policy(access, policy.slug)

    @admin.action(description="Publish drafts that restart no counter", permissions=["change"])
    def publish(self, request: HttpRequest, policies: QuerySet[Policy]) -> None:
        shown = request.POST.getlist(_SHOWN)

        def publish_as_shown(access: Access, policy: Policy) -> None:
            if policy.is_removed:
                raise Conflict(f"{policy.name} has been deleted.")
            if shown and _mark(policy) not in shown:
                raise Conflict(f"{policy.name} has changed since the list was shown, or was not on that page of it.")
            services.publish(access, policy.slug, revision=policy.revision)

        def warn() -> None:
            for policy in policies:
                for warning in warnings_for(policy.draft_definition):
                    self.message_user(request, f"{policy.name}: {warning.detail}", "warning")

        self.apply_to_each(request, policies, publish_as_shown)
        self.message_user(request, "The drafts are in force.")
        transaction.on_commit(warn)  # the lock lasts as long as the request's transaction


@admin.register(PolicyVersion)
class PolicyVersionAdmin(ScopedAdmin):
    section, icon = "Policies", "history_edu"
    view_permissions = _READERS
    list_display = ("policy", "number", "published_at", "published_by")
    list_filter = ("policy",)
    ordering = ("-pk",)
    fields = ("workspace", *list_display, "content", "restarted")

    content, restarted = document("document", "policy as published"), document("restarts")


class PolicyLogAdmin(LogAdmin):
    section = "Policies"
    view_permissions: Sequence[Permission] = (Permission.POLICY_READ,)


class StateFilter(admin.SimpleListFilter):
    title = parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        self._workspace_ids = [access.workspace_id for access in model_admin.listed_accesses(request)]
        return State.choices

    def queryset(self, request: HttpRequest, decisions: QuerySet[Any]) -> QuerySet[Any]:
        if not (state := self.value()):
            return decisions
        # The state's index begins with the workspace.
        return decisions.filter(selectors.in_state(state, clock.now()), workspace_id__in=self._workspace_ids)


@admin.register(Decision)
class DecisionAdmin(PolicyLogAdmin):
    icon = "gavel"
    list_display = ("external_id", "action", "result", "state", "unauthorized", "requested_by", "created_at")
    list_filter = (StateFilter,)
    search_fields = ("pk",)  # only shows the box; `matching` does the searching
    search_help_text = "A decision's whole id"
    fields = (
        *("workspace", *list_display, "message", "as_sent", "policies", "managed", "due_at", "approved"),
        *("answered_by", "answered_at", "note", "claimed_at", "outcome", "reported_at"),
    )
    as_sent = verbatim("attributes", selectors.attributes_of)
    policies = verbatim("policies", lambda decision: msgspec.json.format(decision.verdicts_json))

    def matching(self, access: Access, text: str) -> Q:
        return Q(workspace_id=access.workspace_id, external_id=text)

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        for decision in rows:
            as_it_stands(decision, clock.now())


@admin.register(LargeAttributes)
class LargeAttributesAdmin(PolicyLogAdmin):
    icon = "data_object"
    list_display = ("decision",)
    fields = ("workspace", "decision", "as_sent")
    decision = text("decision", "decision")
    as_sent = verbatim("as sent", lambda row: row.text)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("text")  # each may be a megabyte

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        ids = dict(Decision.objects.filter(pk__in=[row.pk for row in rows]).values_list("pk", "external_id"))
        for row in rows:
            row.decision = ids[row.pk]


@admin.register(PolicyVerdict)
class PolicyVerdictAdmin(PolicyLogAdmin):
    icon = "balance"
    list_display = ("decision", "policy", "verdict")


def _group_of(total: RollingTotal) -> str:
    return messages.group(selectors.share_of(total).group) or "Whole workspace"


def _name_counters(totals: Sequence[Any]) -> None:
    counters = published_at(peek(totals[0].workspace_id)).counters if totals else {}
    for total in totals:
        counter = counters.get(total.counter_id)
        total.counter = counter.full_name if counter else "Since restarted or removed"


@admin.register(RollingTotal)
class RollingTotalAdmin(PolicyLogAdmin):
    icon = "tag"
    list_display = ("counter", "group", "settled_now", "held_now", "changed_at")

    settled_now, held_now = amount("live_settled", "settled"), amount("live_held", "held")
    counter = text("counter", "counter")

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        _name_counters(rows)
        if rows:
            values = selectors.standings(rows[0].workspace_id, list(map(selectors.share_of, rows)))
            for row, now in zip(rows, values, strict=True):
                row.live_settled, row.live_held = (now.settled, now.held) if now else (None, None)

    def group(self, total: RollingTotal) -> str:
        return _group_of(total)


@admin.register(Settlement)
class SettlementAdmin(PolicyLogAdmin):
    icon = "receipt"
    list_display = ("reported_at", "decision", "counter", "group", "settled")

    settled = amount("amount")
    decision, counter = text("decision_name", "decision"), text("total.counter", "counter")

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        names = dict(Decision.objects.filter(pk__in=[row.source_id for row in rows]).values_list("pk", "external_id"))
        prefetch_related_objects(rows, "total")
        _name_counters([row.total for row in rows])
        for row in rows:
            row.decision_name = names.get(row.source_id)

    def group(self, settlement: Settlement) -> str:
        return _group_of(settlement.total)

    def reported_at(self, settlement: Settlement) -> Any:
        return moment_at(settlement.at)


class ResolvedHoldForm(ServiceForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if isinstance(outcome := self.fields.get("outcome"), forms.ChoiceField):
            outcome.choices = [("", "-"), *((each.value, each.label) for each in (Outcome.SUCCESS, Outcome.FAILURE))]


@admin.register(ResolvedHold)
class ResolvedHoldAdmin(AuditedAdmin):
    section, icon = "Policies", "lock_open"
    view_permissions, edit_permission = _READERS, Permission.POLICY_EDIT
    form = ResolvedHoldForm
    list_display = ("decision_external_id", "action", "outcome", "resolved_by", "reason")
    ordering = ("-pk",)
    fields = ("workspace", *list_display, "counted")
    add_fields = ("decision_external_id", "outcome", "reason")

    counted = document("amounts")

    def create(self, access: Access, **values: Any) -> ResolvedHold:
        return services.resolve_hold(access, values["decision_external_id"], values["outcome"], values["reason"])
