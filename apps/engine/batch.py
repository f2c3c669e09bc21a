"""POST /batch. Import it after the apps are ready, when every operation has been registered."""

from functools import cache, reduce
from operator import or_
from typing import Annotated, Any

import msgspec
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from apps.core.api.errors import error_body
from apps.core.api.json import Body, decode, read_body
from apps.core.deferred import DeferredResponse
from apps.core.errors import Invalid, Refusal
from apps.engine.api import CommandView
from apps.engine.commands import Command, Id, batch_operations
from apps.engine.dispatch import Result, Submission

MOST_COMMANDS = 1000


@cache
def _batch_command() -> Any:
    """Any operation's body, with `op` and the id that a single request has in its URL."""
    shapes = [
        msgspec.defstruct(
            f"{name.title()}Command",
            [(operation.target_field, Id)] if operation.target_field else [],
            bases=(operation.body,),
            tag_field="op",
            tag=name,
            kw_only=True,
        )
        for name, operation in batch_operations.items()
    ]
    return reduce(or_, shapes)


# A list would be read to its end before its length was checked. This stops at the first command too many.
_Commands = msgspec.defstruct(
    "Commands",
    [(f"command_{index}", msgspec.Raw, msgspec.Raw()) for index in range(MOST_COMMANDS)],
    array_like=True,
    forbid_unknown_fields=True,
)


class _Batch(Body):
    commands: msgspec.Raw


def _command_texts(request: Request) -> list[msgspec.Raw]:
    batch = read_body(request, _Batch)
    try:
        return [text for text in msgspec.structs.astuple(decode(batch.commands, _Commands)) if text]
    except Invalid:
        raise Invalid(f"Expected a list of at most {MOST_COMMANDS:,} commands.", attr="commands") from None


class BatchResult(msgspec.Struct):
    status: int
    body: Any


class BatchResults(msgspec.Struct):
    results: list[BatchResult]


def _parse(text: msgspec.Raw) -> Command | Refusal:
    try:
        body = decode(text, _batch_command())
    except Refusal as refusal:
        return refusal
    operation = batch_operations[body.__struct_config__.tag]
    return Command(operation, body, getattr(body, operation.target_field) if operation.target_field else None)


def _documented_batch() -> type[msgspec.Struct]:
    commands = Annotated[list[_batch_command()], msgspec.Meta(max_length=MOST_COMMANDS)]  # type: ignore[misc, valid-type]
    return msgspec.defstruct("Batch", [("commands", commands)], bases=(Body,))


def _merged(parsed: list[Command | Refusal], results: list[Result]) -> BatchResults:
    applied = iter(results)
    in_order = (next(applied) if isinstance(command, Command) else command for command in parsed)
    return BatchResults(
        [BatchResult(each.status, error_body(each) if isinstance(each, Refusal) else each.body) for each in in_order]
    )


class BatchView(CommandView):
    is_quick = False  # two kilobytes can hold a thousand faulty commands

    @extend_schema(operation_id="batch", request=_documented_batch(), responses=BatchResults)
    def post(self, request: Request) -> DeferredResponse:
        """Applies commands in order, as if each were sent by itself."""
        parsed = [_parse(text) for text in _command_texts(request)]
        commands = [each for each in parsed if isinstance(each, Command)]
        submission = Submission(self.unconfirmed_access, commands, resumes_in_thread=True)
        return self.defer(submission, lambda results: Response(_merged(parsed, results)))


routes = [path("batch", BatchView.as_view())]
