"""JSON in and out, within the API's bounds."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar, cast

import msgspec
from rest_framework import negotiation, renderers
from rest_framework.parsers import BaseParser
from rest_framework.request import Request

from apps.core.errors import Invalid, TooLarge
from apps.core.garbage import note_garbage

T = TypeVar("T")

LARGEST_BODY = 8 * 2**20
LARGEST_DOCUMENT = 2**20
DEEPEST_DOCUMENT = 64

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_ALL_BUT_BRACKETS = re.compile(_STRING + rb'|[^\[\]{}"]++', re.DOTALL)
_KEY_OR_BRACKET = re.compile(rb"(" + _STRING + rb")(\s*+:)?|[\[\]{}]", re.DOTALL)
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_PROBLEM = re.compile(r"(?P<detail>.*?)(?: - at `\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_FIELD_PROBLEM = re.compile(r"Object (?P<kind>missing required|contains unknown) field `(?P<name>.*)`", re.DOTALL)

_encode = msgspec.json.Encoder(enc_hook=str).encode


class Body(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class JSONRenderer(renderers.BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self,
        data: Any,
        accepted_media_type: str | None = None,
        renderer_context: Mapping[str, Any] | None = None,
    ) -> bytes:
        body = b"" if data is None else _encode(data)
        note_garbage(len(body))
        return body


class AlwaysJSON(negotiation.BaseContentNegotiation):
    """The API speaks one format, so a forgotten Content-Type or Accept header is no mistake."""

    def select_parser(self, request: Request, parsers: Iterable[BaseParser]) -> BaseParser:
        return next(iter(parsers))

    def select_renderer(
        self, request: Request, renderers: Iterable[renderers.BaseRenderer], format_suffix: str | None = None
    ) -> tuple[renderers.BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def read_body(request: Request, shape: type[T]) -> T:
    """The request's JSON as `shape`. No body reads as an empty object."""
    try:
        text = _body_bytes(request).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Invalid(f"The body is not UTF-8 (byte {error.start}).", code="parse_error") from None
    return decode(text.encode() or b"{}", shape)


def _body_bytes(request: Request) -> bytes:
    if int(request.META.get("CONTENT_LENGTH") or 0) > LARGEST_BODY:
        raise TooLarge("The request body is larger than 8 MiB.")
    body: bytes = request.read()
    note_garbage(len(body))
    return body


@cache
def _decoder(shape: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape)


def decode(text: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return cast(T, _decoder(shape).decode(text))  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise _invalid_field(str(error)) from None
    except msgspec.DecodeError as error:
        raise Invalid(f"The body is not JSON: {error}.", code="parse_error") from None
    except RecursionError:
        raise _too_deep(_deepest_field(bytes(text))) from None


def check_document(document: bytes, attr: str) -> None:
    """Holds a caller's own JSON, which is stored as sent, to its bounds."""
    if len(document) > LARGEST_DOCUMENT:
        raise TooLarge("This is larger than 1 MiB.", attr=attr)
    if document.count(b"[") + document.count(b"{") > DEEPEST_DOCUMENT:
        brackets = _ALL_BUT_BRACKETS.sub(b"", document)
        if max(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)), default=0) > DEEPEST_DOCUMENT:
            raise _too_deep(attr)


def _too_deep(attr: str | None) -> Invalid:
    return Invalid(f"This is nested more than {DEEPEST_DOCUMENT} deep.", attr=attr, code="too_deep")


def _deepest_field(text: bytes) -> str | None:
    depth, field = 0, None
    for token in _KEY_OR_BRACKET.finditer(text):
        if token[1] is None:
            depth += _DEPTH_CHANGE[token[0][0]]
            if depth > 2 * DEEPEST_DOCUMENT:
                break
        elif depth == 1 and token[2]:
            field = token[1][1:-1][:100].decode(errors="replace")
    return field


def _invalid_field(message: str) -> Invalid:
    """msgspec names the field only in the text of its error, so pyproject.toml bounds its version."""
    problem = _PROBLEM.fullmatch(message)
    assert problem is not None
    detail, path = problem["detail"], re.sub(r"\[(\d+)\]", r".\1", problem["path"] or "")
    if field := _FIELD_PROBLEM.fullmatch(detail):
        attr = f"{path}.{field['name'][:100]}".removeprefix(".")
        if field["kind"] == "missing required":
            return Invalid("This field is required.", attr=attr, code="required")
        return unknown_field(attr)
    return Invalid(f"{detail[:300]}.", attr=path or None)


def unknown_field(attr: str) -> Invalid:
    return Invalid("There is no such field.", attr=attr[:200], code="unknown_field")
