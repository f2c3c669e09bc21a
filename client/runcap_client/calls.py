"""One LLM call of a run, from its reservation to its report."""

import atexit
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

from runcap_client.answers import Json
from runcap_client.errors import ApiError, RuncapError

if TYPE_CHECKING:
    from runcap_metering.formats import Format

    from runcap_client.runs import Run

logger = logging.getLogger(__package__)


class Terms(TypedDict, total=False):
    """What decides a call's rates besides its model, where its usage does not say."""

    provider: str
    service_tier: str
    batch: bool
    inference_geo: str


class Reservation(Terms, total=False):
    """In place of `estimated_tokens`: the most input, the most output wanted, and the least worth having."""

    input_tokens: int
    output_tokens: int
    min_output_tokens: int


class Amounts(Terms, total=False):
    """`tokens`; or `input_tokens` and `output_tokens`; or `format` and the provider's own `usage`."""

    tokens: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    format: "Format"
    usage: Any  # a mapping, or an SDK's Pydantic model
    session: str
    step: str


def as_json(amounts: Mapping[str, Any]) -> Json:
    usage = amounts.get("usage")
    if usage is not None and hasattr(usage, "model_dump"):
        return {**amounts, "usage": usage.model_dump(mode="json", exclude_none=True)}
    return dict(amounts)


class Call:
    """Left without a report or a release, it is counted at its estimate."""

    def __init__(self, run: "Run", id: str, model: str, ask: Json, step: str | None) -> None:
        self.id, self.model = id, model
        self.estimate: int | None = ask.get("estimated_tokens")
        self.input_tokens: int | None = ask.get("input_tokens")
        # Once reserved, the most that the call may write, which can be less than was asked for.
        self.output_tokens: int | None = ask.get("output_tokens")
        self.terms = {name: ask[name] for name in Terms.__annotations__ if name in ask}
        self.is_reserved = self.is_capped = False
        self.given_up_at: float | None = None
        # What to count if the true figure never comes.
        self.best_guess: Callable[[], Json] = self._as_reserved
        # Called now and then while it is open, to find out how it ended if its caller has stopped looking.
        self.catch_up: Callable[[], None] = lambda: None
        self._run = run
        self._step = step

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_up()

    def open(self) -> None:
        self.is_reserved = True
        self._run.open_calls[self.id] = self
        _open_calls[self] = os.getpid()

    def _close(self) -> None:
        self._run.open_calls.pop(self.id, None)
        _open_calls.pop(self, None)

    def report(self, model: str | None = None, **amounts: Unpack[Amounts]) -> None:
        self.settle({**as_json(amounts), "model": model or self.model})

    def release(self) -> None:
        """Only for a call that certainly used nothing. After a timeout the provider may well have charged."""
        self.settle({"tokens": 0})

    def give_up(self) -> None:
        """The run counts it shortly. This does no I/O, since the garbage collector may be the caller."""
        self.given_up_at = self.given_up_at or time.monotonic()

    def count_at_estimate(self) -> None:
        """A refusal must not hold up the run's heartbeats or its finish. The server counts what stays reserved."""
        try:
            if guess := self.best_guess():
                self.settle(guess | {"estimated": True})
        except ApiError as error:
            logger.warning("Runcap did not take the estimate of call %s: %s", self.id, error)
        self._close()

    def settle(self, report: Json) -> None:
        self._run.send_usage({"id": self.id, "step": self._step, "model": self.model, **self.terms, **report})
        self._close()

    def _as_reserved(self) -> Json:
        if self.input_tokens is not None:
            return {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        return {"tokens": self.estimate} if self.estimate else {}


# Of every run, each with the process that made it.
_open_calls: dict[Call, int] = {}


@atexit.register
def _count_calls_left_open() -> None:
    """In a run that something else finishes, they would count as all that was reserved for them."""
    for call, process in list(_open_calls.items()):
        if process == os.getpid():
            with suppress(RuncapError):
                call.count_at_estimate()
