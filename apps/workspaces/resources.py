"""The two endpoints that each kind of configured object has: its list, and one of them."""

from collections.abc import Callable
from typing import Any, ClassVar

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.pages import PageQuery, page_of_rows
from apps.core.api.schema import page_schema
from apps.core.api.serializers import BodySerializer
from apps.core.validation import NAME_LENGTH, SLUG_LENGTH, SLUG_PATTERN, validate_slug
from apps.workspaces.api import ApiView


class NamedSerializer(BodySerializer):
    slug = serializers.RegexField(
        rf"^{SLUG_PATTERN}$", max_length=SLUG_LENGTH, error_messages={"invalid": validate_slug.message}
    )
    name = serializers.CharField(max_length=NAME_LENGTH, required=False, help_text="The slug, if left out.")


class ListView(ApiView):
    serializer: ClassVar[type[BodySerializer]]

    def rows(self) -> QuerySet[Any]:
        raise NotImplementedError

    def create(self, **fields: Any) -> Any:
        raise NotImplementedError

    def get(self, request: Request, **_: str) -> Response:
        query = PageQuery.read(request)
        return page_of_rows(request, query, self.rows(), lambda rows: self.serializer(rows, many=True).data)

    def post(self, request: Request, **_: str) -> Response:
        return Response(self.serializer(self.create(**self.serializer.read(request))).data, 201)


class DetailView(ApiView):
    serializer: ClassVar[type[BodySerializer]]
    update: ClassVar[Callable[..., Any]]
    remove: ClassVar[Callable[..., None]]

    def find(self) -> Any:
        raise NotImplementedError

    def get(self, request: Request, **_: str) -> Response:
        return Response(self.serializer(self.find()).data)

    def patch(self, request: Request, **_: str) -> Response:
        current = self.find()
        changes = self.serializer.read(request, current)
        return Response(self.serializer(type(self).update(self.access, current, **changes)).data)

    def delete(self, request: Request, **_: str) -> Response:
        type(self).remove(self.access, self.find())
        return Response(status=204)


def document(
    noun: str, list_view: Any, detail_view: Any, serializer: type[BodySerializer], query: Any = PageQuery
) -> None:
    """Describes a pair of views in the OpenAPI schema."""
    extend_schema_view(
        get=extend_schema(f"list_{noun}s", [query], responses=page_schema(serializer)),
        post=extend_schema(f"create_{noun}", request=serializer, responses={201: serializer}),
    )(list_view)
    extend_schema_view(
        get=extend_schema(f"get_{noun}", responses=serializer),
        patch=extend_schema(f"update_{noun}", request=serializer, responses=serializer),
        delete=extend_schema(f"delete_{noun}", responses={204: None}),
    )(detail_view)
