"""The OpenAPI schema: msgspec structs as components, and each operation's name, query and refusals."""

from typing import Annotated, Any, Literal

import msgspec
from drf_spectacular import openapi
from drf_spectacular.drainage import warn
from drf_spectacular.extensions import OpenApiSerializerExtension
from drf_spectacular.plumbing import ResolvedComponent, get_doc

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
_VERBS = {"retrieve": "get", "partial_update": "update", "destroy": "delete"}
_RETRY_AFTER = {"Retry-After": {"required": True, "description": "Seconds.", "schema": {"type": "integer"}}}


class Problem(msgspec.Struct):
    code: str
    detail: str
    attr: str | None


class Error(msgspec.Struct):
    type: Literal["validation_error", "client_error", "server_error"]
    errors: list[Problem]


class StructExtension(OpenApiSerializerExtension):
    """Lets a msgspec struct stand wherever drf-spectacular takes a serializer."""

    target_class = msgspec.Struct
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return str(self.target.__name__)


class AutoSchema(openapi.AutoSchema):
    view: Any

    def get_operation_id(self) -> str:
        """As in `list_policies` and `get_policy`, from a viewset's basename and action."""
        action, noun = self.view.action, self.view.basename
        if action == "list":
            noun = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
        return f"{_VERBS.get(action, action)}_{noun}"

    def get_description(self) -> str:  # type: ignore[override]
        """A handler's docstring. That of the view's own class describes its list."""
        view = self.view
        return get_doc(getattr(view, view.handler_name)) or (view.is_listing and type(view).__doc__) or ""

    def get_override_parameters(self) -> list[Any]:
        query = self.view.get_query_serializer()
        return [query] if query().fields else []

    def get_filter_backends(self) -> list[Any]:
        return super().get_filter_backends() if self.view.filterset_class else []

    def get_paginated_name(self, serializer_name: str) -> str:
        return f"{serializer_name}Page"

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        if (operation := super().get_operation(*args, **kwargs)) is None:
            return None
        content = {"application/json": {"schema": self.resolve_serializer(Error, "response").ref}}
        for status, description in _REFUSALS.items():
            if self.method != "GET" or status not in _ONLY_OF_CHANGES:
                operation["responses"][status] = {"description": description, "content": content}
        operation["responses"]["503"]["headers"] = _RETRY_AFTER
        return operation

    def resolve_serializer(self, serializer: Any, direction: Any, bypass_extensions: bool = False) -> ResolvedComponent:
        if isinstance(serializer, type) and issubclass(serializer, msgspec.Struct):
            return self._resolve_struct(serializer)
        component = super().resolve_serializer(serializer, direction, bypass_extensions)
        if direction == "request":
            component.schema["additionalProperties"] = False
        else:  # an answer has every field, even those that a request may leave out
            component.schema["required"] = list(component.schema["properties"])
        return component

    def _resolve_struct(self, struct: type[msgspec.Struct]) -> ResolvedComponent:
        """Registers it, and the types inside it, under their own names."""
        _, definitions = msgspec.json.schema_components([struct], ref_template="#/components/schemas/{name}")
        for name, definition in definitions.items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema=definition, object=name)
            self.registry.register_on_missing(component)
            if self.registry[component].schema != definition:
                warn(f"Two different types are called {name}.")
        return self.registry[struct.__name__, ResolvedComponent.SCHEMA]


def without_trailing_slashes(endpoints: list[Any]) -> list[Any]:
    return [endpoint for endpoint in endpoints if not endpoint[0].endswith("/")]


def for_generators(result: Any, **_: Any) -> Any:
    """Adds the types and formats that tools which generate clients from the schema would otherwise guess wrongly."""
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
