from typing import Any

from django.db.models import QuerySet
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.money import MoneyField
from apps.core.api.serializers import BodySerializer
from apps.core.errors import Invalid
from apps.core.validation import SLUG_LENGTH
from apps.llm_models.api import warnings_field, with_warnings
from apps.llm_models.selectors import model_by_slug
from apps.prices import selectors, services
from apps.prices.models import Price
from apps.prices.rules import HIGHEST_RATE
from apps.workspaces.access import Access
from apps.workspaces.api import ApiView
from apps.workspaces.resources import DetailView, ListView, document


def _rate(**options: Any) -> MoneyField:
    return MoneyField(HIGHEST_RATE, help_text='US dollars for a million tokens, as in "2.50".', **options)


class PriceSerializer(BodySerializer):
    id = serializers.IntegerField(read_only=True)
    model = serializers.CharField(source="llm_model.slug", max_length=SLUG_LENGTH, help_text="Its slug.")
    starts_on = serializers.DateField(required=False, help_text="In the workspace's timezone. Today, if left out.")
    input = _rate()
    output = _rate()
    cache_read = _rate(required=False, allow_null=True)
    cache_write = _rate(required=False, allow_null=True)
    warnings = warnings_field()


class FallbackRateSerializer(BodySerializer):
    rate = _rate()


def _update(access: Access, price: Price, llm_model: dict[str, str] | None = None, **changes: Any) -> Price:
    if llm_model and llm_model["slug"] != price.llm_model.slug:
        raise Invalid("A price's model never changes. Create another price.", attr="model", code="fixed")
    return services.update_price(access, price, **changes)


class PriceList(ListView):
    serializer = PriceSerializer

    def rows(self) -> QuerySet[Price]:
        return selectors.prices_of(self.access)

    def create(self, **fields: Any) -> Any:
        model = model_by_slug(self.access, fields.pop("llm_model")["slug"])
        return with_warnings(services.create_price, self.access, model, **fields)


class PriceDetail(DetailView):
    serializer = PriceSerializer
    update, remove = _update, services.delete_price

    def find(self) -> Price:
        return selectors.price_by_id(self.access, self.kwargs["id"])


class Fallback(ApiView):
    @extend_schema("get_fallback_rate", responses=FallbackRateSerializer)
    def get(self, request: Request) -> Response:
        """What a model with no price costs."""
        selectors.require_reading(self.access)
        return Response(FallbackRateSerializer({"rate": selectors.fallback_rate(self.access.workspace_id)}).data)

    @extend_schema("set_fallback_rate", request=FallbackRateSerializer, responses=FallbackRateSerializer)
    def put(self, request: Request) -> Response:
        services.set_fallback_rate(self.access, **FallbackRateSerializer.read(request))
        return self.get(request)


document("price", PriceList, PriceDetail, PriceSerializer)

routes = [
    path("prices", PriceList.as_view()),
    path("prices/<int:id>", PriceDetail.as_view()),
    path("fallback-rate", Fallback.as_view()),
]
