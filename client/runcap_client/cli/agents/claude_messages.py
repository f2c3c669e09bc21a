"""One of Claude Code's calls, reported on its own so that it pays its own rates."""

import json
from collections.abc import Iterator

from runcap_metering import formats
from runcap_metering.fields import BadUsage, Fields, items_in, object_in, text_in
from runcap_metering.formats.anthropic import top_level
from runcap_metering.responses import Response
from runcap_metering.sums import disjoint_figures
from runcap_metering.usage import Json, Usage

from runcap_client.cli.agents.common import NO_TOKENS

# A guess that can stop a run should be low. Text and code have fewer bytes to a token than this.
_BYTES_PER_TOKEN = 5
_TOKENS_PER_ESTIMATE = 1000


def input_of(usage: Json) -> tuple[int, int, int] | None:
    """A message's fresh, cache-read and cache-write tokens, which tell one call of a conversation from the next."""
    try:
        fresh, _, read, written = disjoint_figures(top_level(Fields(usage, "usage")))
    except BadUsage:
        return None
    return fresh, read, written


class Message:
    """Until its output is known, estimates count for it: one under its id, and one more whenever it has grown."""

    def __init__(self, report_id: str, model: str | None, *, is_streamed: bool = False) -> None:
        self.response = Response()
        self.is_streamed = is_streamed
        self.is_open = True  # more of it may come
        self._id, self._model = report_id, model
        self._tool_input_bytes = 0
        self._estimates = 0
        self._counted_output = 0

    @property
    def model(self) -> str | None:
        return self.response.model or self._model

    @property
    def counted(self) -> Usage:
        """What its reports add up to. Nothing, if the server refuses them."""
        try:
            return formats.read("anthropic", self._usage(self._counted_output))
        except BadUsage:
            return Usage([])

    def read_event(self, event: Json) -> Iterator[Json]:
        self.response.read(event)
        if text_in(object_in(event, "delta"), "stop_reason"):
            yield from self.complete()
        elif self.response.ended:  # Claude Code ends an interrupted stream itself
            yield from self.interrupt()
        else:
            yield from self._estimate_if_grown()

    def read_line(self, message: Json, *, is_last: bool = False) -> Iterator[Json]:
        """A line has one block of the message, and usually the figures from before any output was written."""
        self.response.read(message)
        for block in items_in(message, "content"):
            self._tool_input_bytes += len(json.dumps(object_in(block, "input"), ensure_ascii=False))
        if is_last or (text_in(message, "stop_reason") and self._stated_output > 1):
            yield from self.complete()
        elif not self._estimates or self._stated_output > self._counted_output:
            yield self._estimate(self._guessed_output)
        else:
            yield from self._estimate_if_grown()

    def interrupt(self) -> Iterator[Json]:
        """As for any broken stream, each byte that arrived counts as a token."""
        self.is_open = False
        output = max(self._stated_output, self.response.text_bytes, self._guessed_output)
        if not self._estimates or output > self._counted_output:
            yield self._estimate(output)

    def complete(self, *, incomplete: bool = False) -> Iterator[Json]:
        """Replaces the estimates."""
        self.is_open = False
        for number in range(1, self._estimates):
            yield self._report(number, NO_TOKENS)
        self._counted_output = self._stated_output
        yield self._report(0, self.response.usage) | {"incomplete": incomplete}

    def forget_guess(self) -> None:
        self._counted_output = self._stated_output

    def add_output(self, tokens: int) -> None:
        self.response.read({"usage": {"output_tokens": self._stated_output + tokens}})

    @property
    def _stated_output(self) -> int:
        stated = self.response.usage.get("output_tokens")
        return int(stated) if isinstance(stated, int | float) and 0 <= stated < float("inf") else 0

    @property
    def _guessed_output(self) -> int:
        return max(self._stated_output, (self.response.text_bytes + self._tool_input_bytes) // _BYTES_PER_TOKEN)

    def _estimate_if_grown(self) -> Iterator[Json]:
        if self._guessed_output >= self._counted_output + _TOKENS_PER_ESTIMATE:
            yield self._estimate(self._guessed_output)

    def _estimate(self, output: int) -> Json:
        usage = self._usage(output)
        if self._estimates:
            terms = {name: usage.get(name) for name in ("speed", "service_tier", "inference_geo")}
            usage = terms | NO_TOKENS | {"output_tokens": output - self._counted_output}
        report = self._report(self._estimates, usage) | {"estimated": True, "incomplete": True}
        self._estimates, self._counted_output = self._estimates + 1, output
        return report

    def _usage(self, output: int) -> Json:
        """A figure that is wrong is passed on, so that the server's error names it."""
        return self.response.usage | ({"output_tokens": output} if output > self._stated_output else {})

    def _report(self, number: int, usage: Json) -> Json:
        report_id = f"{self._id}.{number}" if number else self._id
        return {"format": "anthropic", "usage": dict(usage), "model": self.model, "id": report_id}
