from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.audit.chain import SEALED_FIELDS
from apps.audit.models import AuditEntry, entity_types
from apps.audit.selectors import find_entries
from apps.core.api.pages import PageQuery, page_of_rows, without_paging
from apps.core.api.schema import page_schema
from apps.core.api.serializers import SpanQuery
from apps.core.validation import LARGEST_AMOUNT
from apps.workspaces.api import ApiView


class AuditEntrySerializer(serializers.ModelSerializer[Any]):
    before = serializers.DictField(allow_null=True)
    after = serializers.DictField(allow_null=True)

    class Meta:
        model = AuditEntry
        fields = (*SEALED_FIELDS, "digest")


class AuditQuery(PageQuery, SpanQuery):
    entity_type = serializers.ChoiceField(list(entity_types()), required=False)
    entity_id = serializers.IntegerField(required=False)
    actor = serializers.CharField(required=False, help_text="A person's email, a key's name or a command.")
    limit_id = serializers.IntegerField(
        required=False,
        min_value=1,
        max_value=LARGEST_AMOUNT,
        help_text="The entries of this limit and of its increases.",
    )


class AuditList(ApiView):
    @extend_schema("list_audit_entries", [AuditQuery], responses=page_schema(AuditEntrySerializer))
    def get(self, request: Request) -> Response:
        """Changes to the workspace, newest first."""
        query = AuditQuery.read(request)
        entries = find_entries(self.access, **without_paging(query))
        return page_of_rows(
            request,
            query,
            entries,
            lambda page: AuditEntrySerializer(page, many=True).data,
            newest_first=True,
        )


routes = [path("audit", AuditList.as_view())]
