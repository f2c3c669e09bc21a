from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.pages import PageQuery, page_of_items, serialized_by
from apps.core.api.schema import page_schema
from apps.core.validation import NAME_LENGTH
from apps.llm_models import selectors, services
from apps.llm_models.models import MOST_PATTERNS, LlmModel
from apps.workspaces.api import ApiView
from apps.workspaces.resources import DetailView, ListView, NamedSerializer, document


def warnings_field() -> serializers.ListField:
    help_text = "What this save did that you may not expect. Empty when nothing was saved."
    return serializers.ListField(child=serializers.CharField(), read_only=True, default=list, help_text=help_text)


def with_warnings(service: Callable[..., Any], *arguments: Any, **fields: Any) -> Any:
    """What the service saved, with its warnings for `warnings_field`."""
    warnings: list[str] = []
    saved = service(*arguments, warn=warnings.extend, **fields)
    saved.warnings = warnings
    return saved


class LlmModelSerializer(NamedSerializer):
    matches = serializers.ListField(
        child=serializers.CharField(max_length=NAME_LENGTH), max_length=MOST_PATTERNS, required=False
    )
    built_in = serializers.BooleanField(read_only=True)
    warnings = warnings_field()


class UnmatchedNameSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    first_seen_at = serializers.DateTimeField()


class ModelList(ListView):
    serializer = LlmModelSerializer

    def rows(self) -> QuerySet[LlmModel]:
        return selectors.models_of(self.access.workspace_id)

    def create(self, **fields: Any) -> Any:
        return with_warnings(services.create_model, self.access, **fields)


class ModelDetail(DetailView):
    serializer = LlmModelSerializer
    update = staticmethod(partial(with_warnings, services.update_model))
    remove = services.delete_model

    def find(self) -> LlmModel:
        return selectors.model_by_slug(self.access, self.kwargs["model"])


class UnmatchedNameList(ApiView):
    @extend_schema("list_unmatched_models", [PageQuery], responses=page_schema(UnmatchedNameSerializer))
    def get(self, request: Request) -> Response:
        """Reported model names that resolve to no model."""
        return page_of_items(
            request,
            PageQuery.read(request),
            selectors.unmatched_names(self.access),
            serialized_by(UnmatchedNameSerializer),
            lambda name: name.pk,
        )


document("model", ModelList, ModelDetail, LlmModelSerializer)

routes = [
    path("models", ModelList.as_view()),
    path("models/<id:model>", ModelDetail.as_view()),
    path("unmatched-models", UnmatchedNameList.as_view()),
]
