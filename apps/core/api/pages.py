"""Lists, a page at a time. A page starts after a row's id, so its cost does not depend on how deep it is."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.serializers import QuerySerializer
from apps.core.links import absolute_url

M = TypeVar("M", bound=Model)
T = TypeVar("T")


class PageQuery(QuerySerializer):
    cursor = serializers.IntegerField(
        required=False, min_value=0, max_value=2**63 - 1, help_text="Taken from the `next` link."
    )
    page_size = serializers.IntegerField(default=100, min_value=1, max_value=1000)


def without_paging(query: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if name not in ("cursor", "page_size")}


def serialized_by(serializer: type[serializers.Serializer[Any]]) -> Callable[[Sequence[Any]], Any]:
    return lambda page: serializer(page, many=True).data


def page_of_rows(
    request: Request,
    query: dict[str, Any],
    rows: QuerySet[M],
    present: Callable[[Sequence[M]], Any],
    *,
    newest_first: bool = False,
) -> Response:
    if "cursor" in query:
        rows = rows.filter(**{"pk__lt" if newest_first else "pk__gt": query["cursor"]})
    found = list(rows.order_by("-pk" if newest_first else "pk")[: query["page_size"] + 1])
    return _page(request, query, found, present, lambda row: row.pk)


def page_of_items(
    request: Request,
    query: dict[str, Any],
    items: Sequence[T],
    present: Callable[[Sequence[T]], Any],
    id_of: Callable[[T], int],
) -> Response:
    found = sorted((item for item in items if id_of(item) > query.get("cursor", -1)), key=id_of)
    return _page(request, query, found, present, id_of)


def _page(
    request: Request,
    query: dict[str, Any],
    found: Sequence[T],
    present: Callable[[Sequence[T]], Any],
    id_of: Callable[[T], int],
) -> Response:
    shown = found[: query["page_size"]]
    next_url = None
    if len(found) > len(shown):
        parameters = request.query_params.copy()
        parameters["cursor"] = str(id_of(shown[-1]))
        next_url = absolute_url(f"{request.path}?{parameters.urlencode()}")
    return Response({"results": present(shown), "next": next_url})
