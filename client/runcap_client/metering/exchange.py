"""One attempt at one LLM call. An SDK's retry is another attempt, with a reservation of its own."""

import json
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, suppress
from typing import Any

from runcap_client.calls import Call, Format
from runcap_client.errors import RuncapError
from runcap_client.metering.streams import Tap
from runcap_client.responses import Figures
from runcap_client.threads import in_thread

logger = logging.getLogger(__package__)


def is_refusal(status: int) -> bool:
    """After a timeout, a gateway's error or a crash, the model may have done the work."""
    return status in (503, 529) or (300 <= status < 500 and status not in (408, 499))


def was_never_sent(error: BaseException) -> bool:
    return type(error).__name__ == "ConnectError"  # httpx's or httpx2's


class Exchange:
    def __init__(self, call: Call, format: Format, most_output: int, tap: Tap) -> None:
        self.call = call
        self._format = format
        self._most_output = most_output
        self._tap = tap
        self._reported = False

    def release(self) -> None:
        with suppress(RuncapError):  # the provider's error is the one to raise
            self.call.release()

    def failed(self, error: BaseException) -> None:
        if was_never_sent(error):
            self.release()
        self.call.give_up()

    def answered(self, response: Any) -> None:
        """For any response but a stream. A successful one has been read."""
        figures = Figures()
        if response.is_success:
            with suppress(ValueError, AttributeError):
                figures.read(json.loads(response.content))
        elif is_refusal(response.status_code):
            self.release()
        self._report(figures)

    def follow(self, response: Any) -> None:
        """Every way of reading an httpx response goes through `iter_bytes`, which has undone any compression."""
        if self._passes_unread(response):
            return
        read, close = response.iter_bytes, response.close

        def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
            with self.call, closing(read(chunk_size)) as chunks:
                for chunk in chunks:
                    events = self._feed(chunk)
                    if self._tap.ended:
                        self._report_stream()
                    yield events
                events = self._tap.rest()
                self._report_stream()
            yield events

        def give_up_and_close() -> None:
            self._give_up()
            close()

        response.iter_bytes, response.close = iter_bytes, give_up_and_close

    def follow_async(self, response: Any) -> None:
        if self._passes_unread(response):
            return
        read, close = response.aiter_bytes, response.aclose

        async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
            with self.call:
                async with aclosing(read(chunk_size)) as chunks:
                    async for chunk in chunks:
                        events = self._feed(chunk)
                        if self._tap.ended and not self._reported:
                            await in_thread(self._report_stream)
                        yield events
                events = self._tap.rest()
                await in_thread(self._report_stream)
            yield events

        async def give_up_and_close() -> None:
            self._give_up()
            await close()

        response.aiter_bytes, response.aclose = aiter_bytes, give_up_and_close

    def _passes_unread(self, response: Any) -> bool:
        """Bedrock frames its events in binary. Waiting for the end of a text event would hold them all back."""
        if binary := "vnd.amazon.eventstream" in response.headers.get("content-type", ""):
            self.call.give_up()
        return binary

    def _feed(self, chunk: bytes) -> bytes:
        events = self._tap.feed(chunk)
        if self._format == "anthropic" and (usage := self._tap.figures.usage):
            # The input is known from the first event. How much was written, thinking included, is not.
            self.call.best_guess = {"format": self._format, "usage": usage | {"output_tokens": self._most_output}}
        return events

    def _give_up(self) -> None:
        if not self._tap.answer_is_whole:  # or httpx is closing at the end, and the report is about to be made
            self.call.give_up()

    def _report_stream(self) -> None:
        if self._tap.answer_is_whole and not self._reported:
            self._reported = True
            self._report(self._tap.figures)

    def _report(self, figures: Figures) -> None:
        """Never raises: the answer has been paid for, and the caller should have it."""
        try:
            if figures.usage:
                self.call.report(figures.model, format=self._format, usage=figures.usage)
        except RuncapError as error:
            logger.warning("Runcap did not take a call's usage, so it is counted at its estimate: %s", error)
        self.call.give_up()  # of no effect once it is reported or released
