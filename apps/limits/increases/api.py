from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.mixins import RetrieveModelMixin
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api import filters
from apps.core.api.json import Body, read_body
from apps.core.api.serializers import StrictSerializer, parse_day_or_time
from apps.limits.amounts import LimitAmount, read_amount
from apps.limits.increases import selectors, services
from apps.limits.meter import Reading
from apps.limits.models import Increase
from apps.limits.rules import in_api
from apps.limits.selectors import cap_by_id
from apps.workspaces.viewsets import ApiViewSet, ListViewSet


class NewIncreaseSerializer(StrictSerializer):
    amount = LimitAmount()
    until = serializers.CharField(
        max_length=40, help_text="A time, or a date such as 2027-03-31: the end of it, in the workspace's timezone."
    )
    reason = serializers.CharField(max_length=1000, allow_blank=True, default="", help_text="Required in a request.")

    def validate_until(self, text: str) -> date | datetime:
        return parse_day_or_time(text)


class AnswerSerializer(StrictSerializer):
    approve = serializers.BooleanField()
    note = serializers.CharField(max_length=1000, allow_blank=True, default="")


class IncreaseSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    limit = serializers.IntegerField(source="limit_id")
    amount = LimitAmount()
    until = serializers.DateTimeField()
    reason = serializers.CharField()
    status = serializers.ChoiceField(Increase.Status.values, source="current_status")
    requested_by = serializers.CharField(allow_null=True)
    answered_by = serializers.CharField(allow_null=True)
    note = serializers.CharField()
    created_at = serializers.DateTimeField()

    def to_representation(self, instance: Increase) -> dict[str, Any]:
        return super().to_representation(instance) | {
            "amount": in_api(instance.limit.kind, instance.amount),
            "requested_by": instance.requested_by or None,
            "answered_by": instance.answered_by or None,
        }


class IncreaseFilterSet(filters.SelectorFilterSet):
    limit_id = filters.IdFilter()
    status = filters.ChoiceFilter(Increase.Status.values)

    select = staticmethod(selectors.find_increases)


class IncreaseViewSet(RetrieveModelMixin, ListViewSet):
    """Newest first: those of the limits that you can see, and your own requests."""

    queryset = Increase.objects.none()
    serializer_class = IncreaseSerializer
    filterset_class = IncreaseFilterSet
    ordering = "-pk"
    object_selector = selectors.increase_by_id

    @extend_schema(request=AnswerSerializer)
    @action(["post"], detail=True, url_path="approval")
    def answer(self, request: Request, id: int) -> Response:
        """Grants or declines someone else's request."""
        increase = services.answer_request(self.access, id, **AnswerSerializer.read(request))
        return Response(IncreaseSerializer(increase).data)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def end(self, request: Request, id: int) -> Response:
        """Withdraws your own request, or ends a granted increase early."""
        read_body(request, Body)
        return Response(IncreaseSerializer(services.end_increase(self.access, id)).data)


@extend_schema(request=NewIncreaseSerializer, responses={201: IncreaseSerializer})
class NewIncreaseViewSet(ApiViewSet):
    @extend_schema("add_increase")
    @action(["post"], detail=True, url_path="increases")
    def add(self, request: Request, id: int) -> Response:
        """Adds an amount to the limit at once, until it lapses."""
        return self._create(services.add_increase, id)

    @extend_schema("request_increase")
    @action(["post"], detail=True, url_path="increase-requests")
    def request_increase(self, request: Request, id: int) -> Response:
        """Asks for an increase, which someone else answers."""
        return self._create(services.request_increase, id)

    def _create(self, service: Callable[..., Increase], limit_id: int) -> Response:
        cap = cap_by_id(Reading(self.access.workspace_id).configuration, limit_id)
        fields = NewIncreaseSerializer.read(self.request)
        fields["amount"] = read_amount(cap.kind, fields["amount"], "amount")
        return Response(IncreaseSerializer(service(self.access, limit_id, **fields)).data, 201)
