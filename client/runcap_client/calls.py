"""One LLM call of a run, from its reservation to its report."""

import atexit
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, Self, TypedDict, Unpack

from runcap_client.errors import ApiError, RuncapError
from runcap_client.forks import in_forked_child
from runcap_client.states import Json

if TYPE_CHECKING:
    from runcap_metering.formats import Format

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


class _Run(Protocol):
    open_calls: "dict[str, Call]"

    def send_usage(self, body: Json) -> None: ...

    def close_call(self, id: str) -> None: ...


class Call:
    """Left without a report or a release, it is counted at its estimate, or marked as short if it has none."""

    def __init__(self, run: _Run, id: str, model: str, reservation: Json, step: str | None) -> None:
        self.id, self.model = id, model
        self.estimate: int | None = reservation.get("estimated_tokens")
        self.input_tokens: int | None = reservation.get("input_tokens")
        # Once reserved, the most that the call may write, which can be less than was asked for.
        self.output_tokens: int | None = reservation.get("output_tokens")
        self.terms = {name: reservation[name] for name in Terms.__annotations__ if name in reservation}
        self.is_reserved = self.is_capped = False
        self.abandoned_at: float | None = None
        # What to count if the true figure never comes.
        self.fallback_report: Callable[[], Json] = self._as_reserved
        # Called at each heartbeat and reservation of the run, to finish a stream that its caller has stopped reading.
        self.poll: Callable[[], None] = lambda: None
        self._run = run
        self._step = step

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.abandon()

    def open(self) -> None:
        self.is_reserved = True
        self._run.open_calls[self.id] = self
        _open_calls.add(self)

    def _close(self) -> None:
        self._run.close_call(self.id)
        _open_calls.discard(self)

    def report(self, model: str | None = None, **amounts: Unpack[Amounts]) -> None:
        self.send_report({**as_json(amounts), "model": model or self.model})

    def release(self) -> None:
        """Only for a call that certainly used nothing. After a timeout the provider may well have charged."""
        self.send_report({"tokens": 0})

    def abandon(self) -> None:
        """The next heartbeat or call reports the estimate. It does no I/O, as the garbage collector may call it."""
        self.abandoned_at = self.abandoned_at or time.monotonic()

    def report_estimate(self) -> None:
        """A refusal must not hold up the run's heartbeats or its finish. The server counts what stays reserved."""
        try:
            self.send_report(self.fallback_report() | {"estimated": True})
        except ApiError as error:
            logger.warning("Runcap did not take the estimate of call %s: %s", self.id, error)
        self._close()

    def send_report(self, report: Json) -> None:
        self._run.send_usage({"id": self.id, "step": self._step, "model": self.model, **self.terms, **report})
        self._close()

    def _as_reserved(self) -> Json:
        if self.input_tokens is not None:
            return {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        return {"tokens": self.estimate} if self.estimate else {"tokens": 0, "incomplete": True}


_open_calls: set[Call] = set()
in_forked_child(_open_calls.clear)


@atexit.register
def _count_calls_left_open() -> None:
    """In a run that something else finishes, they would count as all that was reserved for them."""
    for call in list(_open_calls):
        with suppress(RuncapError):
            call.report_estimate()
