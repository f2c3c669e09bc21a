from datetime import date, datetime
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.json import read_body
from apps.core.api.pages import PageQuery, page_of_rows, serialized_by, without_paging
from apps.core.api.schema import page_schema
from apps.core.api.serializers import BodySerializer, parse_day_or_time
from apps.core.validation import LARGEST_AMOUNT
from apps.engine.commands import Body
from apps.limits.amounts import read_amount
from apps.limits.increases import selectors, services
from apps.limits.meter import Reading
from apps.limits.models import Increase
from apps.limits.rules import in_api
from apps.limits.selectors import cap_by_id
from apps.limits.serializers import LimitAmount
from apps.workspaces.api import ApiView


class NewIncreaseSerializer(BodySerializer):
    amount = LimitAmount()
    until = serializers.CharField(
        max_length=40, help_text="A time, or a date such as 2027-03-31: the end of it, in the workspace's timezone."
    )
    reason = serializers.CharField(max_length=1000, allow_blank=True, default="", help_text="Required in a request.")

    def validate_until(self, text: str) -> date | datetime:
        return parse_day_or_time(text)


class AnswerSerializer(BodySerializer):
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


class IncreaseQuery(PageQuery):
    limit_id = serializers.IntegerField(required=False, min_value=1, max_value=LARGEST_AMOUNT)
    status = serializers.ChoiceField(Increase.Status.values, required=False)


class OnOneLimit(ApiView):
    def read(self, request: Request, limit_id: int) -> dict[str, Any]:
        cap = cap_by_id(Reading(self.access.workspace_id).configuration, limit_id)
        fields = NewIncreaseSerializer.read(request)
        return fields | {"amount": read_amount(cap.kind, fields["amount"], "amount")}


class AddIncrease(OnOneLimit):
    @extend_schema("add_increase", request=NewIncreaseSerializer, responses={201: IncreaseSerializer})
    def post(self, request: Request, id: int) -> Response:
        """Adds an amount to the limit at once, until it lapses."""
        return Response(IncreaseSerializer(services.add_increase(self.access, id, **self.read(request, id))).data, 201)


class RequestIncrease(OnOneLimit):
    @extend_schema("request_increase", request=NewIncreaseSerializer, responses={201: IncreaseSerializer})
    def post(self, request: Request, id: int) -> Response:
        """Asks for an increase, which someone else answers."""
        increase = services.request_increase(self.access, id, **self.read(request, id))
        return Response(IncreaseSerializer(increase).data, 201)


class IncreaseList(ApiView):
    @extend_schema("list_increases", [IncreaseQuery], responses=page_schema(IncreaseSerializer))
    def get(self, request: Request) -> Response:
        """Newest first: those of the limits that you can see, and your own requests."""
        query = IncreaseQuery.read(request)
        rows = selectors.find_increases(self.access, **without_paging(query))
        return page_of_rows(request, query, rows, serialized_by(IncreaseSerializer), newest_first=True)


class IncreaseDetail(ApiView):
    @extend_schema("get_increase", responses=IncreaseSerializer)
    def get(self, request: Request, id: int) -> Response:
        return Response(IncreaseSerializer(selectors.increase_by_id(self.access, id)).data)


class AnswerRequest(ApiView):
    @extend_schema("answer_increase", request=AnswerSerializer, responses=IncreaseSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Grants or declines someone else's request."""
        increase = services.answer_request(self.access, id, **AnswerSerializer.read(request))
        return Response(IncreaseSerializer(increase).data)


class EndIncrease(ApiView):
    @extend_schema("end_increase", request=None, responses=IncreaseSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Withdraws your own request, or ends a granted increase early."""
        read_body(request, Body)
        return Response(IncreaseSerializer(services.end_increase(self.access, id)).data)


routes = [
    path("limits/<int:id>/increases", AddIncrease.as_view()),
    path("limits/<int:id>/increase-requests", RequestIncrease.as_view()),
    path("increases", IncreaseList.as_view()),
    path("increases/<int:id>", IncreaseDetail.as_view()),
    path("increases/<int:id>/approval", AnswerRequest.as_view()),
    path("increases/<int:id>/end", EndIncrease.as_view()),
]
