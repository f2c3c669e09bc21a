"""The OpenAPI schema: msgspec structs as components, pages, and the error body."""

from typing import Any, Literal

import msgspec
from drf_spectacular import openapi
from drf_spectacular.plumbing import ResolvedComponent
from rest_framework import serializers


class Problem(msgspec.Struct):
    code: str
    detail: str
    attr: str | None


class Error(msgspec.Struct):
    type: Literal["validation_error", "client_error", "server_error"]
    errors: list[Problem]


def schema_of(shape: Any, auto_schema: openapi.AutoSchema) -> dict[str, Any]:
    """Registers a msgspec type's components, and returns a reference to it."""
    (schema,), components = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
    for name, component in components.items():
        auto_schema.registry.register_on_missing(
            ResolvedComponent(name, ResolvedComponent.SCHEMA, schema=component, object=name)
        )
    return schema


def _is_struct(shape: Any) -> bool:
    return isinstance(shape, type) and issubclass(shape, msgspec.Struct)


class AutoSchema(openapi.AutoSchema):
    def _is_list_view(self, serializer: Any = None) -> bool:
        return False  # `page_schema` describes lists

    def _get_request_for_media_type(self, serializer: Any, direction: Any = "request") -> Any:
        if _is_struct(serializer):
            return schema_of(serializer, self), any(field.required for field in msgspec.structs.fields(serializer))
        return super()._get_request_for_media_type(serializer, direction)

    def _get_response_for_code(self, serializer: Any, status_code: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_struct(serializer):
            serializer = schema_of(serializer, self)
        return super()._get_response_for_code(serializer, status_code, *args, **kwargs)

    def _get_response_bodies(self, direction: Any = "response") -> Any:
        content = {"application/json": {"schema": schema_of(Error, self)}}
        shape = self.get_response_serializers()
        return {
            **(
                {"200": self._get_response_for_code(shape, "200")}
                if _is_struct(shape)
                else super()._get_response_bodies()
            ),
            "4XX": {"description": "Refused; nothing changed.", "content": content},
            "503": {"description": "`busy` or `unavailable`; retry after `Retry-After`.", "content": content},
        }

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Any:
        schema = super()._map_basic_serializer(serializer, direction)
        return {**schema, "additionalProperties": False} if direction == "request" else schema


def page_schema(item: type[Any]) -> type[Any]:
    """Describes a page of `item`, a serializer or a struct."""
    name = f"{item.__name__.removesuffix('Serializer')}Page"
    if issubclass(item, msgspec.Struct):
        return msgspec.defstruct(name, [("results", list[item]), ("next", str | None)])  # type: ignore[valid-type]
    fields = {"results": item(many=True), "next": serializers.URLField(allow_null=True)}
    return type(name, (serializers.Serializer,), fields)


def without_trailing_slashes(endpoints: list[Any]) -> list[Any]:
    return [endpoint for endpoint in endpoints if not endpoint[0].endswith("/")]
