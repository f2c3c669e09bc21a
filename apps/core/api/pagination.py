from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import QuerySerializer
from apps.core.links import absolute_url


class PageQuery(QuerySerializer):
    cursor = serializers.IntegerField(
        required=False, min_value=0, max_value=2**63 - 1, help_text="Taken from the `next` link."
    )
    page_size = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class IdPagination(BasePagination):
    """A page starts after a row's id, so its cost does not depend on how deep it is.

    The framework's `CursorPagination` trusts the Host header, ignores a bad page size, and takes no plain list.
    """

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        """Takes a queryset, in the view's `ordering`, or a list of things that have a `pk`, oldest first."""
        size, cursor = view.query["page_size"], view.query.get("cursor")
        if not isinstance(queryset, QuerySet):
            rows = sorted((row for row in queryset if row.pk > (cursor or 0)), key=lambda row: row.pk)
        else:
            ordering = getattr(view, "ordering", "pk")
            beyond = {} if cursor is None else {"pk__gt" if ordering == "pk" else "pk__lt": cursor}
            rows = list(queryset.filter(**beyond).order_by(ordering)[: size + 1])
        self.next_link = None
        if len(rows) > size:
            parameters = request.query_params.copy()
            parameters["cursor"] = str(rows[size - 1].pk)
            self.next_link = absolute_url(f"{request.path}?{parameters.urlencode()}")
        return rows[:size]

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self.next_link})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        properties = {"results": schema, "next": {"type": ["string", "null"]}}
        return {"type": "object", "properties": properties, "required": list(properties)}
