from typing import Any, NamedTuple

from django.utils.functional import cached_property
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api import filters
from apps.core.api.serializers import StrictModelSerializer
from apps.core.errors import Invalid
from apps.core.validation import NAME_LENGTH
from apps.limits import selectors, services
from apps.limits.amounts import LimitAmount, read_amount
from apps.limits.matrix import NAMED_PERIODS, Kind, Scope, Status
from apps.limits.meter import Reading
from apps.limits.models import FIXED_FIELDS, PUBLIC_FIELDS, SUBJECT_PATH_LENGTH, Limit
from apps.limits.rules import Standing, in_api
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission
from apps.workspaces.viewsets import ApiViewSet

# Programs switch on the documented values, so refusing calls is reported in a field of its own.
_STATUS_IN_API = {status: status for status in Status} | {Status.REFUSING_CALLS: Status.NEAR_LIMIT}
_STATUSES = [status.value for status in dict.fromkeys(_STATUS_IN_API.values())]


class RefusedSerializer(serializers.Serializer[Any]):
    first_at = serializers.DateTimeField()
    calls = serializers.IntegerField()


class LimitSerializer(StrictModelSerializer):
    subject = serializers.CharField(max_length=SUBJECT_PATH_LENGTH, required=False, allow_null=True)
    period = serializers.ChoiceField(NAMED_PERIODS, required=False, allow_null=True)
    maximum = LimitAmount(help_text=Limit._meta.get_field("maximum").help_text)
    effective_maximum = LimitAmount(read_only=True, help_text="What is enforced now: with temporary increases.")
    used = LimitAmount(read_only=True, allow_null=True)
    reserved = LimitAmount(read_only=True, allow_null=True)
    resets_at = serializers.DateTimeField(read_only=True, allow_null=True)
    status = serializers.ChoiceField(_STATUSES, read_only=True)
    refused = RefusedSerializer(
        read_only=True, allow_null=True, help_text="Set while it is not full, but refuses calls that do not fit."
    )
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)

    class Meta:
        model = Limit
        fields = (
            "id",
            *PUBLIC_FIELDS,
            "effective_maximum",
            "used",
            "reserved",
            "resets_at",
            "status",
            "refused",
            "warnings",
        )
        extra_kwargs = {"name": {"required": False}}


class ListedLimit(NamedTuple):
    pk: int
    standing: Standing


class LimitFilterSet(filters.SelectorFilterSet):
    search = filters.CharFilter(max_length=NAME_LENGTH)
    kind = filters.ChoiceFilter(Kind.values)
    scope = filters.ChoiceFilter(Scope.values)
    subject = filters.CharFilter()
    period = filters.ChoiceFilter(NAMED_PERIODS)
    status = filters.ChoiceFilter(_STATUSES)
    include_parents = filters.BooleanFilter(help_text="Adds the limits above `subject`.")

    def select(self, access: Access, subject: str = "", status: str = "", **given: Any) -> list[ListedLimit]:
        reading = self.view.reading
        if subject:
            scopes = [given["scope"]] if "scope" in given else Scope.values
            given["subjects"] = [each for scope in scopes if (each := reading.configuration.subject_at(scope, subject))]
        if status:
            given["statuses"] = [each for each, shown in _STATUS_IN_API.items() if shown == status]
        return [ListedLimit(each.cap.id or 0, each) for each in selectors.find_limits(access, reading, **given)]


class LimitViewSet(ApiViewSet):
    queryset = Limit.objects.none()
    serializer_class = LimitSerializer
    filterset_class = LimitFilterSet

    @cached_property
    def reading(self) -> Reading:
        return Reading(self.access.workspace_id)

    def list(self, request: Request) -> Response:
        limits = self.paginate_queryset(self.filter_queryset(self.get_queryset())) or []
        return self.get_paginated_response([self._present(self.reading, each.standing) for each in limits])

    def retrieve(self, request: Request, id: int) -> Response:
        return Response(self._read_limit(id))

    def create(self, request: Request) -> Response:
        self.access.require_anywhere(Permission.LIMIT_EDIT)
        fields = LimitSerializer.read(request)
        fields["maximum"] = read_amount(fields["kind"], fields["maximum"], "maximum")
        subject = selectors.subject_named(self.reading.configuration, fields.pop("scope"), fields.pop("subject", None))
        limit = services.create_limit(self.access, subject, period=fields.pop("period", None) or "", **fields)
        return Response(self._read_limit(limit.pk), 201)

    def partial_update(self, request: Request, id: int) -> Response:
        current = self._read_limit(id)
        changes = LimitSerializer.read(request, current)
        for name in FIXED_FIELDS:
            if changes.pop(name, current[name]) != current[name]:
                raise Invalid(f"A limit's {name} never changes. Create another limit.", attr=name, code="fixed")
        if "maximum" in changes:
            changes["maximum"] = read_amount(current["kind"], changes["maximum"], "maximum")
        services.update_limit(self.access, id, **changes)
        return Response(self._read_limit(id))

    def destroy(self, request: Request, id: int) -> Response:
        services.delete_limit(self.access, id)
        return Response(status=204)

    def _read_limit(self, limit_id: int) -> dict[str, Any]:
        reading = Reading(self.access.workspace_id)  # not `self.reading`, which may be from before a change
        cap = selectors.readable_cap(self.access, reading.configuration, limit_id)
        return self._present(reading, *reading.standings([cap]))

    def _present(self, reading: Reading, standing: Standing) -> dict[str, Any]:
        cap = standing.cap
        return {
            "id": cap.id,
            **reading.configuration.saved_limit(cap).public_values(cap.subject.path),
            "effective_maximum": in_api(cap.kind, cap.maximum),
            "used": in_api(cap.kind, standing.used),
            "reserved": in_api(cap.kind, standing.reserved),
            "resets_at": standing.resets_at,
            "status": _STATUS_IN_API[standing.status],
            "refused": standing.refused and standing.refused._asdict(),
            "warnings": selectors.warnings_for(self.access, reading.configuration, cap, saved_names=True),
        }
