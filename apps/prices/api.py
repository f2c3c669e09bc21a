from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import MoneyField, StrictSerializer
from apps.core.errors import Invalid
from apps.core.validation import SLUG_LENGTH
from apps.llm_models.api import warnings_field, with_warnings
from apps.llm_models.selectors import model_by_slug
from apps.prices import selectors, services
from apps.prices.models import Price
from apps.prices.rules import HIGHEST_RATE
from apps.workspaces.api import ApiView
from apps.workspaces.viewsets import ServiceViewSet


def _rate(**options: Any) -> MoneyField:
    return MoneyField(HIGHEST_RATE, help_text='US dollars for a million tokens, as in "2.50".', **options)


class PriceSerializer(StrictSerializer):
    id = serializers.IntegerField(read_only=True)
    model = serializers.CharField(source="llm_model.slug", max_length=SLUG_LENGTH, help_text="Its slug.")
    starts_on = serializers.DateField(required=False, help_text="In the workspace's timezone. Today, if left out.")
    input = _rate()
    output = _rate()
    cache_read = _rate(required=False, allow_null=True)
    cache_write = _rate(required=False, allow_null=True)
    warnings = warnings_field()


class FallbackRateSerializer(StrictSerializer):
    rate = _rate()


class PriceViewSet(ServiceViewSet):
    serializer_class = PriceSerializer
    list_selector = selectors.prices_of
    object_selector = selectors.price_by_id
    delete_service = services.delete_price

    def perform_create(self, **fields: Any) -> Any:
        model = model_by_slug(self.access, fields.pop("llm_model")["slug"])
        return with_warnings(services.create_price, self.access, model, **fields)

    def perform_update(self, instance: Price, **changes: Any) -> Price:
        if (model := changes.pop("llm_model", None)) and model["slug"] != instance.llm_model.slug:
            raise Invalid("A price's model never changes. Create another price.", attr="model", code="fixed")
        return services.update_price(self.access, instance, **changes)


class FallbackRateView(ApiView):
    @extend_schema("get_fallback_rate", responses=FallbackRateSerializer)
    def get(self, request: Request) -> Response:
        """What a model with no price costs."""
        selectors.require_reading(self.access)
        return Response(FallbackRateSerializer({"rate": selectors.fallback_rate(self.access.workspace_id)}).data)

    @extend_schema("set_fallback_rate", request=FallbackRateSerializer, responses=FallbackRateSerializer)
    def put(self, request: Request) -> Response:
        services.set_fallback_rate(self.access, **FallbackRateSerializer.read(request))
        return self.get(request)
