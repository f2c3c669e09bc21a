from collections.abc import Sequence
from typing import Any

from django.urls import path
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.pages import PageQuery, page_of_items, without_paging
from apps.core.api.serializers import BodySerializer
from apps.core.errors import Invalid
from apps.core.validation import NAME_LENGTH
from apps.limits import selectors, services
from apps.limits.amounts import read_amount
from apps.limits.increases import api as increases
from apps.limits.matrix import Kind, Mode, Period, Scope, Status
from apps.limits.meter import Reading
from apps.limits.rules import Standing, in_api
from apps.limits.serializers import LimitAmount
from apps.workspaces.api import ApiView
from apps.workspaces.permissions import Permission
from apps.workspaces.resources import document

_PERIODS = [period for period in Period.values if period]
_FIXED = ("kind", "scope", "subject", "period")
# Programs switch on the documented values, so the API tells of refusals in a field of their own.
_STATUS_IN_API = {status: status for status in Status} | {Status.REFUSING_CALLS: Status.NEAR_LIMIT}
_STATUSES = [status.value for status in dict.fromkeys(_STATUS_IN_API.values())]


class RefusedSerializer(serializers.Serializer[Any]):
    first_at = serializers.DateTimeField()
    calls = serializers.IntegerField()


class LimitSerializer(BodySerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField(max_length=NAME_LENGTH, required=False)
    kind = serializers.ChoiceField(Kind.values)
    scope = serializers.ChoiceField(Scope.values)
    subject = serializers.CharField(max_length=201, required=False, allow_null=True)
    period = serializers.ChoiceField(_PERIODS, required=False, allow_null=True)
    maximum = LimitAmount(help_text="Without temporary increases.")
    warning_percent = serializers.IntegerField(min_value=1, max_value=99, required=False, allow_null=True)
    enabled = serializers.BooleanField(required=False)
    mode = serializers.ChoiceField(Mode.values, required=False)
    effective_maximum = LimitAmount(read_only=True, help_text="What is enforced now: with temporary increases.")
    used = LimitAmount(read_only=True, allow_null=True)
    reserved = LimitAmount(read_only=True, allow_null=True)
    resets_at = serializers.DateTimeField(read_only=True, allow_null=True)
    status = serializers.ChoiceField(_STATUSES, read_only=True)
    refused = RefusedSerializer(
        read_only=True, allow_null=True, help_text="Set while it is not full, but refuses calls that do not fit."
    )
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)


class LimitQuery(PageQuery):
    search = serializers.CharField(required=False, max_length=NAME_LENGTH)
    kind = serializers.ChoiceField(Kind.values, required=False)
    scope = serializers.ChoiceField(Scope.values, required=False)
    subject = serializers.CharField(required=False)
    period = serializers.ChoiceField(_PERIODS, required=False)
    status = serializers.ChoiceField(_STATUSES, required=False)
    include_parents = serializers.BooleanField(required=False, help_text="Adds the limits above `subject`.")


class LimitView(ApiView):
    def present(self, reading: Reading, standings: Sequence[Standing]) -> list[dict[str, Any]]:
        return [
            {
                "id": cap.id,
                "name": cap.name,
                "kind": cap.kind,
                "scope": cap.subject.scope,
                "subject": cap.subject.path,
                "period": cap.period or None,
                "maximum": in_api(cap.kind, cap.base_maximum),
                "effective_maximum": in_api(cap.kind, cap.maximum),
                "warning_percent": cap.warning_percent,
                "enabled": cap.enabled,
                "mode": cap.mode,
                "used": in_api(cap.kind, standing.used),
                "reserved": in_api(cap.kind, standing.reserved),
                "resets_at": standing.resets_at,
                "status": _STATUS_IN_API[standing.status],
                "refused": standing.refused and standing.refused._asdict(),
                "warnings": selectors.warnings_for(self.access, reading.configuration, cap, saved_names=True),
            }
            for standing in standings
            for cap in [standing.cap]
        ]

    def limit(self, limit_id: int) -> dict[str, Any]:
        reading = Reading(self.access.workspace_id)
        cap = selectors.readable_cap(self.access, reading.configuration, limit_id)
        return self.present(reading, reading.standings([cap]))[0]


class LimitList(LimitView):
    def get(self, request: Request) -> Response:
        query = LimitQuery.read(request)
        reading = Reading(self.access.workspace_id)
        filters = without_paging(query)
        if subject_path := filters.pop("subject", None):
            scopes = [query["scope"]] if "scope" in query else Scope.values
            named = (reading.configuration.subject_at(scope, subject_path) for scope in scopes)
            filters["subjects"] = [subject for subject in named if subject]
        if wanted := filters.pop("status", None):
            filters["statuses"] = [status for status, shown in _STATUS_IN_API.items() if shown == wanted]
        standings = selectors.find_limits(self.access, reading, **filters)
        return page_of_items(
            request, query, standings, lambda page: self.present(reading, page), lambda each: each.cap.id or 0
        )

    def post(self, request: Request) -> Response:
        self.access.require_anywhere(Permission.LIMIT_EDIT)
        fields = LimitSerializer.read(request)
        fields["maximum"] = read_amount(fields["kind"], fields["maximum"], "maximum")
        configuration = Reading(self.access.workspace_id).configuration
        subject = selectors.subject_named(configuration, fields.pop("scope"), fields.pop("subject", None))
        limit = services.create_limit(self.access, subject, period=fields.pop("period", None) or "", **fields)
        return Response(self.limit(limit.pk), 201)


class LimitDetail(LimitView):
    def get(self, request: Request, id: int) -> Response:
        return Response(self.limit(id))

    def patch(self, request: Request, id: int) -> Response:
        current = self.limit(id)
        changes = LimitSerializer.read(request, current)
        for name in _FIXED:
            if changes.pop(name, current[name]) != current[name]:
                raise Invalid(f"A limit's {name} never changes. Create another limit.", attr=name, code="fixed")
        if "maximum" in changes:
            changes["maximum"] = read_amount(current["kind"], changes["maximum"], "maximum")
        services.update_limit(self.access, id, **changes)
        return Response(self.limit(id))

    def delete(self, request: Request, id: int) -> Response:
        services.delete_limit(self.access, id)
        return Response(status=204)


document("limit", LimitList, LimitDetail, LimitSerializer, LimitQuery)

routes = [path("limits", LimitList.as_view()), path("limits/<int:id>", LimitDetail.as_view()), *increases.routes]
