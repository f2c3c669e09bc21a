"""The OpenAPI schema: msgspec structs as components, pages, and the refusals that each operation may answer with."""

from typing import Annotated, Any, Literal

import msgspec
from drf_spectacular import openapi
from drf_spectacular.drainage import warn
from drf_spectacular.plumbing import ResolvedComponent
from rest_framework import serializers
from rest_framework.views import APIView

# A caller's own object, which is not decoded with the rest of the body.
RawObject = Annotated[msgspec.Raw, msgspec.Meta(extra_json_schema={"type": ["object", "null"]})]

_REFUSALS = {
    "400": "Invalid. `attr` names the field.",
    "401": "The key is missing, unknown, revoked or expired.",
    "403": "The key lacks a permission, which the message names.",
    "404": "Something that the request names is not in this workspace.",
    "409": "It conflicts with what is there.",
    "413": "Too large.",
    "503": "`busy` or `unavailable`. Send it again after `Retry-After`.",
}
_ONLY_OF_CHANGES = ("409", "413")
_RETRY_AFTER = {"Retry-After": {"required": True, "description": "Seconds.", "schema": {"type": "integer"}}}


class Problem(msgspec.Struct):
    code: str
    detail: str
    attr: str | None


class Error(msgspec.Struct):
    type: Literal["validation_error", "client_error", "server_error"]
    errors: list[Problem]


def _is_struct(shape: Any) -> bool:
    return isinstance(shape, type) and issubclass(shape, msgspec.Struct)


class AutoSchema(openapi.AutoSchema):
    def _schema_of(self, shape: Any) -> dict[str, Any]:
        """Registers a msgspec type's components, and returns a reference to it."""
        (schema,), components = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
        for name, definition in components.items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema=definition, object=name)
            self.registry.register_on_missing(component)
            if self.registry[component].schema != definition:
                warn(f"Two different types are called {name}.")
        return schema

    def _is_list_view(self, serializer: Any = None) -> bool:
        return False  # `page_schema` describes lists

    def _get_request_for_media_type(self, serializer: Any, direction: Any = "request") -> Any:
        if _is_struct(serializer):
            return self._schema_of(serializer), any(field.required for field in msgspec.structs.fields(serializer))
        return super()._get_request_for_media_type(serializer, direction)

    def _get_response_for_code(self, serializer: Any, status_code: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_struct(serializer):
            serializer = self._schema_of(serializer)
        return super()._get_response_for_code(serializer, status_code, *args, **kwargs)

    def _get_response_bodies(self, direction: Any = "response") -> Any:
        shape = self.get_response_serializers()
        answers = (
            {"200": self._get_response_for_code(shape, "200")} if _is_struct(shape) else super()._get_response_bodies()
        )
        content = {"application/json": {"schema": self._schema_of(Error)}}
        for status, description in _REFUSALS.items():
            if self.method != "GET" or status not in _ONLY_OF_CHANGES:
                answers[status] = {"description": description, "content": content}
        answers["503"]["headers"] = _RETRY_AFTER
        return answers

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> Any:
        schema = super()._map_basic_serializer(serializer, direction)
        if direction == "request":
            return schema | {"additionalProperties": False}
        return schema | {"required": list(schema["properties"])}  # what a request may leave out, an answer has


def page_schema(item: type[Any]) -> type[Any]:
    """Describes a page of `item`, a serializer or a struct."""
    name = f"{item.__name__.removesuffix('Serializer')}Page"
    if issubclass(item, msgspec.Struct):
        return msgspec.defstruct(name, [("results", list[item]), ("next", str | None)])  # type: ignore[valid-type]
    fields = {"results": item(many=True), "next": serializers.CharField(allow_null=True)}
    return type(name, (serializers.Serializer,), fields)


def takes_query(view: APIView) -> bool:
    """Whether the schema gives the method that the view is answering any query parameters."""
    method = str(view.request.method)
    described_by = getattr(getattr(view, method.lower(), None), "kwargs", {}).get("schema")
    if described_by is None:  # a method that the view does not have, which is refused in its own way
        return True
    schema = described_by()
    schema.view, schema.method = view, method
    return bool(schema.get_override_parameters())


def without_trailing_slashes(endpoints: list[Any]) -> list[Any]:
    return [endpoint for endpoint in endpoints if not endpoint[0].endswith("/")]


def for_generators(result: Any, **_: Any) -> Any:
    """Says outright what the generators of clients would otherwise guess wrongly."""
    if isinstance(result, list):
        return [for_generators(item) for item in result]
    if not isinstance(result, dict):
        return result
    schema = {name: for_generators(value) for name, value in result.items() if name != "x-spec-enum-id"}
    if schema.get("type") in ("integer", ["integer", "null"]):
        schema.setdefault("format", "int64")  # ids, tokens and amounts all pass 32 bits
    if "enum" in schema and "type" not in schema and all(isinstance(value, str) for value in schema["enum"]):
        schema["type"] = "string"
    if isinstance(schema.get("pattern"), str):
        # Only Python's `$` needs this, and many languages cannot compile a lookahead.
        schema["pattern"] = schema["pattern"].removesuffix(r"(?!\n)")
    return schema
