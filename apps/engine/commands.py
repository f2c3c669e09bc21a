"""What runners send. An app registers its operations here and gets the lock, batching and /batch with them."""

import os
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol

import msgspec

from apps.core.api.json import Body
from apps.core.api.routes import ID_PATTERN
from apps.core.errors import Conflict
from apps.engine.unit_of_work import UnitOfWork
from apps.workspaces.access import Access

# Python's `$` also matches before a final newline; the lookahead rules that out in any dialect.
Id = Annotated[str, msgspec.Meta(pattern=rf"^{ID_PATTERN}$(?!\n)")]
Line = Annotated[str, msgspec.Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$(?!\n)")]
Text = Annotated[str, msgspec.Meta(max_length=10_000, pattern=r"^[^\x00]*$")]


class Answer(msgspec.Struct, frozen=True):
    status: int
    body: Any


class Engine(Protocol):
    """Applies one app's commands within one unit of work."""

    def apply(self, command: "Command", access: Access) -> Answer:
        """Raises a Refusal only before it has changed anything, since the other commands go on."""


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    body: type[Body]
    # Given all of the transaction's commands for this engine, so that it can read their rows together.
    engine: Callable[[UnitOfWork, Sequence["Command"]], Engine]
    # The field that, in a batch, stands in for the id in the URL.
    target_field: str | None = None


class Command(NamedTuple):
    operation: Operation
    body: Any
    target: str | None = None


batch_operations: dict[str, Operation] = {}


def in_batches(operation: Operation) -> Operation:
    batch_operations[operation.name] = operation
    return operation


# Ids are no secret, and asking the system for each would let other threads in while the lock is held.
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


def new_id() -> str:
    """Begins with the time, so that new rows land together at the end of an index."""
    return f"{time.time_ns() // 1_000_000:012x}{_random.getrandbits(64):016x}"


def require_same(what: str, given_id: str, **fields: tuple[Any, Any]) -> None:
    """An id may come again only with the same content. Each field is (as stored, as sent now)."""
    for name, (stored, sent) in fields.items():
        if stored != sent:
            raise Conflict(f"{what} {given_id!r} already exists with a different `{name}`.", attr="id")


def same_json(stored: str | bytes | None, sent: bytes | None) -> bool:
    """Whether two documents differ in nothing but spacing and the order of keys."""
    stored = stored.encode() if isinstance(stored, str) else stored
    if stored is None or sent is None or stored == sent:
        return stored == sent
    try:
        first, second = (msgspec.json.encode(msgspec.json.decode(t), order="sorted") for t in (stored, sent))
    except msgspec.DecodeError:  # a number beyond a float's range
        return False
    return first == second
