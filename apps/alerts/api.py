from typing import Any

from django.db.models import QuerySet
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.alerts import channels, selectors, services
from apps.alerts.models import Alert, Notification, Recipient, Threshold
from apps.core.api.json import read_body
from apps.core.api.pages import PageQuery, page_of_rows, serialized_by
from apps.core.api.schema import page_schema
from apps.core.api.serializers import BodySerializer
from apps.core.validation import LARGEST_AMOUNT, NAME_LENGTH, SLUG_LENGTH
from apps.engine.commands import Body
from apps.events.api import AttemptedSerializer
from apps.events.models import URL_LENGTH
from apps.projects.selectors import project_by_slug
from apps.workspaces.api import ApiView
from apps.workspaces.resources import DetailView, ListView, document


class AlertSerializer(serializers.ModelSerializer[Any]):
    id = serializers.CharField(help_text="That of its `limit.threshold` event.")
    limit = serializers.IntegerField(source="limit_id")

    class Meta:
        model = Alert
        fields = ("id", "at", "limit", "reason", "percent", "title", "message")


class AlertList(ApiView):
    @extend_schema("list_alerts", [PageQuery], responses=page_schema(AlertSerializer))
    def get(self, request: Request) -> Response:
        """Newest first."""
        query, rows = PageQuery.read(request), selectors.alerts(self.access)
        return page_of_rows(request, query, rows, serialized_by(AlertSerializer), newest_first=True)


class AlertThresholdSerializer(BodySerializer):
    id = serializers.IntegerField(read_only=True)
    percent = serializers.IntegerField(min_value=1, max_value=99)
    limit = serializers.IntegerField(
        source="limit_id",
        min_value=1,
        max_value=LARGEST_AMOUNT,
        required=False,
        allow_null=True,
        help_text="If left out, every limit per day, week or month.",
    )


class ThresholdList(ListView):
    serializer = AlertThresholdSerializer

    def rows(self) -> QuerySet[Threshold]:
        return selectors.thresholds(self.access)

    def create(self, **fields: Any) -> Threshold:
        return services.create_threshold(self.access, **fields)


class ThresholdDetail(DetailView):
    serializer = AlertThresholdSerializer
    update = services.update_threshold
    remove = services.delete_threshold

    def find(self) -> Threshold:
        return selectors.threshold_by_id(self.access, self.kwargs["id"])


class AlertRecipientSerializer(BodySerializer):
    id = serializers.IntegerField(read_only=True)
    channel = serializers.ChoiceField(Recipient.Channel.values)
    address = serializers.CharField(
        max_length=URL_LENGTH, write_only=True, help_text="An email address, or the URL of a Slack incoming webhook."
    )
    destination = serializers.CharField(read_only=True, help_text="The address, without what is secret in it.")
    name = serializers.CharField(max_length=NAME_LENGTH, required=False)
    project = serializers.CharField(
        source="project_slug",
        max_length=SLUG_LENGTH,
        required=False,
        allow_null=True,
        help_text="Only that project's limits and its workflows'. If left out, every limit.",
    )
    forecasts = serializers.BooleanField(required=False)
    problem = serializers.SerializerMethodField(help_text="Why nothing can be sent to it now.")

    def get_problem(self, recipient: Recipient) -> str | None:
        return channels.problem_with(recipient)


class AlertDeliverySerializer(AttemptedSerializer):
    alert = serializers.CharField(source="alert_id", allow_null=True, help_text="Null for a test.")

    class Meta:
        model = Notification
        fields = ("id", "alert", "created_at", "status", "attempts", "next_attempt_at", "log")


class RecipientList(ListView):
    serializer = AlertRecipientSerializer

    def rows(self) -> QuerySet[Recipient]:
        return selectors.recipients(self.access)

    def create(self, **fields: Any) -> Recipient:
        slug = fields.pop("project_slug", None)
        project = project_by_slug(self.access, slug) if slug else None
        return services.create_recipient(self.access, project=project, **fields)


class OfRecipient(ApiView):
    def find(self) -> Recipient:
        return selectors.recipient_by_id(self.access, self.kwargs["id"])


class RecipientDetail(OfRecipient, DetailView):
    serializer = AlertRecipientSerializer
    update = services.update_recipient
    remove = services.delete_recipient


class Test(OfRecipient):
    @extend_schema("test_alert_recipient", request=None, responses={201: AlertDeliverySerializer})
    def post(self, request: Request, id: int) -> Response:
        """Queues a test alert."""
        read_body(request, Body)
        return Response(AlertDeliverySerializer(services.send_test(self.access, self.find())).data, 201)


class Deliveries(OfRecipient):
    @extend_schema("list_alert_deliveries", [PageQuery], responses=page_schema(AlertDeliverySerializer))
    def get(self, request: Request, id: int) -> Response:
        """Newest first."""
        query, rows = PageQuery.read(request), selectors.notifications_of(self.find())
        return page_of_rows(request, query, rows, serialized_by(AlertDeliverySerializer), newest_first=True)


class Retry(OfRecipient):
    @extend_schema("retry_alert_delivery", request=None, responses=AlertDeliverySerializer)
    def post(self, request: Request, id: int, delivery: int) -> Response:
        """Tries now one that is waiting or was given up."""
        read_body(request, Body)
        return Response(AlertDeliverySerializer(services.send_again(self.access, self.find(), delivery)).data)


document("alert_threshold", ThresholdList, ThresholdDetail, AlertThresholdSerializer)
document("alert_recipient", RecipientList, RecipientDetail, AlertRecipientSerializer)

routes = [
    path("alerts", AlertList.as_view()),
    path("alert-thresholds", ThresholdList.as_view()),
    path("alert-thresholds/<int:id>", ThresholdDetail.as_view()),
    path("alert-recipients", RecipientList.as_view()),
    path("alert-recipients/<int:id>", RecipientDetail.as_view()),
    path("alert-recipients/<int:id>/test", Test.as_view()),
    path("alert-recipients/<int:id>/deliveries", Deliveries.as_view()),
    path("alert-recipients/<int:id>/deliveries/<int:delivery>/retry", Retry.as_view()),
]
