from typing import Any

from rest_framework import serializers

from apps.audit.chain import SEALED_FIELDS
from apps.audit.models import AuditEntry, entity_types
from apps.audit.selectors import find_entries
from apps.core.api import filters
from apps.workspaces.viewsets import ListViewSet


class AuditEntrySerializer(serializers.ModelSerializer[Any]):
    before = serializers.DictField(allow_null=True)
    after = serializers.DictField(allow_null=True)

    class Meta:
        model = AuditEntry
        fields = (*SEALED_FIELDS, "digest")


class AuditFilterSet(filters.TimeSpanFilterSet):
    entity_type = filters.ChoiceFilter(list(entity_types()))
    entity_id = filters.IntegerFilter()
    actor = filters.CharFilter(help_text="A person's email, a key's name or a command.")
    limit_id = filters.IdFilter(help_text="The entries of this limit and of its increases.")

    select = staticmethod(find_entries)


class AuditViewSet(ListViewSet):
    """Changes to the workspace, newest first."""

    queryset = AuditEntry.objects.none()
    serializer_class = AuditEntrySerializer
    filterset_class = AuditFilterSet
    ordering = "-pk"
