"""One attempt at one LLM call, from its reservation to its report. An SDK's retry is another attempt."""

import json
import logging
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, closing, suppress
from typing import TYPE_CHECKING, Any

from runcap_metering import formats, streams
from runcap_metering.fields import BadUsage
from runcap_metering.requests import UNSEEN_TOKENS_A_SECOND, Request, edited, models_most_output, output_within_quota
from runcap_metering.responses import Response
from runcap_metering.usage import MOST_TOKENS, Terms, Usage

from runcap_client.answers import Json
from runcap_client.calls import Call
from runcap_client.errors import RuncapError
from runcap_client.metering import http
from runcap_client.metering.settings import KnownModel, background
from runcap_client.steps import Steps, blocking
from runcap_client.threads import in_thread

if TYPE_CHECKING:
    from runcap_client.runs import Run

logger = logging.getLogger(__package__)

_MOST_IN_BACKGROUND = 1000
_SECONDS_BETWEEN_FETCHES = 2


class Exchange:
    def __init__(self, run: "Run", call: Call, request: Request, known: KnownModel, provider: http.Provider) -> None:
        self._run, self._call, self._request, self._known, self._provider = run, call, request, known, provider
        self._response = Response(request.choices)
        self._began = self._fetched_at = time.monotonic()
        self._is_reported = False
        self._hides_usage = False
        call.best_guess = self._best_guess

    def carry_out(self) -> Steps[Any]:
        """Returns the provider's response. A stream is reported as the SDK reads it."""
        try:
            response = yield from self._send()
            yield from self.take(response, self._provider)
        except BaseException as error:
            self._call.give_up()
            if http.was_never_sent(error):
                yield blocking(self._release)
            raise
        return response

    def _send(self) -> Steps[Any]:
        request, call = self._request, self._call
        for_usage = request.asking_for_usage()
        self._hides_usage = bool(for_usage)
        output = call.output_tokens
        if not call.is_capped or output is None or request.stays_within(output, self._known.most_output):
            return (yield from self._send_with(for_usage))
        response = yield from self._send_with(for_usage | request.held_to(output))
        if request.sets_no_limit and response.is_client_error:  # the limit that was added may be what it refuses
            yield http.read(response)
            if most := models_most_output(response.status_code, response.text):
                self._known.most_output = most
                return (yield from self._send_with(for_usage))
            if lower := output_within_quota(response.status_code, response.text, output):
                self._known.output_within_quota = lower
                return (yield from self._send_with(for_usage | request.held_to(lower)))
        return response

    def _send_with(self, changes: Json) -> Steps[Any]:
        provider = self._provider
        return provider.send(edited(provider.request.read(), self._request.body, changes) if changes else None)

    def take(self, response: Any, provider: http.Provider) -> Steps[None]:
        is_stream = http.is_stream(response, was_asked_for=bool(self._request.body.get("stream")))
        if is_stream and provider.is_streaming:
            self._follow(response)
        elif response.is_success:
            yield http.read(response)
            if is_stream:  # which the SDK has read whole
                reader = streams.reader_for(response.headers.get("content-type", ""), self._response)
                reader.feed(response.content)
                reader.rest()
            else:
                with suppress(ValueError, TypeError):
                    self._response.read(dict(json.loads(response.content)))
            yield blocking(self._report)
        elif self._response.is_pending:
            pass  # it could not be fetched, and goes on all the same
        elif http.is_refusal(response.status_code):
            yield blocking(self._release)
        else:
            self._call.give_up()

    def is_waited_for_by(self, run: "Run", provider: http.Provider) -> bool:
        is_due = time.monotonic() > self._fetched_at + _SECONDS_BETWEEN_FETCHES
        return is_due and run is self._run and provider.shares_client_with(self._provider)

    def fetch(self) -> Steps[None]:
        """Asks how a background response stands."""
        self._fetched_at = time.monotonic()
        _, answer = yield from self._provider.fetch(f"{self._provider.request.url.path}/{self._response.id}")
        if answer:
            self._response.read(answer)
            yield blocking(self._report)

    def _follow(self, response: Any) -> None:
        """Every way of reading an httpx response goes through `iter_bytes`, which has undone any compression."""
        content_type = response.headers.get("content-type", "")
        reader = streams.reader_for(content_type, self._response, hide_usage=self._hides_usage)
        read, close, aread, aclose = response.iter_bytes, response.close, response.aiter_bytes, response.aclose

        def iter_bytes(chunk_size: int | None = None) -> Iterator[bytes]:
            try:
                with closing(read(chunk_size)) as chunks:
                    for chunk in chunks:
                        events = reader.feed(chunk)
                        if self._response.ended:
                            self._report_stream()
                        yield events
                events = reader.rest()
                self._report_stream()
            finally:
                self._give_up()
            yield events

        async def aiter_bytes(chunk_size: int | None = None) -> AsyncIterator[bytes]:
            try:
                async with aclosing(aread(chunk_size)) as chunks:
                    async for chunk in chunks:
                        events = reader.feed(chunk)
                        if self._response.ended and not self._is_reported:
                            await in_thread(self._report_stream)
                        yield events
                events = reader.rest()
                if not self._is_reported:
                    await in_thread(self._report_stream)
            finally:
                self._give_up()
            yield events

        def give_up_if_unfinished() -> None:
            if not self._response.is_whole:  # or httpx is closing at the end, and the report is about to be made
                self._give_up()

        def give_up_and_close() -> None:
            give_up_if_unfinished()
            close()

        async def give_up_and_aclose() -> None:
            give_up_if_unfinished()
            await aclose()

        response.iter_bytes, response.close = iter_bytes, give_up_and_close
        response.aiter_bytes, response.aclose = aiter_bytes, give_up_and_aclose

    def _goes_on_in_background(self) -> bool:
        response = self._response
        if not (self._request.body.get("background") and response.is_pending and response.id):
            return False
        background[response.id] = self
        if len(background) > _MOST_IN_BACKGROUND:  # the oldest stays counted at its estimate
            background.pop(next(iter(background)), None)
        return True

    def _give_up(self) -> None:
        if not self._goes_on_in_background():
            self._call.give_up()

    def _release(self) -> None:
        with suppress(RuncapError):  # the provider's error is the one to raise
            self._call.release()

    def _report_stream(self) -> None:
        if self._response.is_whole:
            self._report()

    def _report(self) -> None:
        """Never raises: the answer has been paid for, and the caller should have it."""
        if self._is_reported or self._goes_on_in_background():
            return
        self._is_reported = True
        background.pop(self._response.id or "", None)
        try:
            if usage := self._read_usage():
                cut_short = {"cut_short": True} if self._response.reached_output_limit else {}
                self._call.settle(self._response.report() | self._naming() | cut_short)
                self._learn_from(usage)
        except (RuncapError, BadUsage) as error:
            logger.warning("Runcap did not take a call's usage, so it is counted at its estimate: %s", error)
        self._call.give_up()  # of no effect once it is reported

    def _read_usage(self) -> Usage | None:
        """None if the response gave no figures, or only zeros, as some compatible servers do."""
        usage = self._response.usage
        if not (format := formats.format_of(usage)):
            return None
        read = formats.read(format, usage, self._response.model or "")
        return read if any(part.tokens.tokens or part.details for part in read.parts) else None

    def _naming(self) -> Json:
        """Bedrock prices a model by the id that it was called under, which its answer leaves out."""
        request = self._request
        return {"model": request.model if request.is_priced_by_its_id else self._response.model or self._call.model}

    def _learn_from(self, usage: Usage) -> None:
        request, known = self._request, self._known
        name = self._naming()["model"]
        known.reported_name = name if request.is_answered_by(name) else None
        if not (request.terms.service_tier or request.terms.inference_geo):
            known.terms = Terms(service_tier=usage.terms.service_tier, inference_geo=usage.terms.inference_geo)
        if request.shows_its_size:
            self._run.history.remember(request.model, request.prompt, self._response, usage.total)

    def _best_guess(self) -> Json:
        """The input, and the most that can have been written by the time that the caller left."""
        call, response = self._call, self._response
        usage = None
        with suppress(BadUsage):
            usage = self._read_usage()
        seen = usage.total if usage else None
        seconds = (call.given_up_at or time.monotonic()) - self._began
        output = max(response.text_bytes, (seen.output_tokens or 0) if seen else 0)
        output += math.ceil(seconds * UNSEEN_TOKENS_A_SECOND)
        if self._request.body.get("background") and not self._is_reported:  # it goes on whoever is listening
            output = MOST_TOKENS
        if seen and seen.input_tokens:
            room = (
                max((call.estimate or 0) - seen.input_tokens, 0) if call.output_tokens is None else call.output_tokens
            )
            return response.report_with_output(min(output, room)) | self._naming()
        if call.output_tokens is None:  # the caller's own estimate, which has no parts
            return {"tokens": call.estimate}
        usage_at_most = self._request.unfinished_usage(call.input_tokens or 0, min(output, call.output_tokens))
        return {"format": "openai", "usage": usage_at_most, **self._naming()}
