"""One LLM call of a run, from its reservation to its report."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

from runcap_client.answers import Json
from runcap_client.errors import ApiError

if TYPE_CHECKING:
    from runcap_client.runs import Run

logger = logging.getLogger(__package__)

Format = Literal["openai", "anthropic", "bedrock", "gemini", "claude-agent-sdk", "otel"]


class Amounts(TypedDict, total=False):
    """`tokens`; or `input_tokens` and `output_tokens`; or `format` and the provider's own `usage`."""

    tokens: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    format: Format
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

    def __init__(self, run: "Run", id: str, model: str, estimate: int | None, step: str | None) -> None:
        self.id, self.model = id, model
        self._run = run
        self._step = step
        # What to count if the true figure never comes.
        self.best_guess: Json = {"tokens": estimate} if estimate else {}
        self.given_up = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.give_up()

    def report(self, model: str | None = None, **amounts: Unpack[Amounts]) -> None:
        self._settle({**as_json(amounts), "model": model or self.model})

    def release(self) -> None:
        """Only for a call that certainly used nothing. After a timeout the provider may well have charged."""
        self.report(tokens=0)

    def give_up(self) -> None:
        """The run counts it shortly. This does no I/O, since the garbage collector may be the caller."""
        self.given_up = True

    def count_at_estimate(self) -> None:
        """A refusal must not hold up the run's heartbeats or its finish. The server counts what stays reserved."""
        try:
            if self.best_guess:
                self._settle({**self.best_guess, "model": self.model, "estimated": True})
        except ApiError as error:
            logger.warning("Runcap did not take the estimate of call %s: %s", self.id, error)
        self._run.open_calls.pop(self.id, None)

    def _settle(self, body: Json) -> None:
        self._run.send_usage({"id": self.id, "step": self._step, **body})
        self._run.open_calls.pop(self.id, None)
