import time
from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet
from django_filters.rest_framework import FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.filters import ChoiceFilter
from apps.core.api.json import Body, read_body
from apps.core.api.pagination import PageQuery
from apps.core.api.serializers import StrictSerializer, WaitQuery
from apps.core.deferred import DeferredResponse
from apps.core.links import absolute_url
from apps.core.validation import NAME_LENGTH
from apps.core.waiting import LongPoll, Watch
from apps.events import feed, selectors, services
from apps.events.models import SUBSCRIBABLE, URL_LENGTH, Delivery
from apps.workspaces.api import ApiView
from apps.workspaces.viewsets import ListViewSet, ServiceViewSet


def _overtaken(cursors: Collection[tuple[int, int]]) -> set[tuple[int, int]]:
    newest = feed.newest_ids(dict(cursors))
    return {(workspace_id, cursor) for workspace_id, cursor in cursors if newest.get(workspace_id, 0) > cursor}


_news = Watch(_overtaken)


class FeedQuery(WaitQuery):
    after = serializers.RegexField(
        r"\A([0-9]{1,18}|now)\Z",
        default="0",
        help_text="An answer's `cursor`, an event's `id`, or `now`. Without it, the feed starts at its beginning.",
        error_messages={"invalid": "Give an answer's cursor, an event's id, or now."},
    )
    page_size = PageQuery().fields["page_size"]


class FeedView(ApiView):
    query_serializers = {"get": FeedQuery}

    @extend_schema("list_events", responses=feed.EventPage)
    def get(self, request: Request) -> Response | DeferredResponse:
        """Oldest first, with none skipped. With `wait`, answers as soon as there is one. It may answer earlier."""
        after = feed.newest_id(self.access.workspace_id) if self.query["after"] == "now" else int(self.query["after"])
        return self._read(after, time.monotonic() + self.query["wait"], {})

    def _read(self, after: int, deadline: float, headers: dict[str, str]) -> Response | DeferredResponse:
        def after_waiting(headers: dict[str, str]) -> Response | DeferredResponse:
            self.confirm_access_again()
            return self._read(int(page.cursor), deadline, headers)

        workspace_id, most = self.access.workspace_id, self.query["page_size"]
        page, more = feed.read(self.access, after, most)
        if not page.results and not headers and (seconds := deadline - time.monotonic()) > 0:
            return self.defer(LongPoll(_news, workspace_id, (workspace_id, int(page.cursor)), seconds), after_waiting)
        if more:
            page.next = absolute_url(f"{self.request.path}?after={page.cursor}&page_size={most}")
        return Response(page, headers=headers)


class WebhookSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    url = serializers.CharField(max_length=URL_LENGTH)
    name = serializers.CharField(max_length=NAME_LENGTH, required=False, help_text="The URL's host, if left out.")
    event_types = serializers.ListField(
        child=serializers.ChoiceField([kind.value for kind in SUBSCRIBABLE]),
        max_length=100,
        required=False,
        help_text="If left out, all that this key may read.",
    )
    enabled = serializers.BooleanField(required=False)
    created_at = serializers.DateTimeField(read_only=True)


class WebhookWithSecretSerializer(WebhookSerializer):
    secret = serializers.CharField(read_only=True, help_text="Shown only this once.")


class AttemptSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    status_code = serializers.IntegerField(allow_null=True)
    error = serializers.CharField(allow_null=True)
    milliseconds = serializers.IntegerField()


class AttemptedSerializer(serializers.ModelSerializer[Any]):
    next_attempt_at = serializers.DateTimeField(source="due_at", allow_null=True)
    log = AttemptSerializer(many=True)


class DeliverySerializer(AttemptedSerializer):
    event_id = serializers.CharField()
    event_type = serializers.CharField(source="event.type")

    class Meta:
        model = Delivery
        fields = ("id", "event_id", "event_type", "status", "attempts", "next_attempt_at", "log")


class WebhookViewSet(ServiceViewSet):
    serializer_class = WebhookSerializer
    list_selector = selectors.webhooks
    object_selector = selectors.webhook_by_id
    update_service = services.update_webhook
    delete_service = services.delete_webhook

    @extend_schema(responses=WebhookWithSecretSerializer)
    def create(self, request: Request, **_: Any) -> Response:
        webhook = services.create_webhook(self.access, **WebhookSerializer.read(request))
        return Response(WebhookWithSecretSerializer(webhook).data, 201)

    @extend_schema("replace_webhook_secret", request=None, responses=WebhookWithSecretSerializer)
    @action(["post"], detail=True)
    def secret(self, request: Request, id: int) -> Response:
        """Makes a new signing secret. The old one signs nothing more."""
        read_body(request, Body)
        return Response(WebhookWithSecretSerializer(services.replace_secret(self.access, self.get_object())).data)

    @extend_schema(request=None, responses={201: DeliverySerializer})
    @action(["post"], detail=True)
    def test(self, request: Request, id: int) -> Response:
        """Queues a `webhook.test` event for this webhook alone."""
        read_body(request, Body)
        return Response(DeliverySerializer(services.send_test(self.access, self.get_object())).data, 201)


class DeliveryFilterSet(FilterSet):
    status = ChoiceFilter(Delivery.Status.values)


class DeliveryViewSet(ListViewSet):
    """Newest first."""

    queryset = Delivery.objects.none()
    serializer_class = DeliverySerializer
    filterset_class = DeliveryFilterSet
    lookup_url_kwarg = "delivery"
    ordering = "-pk"

    def get_queryset(self) -> QuerySet[Delivery]:
        return selectors.deliveries_of(selectors.webhook_by_id(self.access, self.kwargs["id"]))

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def retry(self, request: Request, id: int, delivery: int) -> Response:
        """Sends the event again now."""
        read_body(request, Body)
        webhook = selectors.webhook_by_id(self.access, id)
        return Response(self.get_serializer(services.send_again(self.access, webhook, delivery)).data)
