"""Puts single requests into the commands of POST /batch."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from runcap_client.ids import unquote_id
from runcap_client.states import Json

# Small enough for a proxy's usual limit of a megabyte, and to leave the workspace's lock to others soon.
_MOST_COMMANDS = 200
_MOST_BYTES = 500_000
_OPERATIONS = {
    "calls": "call",
    "usage": "usage",
    "heartbeat": "heartbeat",
    "finish": "finish",
    "outcome": "outcome",
}

T = TypeVar("T")


class Post(NamedTuple):
    path: str
    body: Json

    @property
    def subject(self) -> tuple[str, str]:
        """The run or decision that it is about, as ("runs", its id)."""
        _, collection, *rest = self.path.split("/")
        return collection, unquote_id(rest[0]) if rest else self.body["id"]

    @property
    def operation(self) -> str | None:
        """None for a request that no batch takes."""
        return "start" if self.path == "/runs" else _OPERATIONS.get(self.path.rpartition("/")[2])

    def as_command(self) -> Json:
        collection, id = self.subject
        target = {} if self.operation == "start" else {collection.removesuffix("s"): id}
        return {"op": self.operation, **target, **self.body}


def in_batches(posts: Iterable[tuple[T, Post]]) -> Iterator[list[tuple[T, Post]]]:
    """In order, each with its label. A request that no batch takes comes by itself."""
    batch: list[tuple[T, Post]] = []
    size = 0
    for label, post in posts:
        its_size = len(json.dumps(post)) if post.operation else _MOST_BYTES
        if batch and (len(batch) == _MOST_COMMANDS or size + its_size > _MOST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append((label, post))
        size += its_size
    if batch:
        yield batch
