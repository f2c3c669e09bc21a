from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers

from apps.core.validation import NAME_LENGTH
from apps.llm_models import selectors, services
from apps.llm_models.models import MOST_PATTERNS, LlmModel
from apps.workspaces.viewsets import ListViewSet, NamedSerializer, ServiceViewSet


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

    class Meta(NamedSerializer.Meta):
        model = LlmModel
        fields = ("slug", "name", "matches", "built_in", "warnings")


class LlmModelViewSet(ServiceViewSet):
    serializer_class = LlmModelSerializer
    lookup_url_kwarg, lookup_value_converter = "model", "id"
    object_selector = selectors.model_by_slug
    create_service = partial(with_warnings, services.create_model)
    update_service = partial(with_warnings, services.update_model)
    delete_service = services.delete_model

    def get_queryset(self) -> QuerySet[LlmModel]:
        return selectors.models_of(self.access.workspace_id)


class UnmatchedNameSerializer(serializers.Serializer[Any]):
    name = serializers.CharField()
    first_seen_at = serializers.DateTimeField()


class UnmatchedNameViewSet(ListViewSet):
    """Reported model names that resolve to no model."""

    serializer_class = UnmatchedNameSerializer
    list_selector = selectors.unmatched_names
