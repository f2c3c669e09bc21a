from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.alerts import channels, selectors, services
from apps.alerts.models import Alert, Notification, Recipient, Threshold
from apps.core.api.json import Body, read_body
from apps.core.api.serializers import StrictModelSerializer, StrictSerializer
from apps.core.validation import LARGEST_AMOUNT, NAME_LENGTH, SLUG_LENGTH
from apps.events.api import AttemptedSerializer
from apps.events.models import URL_LENGTH
from apps.projects.selectors import project_by_slug
from apps.workspaces.viewsets import ListViewSet, ServiceViewSet


class AlertSerializer(serializers.ModelSerializer[Any]):
    id = serializers.CharField(help_text="That of its `limit.threshold` event.")
    limit = serializers.IntegerField(source="limit_id")

    class Meta:
        model = Alert
        fields = ("id", "at", "limit", "reason", "percent", "title", "message")


class AlertViewSet(ListViewSet):
    """Newest first."""

    serializer_class = AlertSerializer
    ordering = "-pk"
    list_selector = selectors.alerts


class AlertThresholdSerializer(StrictModelSerializer):
    limit = serializers.IntegerField(
        source="limit_id",
        min_value=1,
        max_value=LARGEST_AMOUNT,
        required=False,
        allow_null=True,
        help_text="If left out, every limit per day, week or month.",
    )

    class Meta:
        model = Threshold
        fields = ("id", "percent", "limit")


class ThresholdViewSet(ServiceViewSet):
    serializer_class = AlertThresholdSerializer
    list_selector = selectors.thresholds
    object_selector = selectors.threshold_by_id
    create_service = services.create_threshold
    update_service = services.update_threshold
    delete_service = services.delete_threshold


class AlertRecipientSerializer(StrictSerializer):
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


class RecipientViewSet(ServiceViewSet):
    serializer_class = AlertRecipientSerializer
    list_selector = selectors.recipients
    object_selector = selectors.recipient_by_id
    update_service = services.update_recipient
    delete_service = services.delete_recipient

    def perform_create(self, **fields: Any) -> Recipient:
        slug = fields.pop("project_slug", None)
        project = project_by_slug(self.access, slug) if slug else None
        return services.create_recipient(self.access, project=project, **fields)

    @extend_schema(request=None, responses={201: AlertDeliverySerializer})
    @action(["post"], detail=True)
    def test(self, request: Request, id: int) -> Response:
        """Queues a test alert."""
        read_body(request, Body)
        return Response(AlertDeliverySerializer(services.send_test(self.access, self.get_object())).data, 201)


class AlertDeliveryViewSet(ListViewSet):
    """Newest first."""

    serializer_class = AlertDeliverySerializer
    lookup_url_kwarg = "delivery"
    ordering = "-pk"

    def get_queryset(self) -> QuerySet[Notification]:
        return selectors.notifications_of(selectors.recipient_by_id(self.access, self.kwargs["id"]))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def retry(self, request: Request, id: int, delivery: int) -> Response:
        """Tries now one that is waiting or was given up."""
        read_body(request, Body)
        recipient = selectors.recipient_by_id(self.access, id)
        return Response(self.get_serializer(services.send_again(self.access, recipient, delivery)).data)
