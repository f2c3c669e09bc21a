"""Finds the usage in a provider's response, or in the events of its stream. The server does the counting."""

from typing import Any

from runcap_client.answers import Json


def objects_in(document: Json, *names: str) -> list[Json]:
    return [value for name in names if isinstance(value := document.get(name), dict)]


def text_in(document: Json, *names: str) -> str | None:
    return next((value for name in names if isinstance(value := document.get(name), str) and value), None)


def response_in(event: Json) -> Json:
    """Some events wrap the response."""
    return next(iter(objects_in(event, "response", "message", "metadata") if "usage" not in event else ()), event)


class Figures:
    """A stream repeats growing figures, and may leave out those that have not changed. The last of each holds."""

    def __init__(self) -> None:
        self.model: str | None = None
        self.usage: dict[str, Any] = {}

    def read(self, event: Json) -> None:
        for holder in (event, response_in(event)):
            self.model = text_in(holder, "model", "modelVersion", "model_version") or self.model
            for usage in objects_in(holder, "usage", "usageMetadata", "usage_metadata"):
                self.usage |= {name: value for name, value in usage.items() if value is not None}
