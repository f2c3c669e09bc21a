"""One attempt at one LLM call, from its reservation to its report. An SDK's retry is another attempt."""

import json
import logging
import math
import time
from contextlib import suppress
from typing import Any

from runcap_metering import formats, streams
from runcap_metering.fields import BadUsage
from runcap_metering.requests import UNSEEN_TOKENS_A_SECOND, Request
from runcap_metering.responses import Response
from runcap_metering.usage import MOST_TOKENS, Terms, Usage

from runcap_client.calls import Call
from runcap_client.current import MeteredRun
from runcap_client.errors import RuncapError
from runcap_client.forks import in_forked_child
from runcap_client.metering import http, sending
from runcap_client.metering.settings import KnownModel
from runcap_client.metering.streams import AsyncStream, BlockingStream
from runcap_client.states import Json
from runcap_client.steps import Steps, blocking

logger = logging.getLogger(__package__)

_MOST_IN_BACKGROUND = 1000
_SECONDS_BETWEEN_FETCHES = 2

# Responses that the provider is still producing in the background, by their id. Any client may fetch them.
background: "dict[str, Attempt]" = {}
in_forked_child(background.clear)


class Attempt:
    def __init__(
        self, run: MeteredRun, call: Call, request: Request, known: KnownModel, provider: http.Provider
    ) -> None:
        self._run, self._call, self._request, self._known, self._provider = run, call, request, known, provider
        self._response = Response(request.choices)
        self._began = self._fetched_at = time.monotonic()
        self._is_reported = False
        call.fallback_report = self._fallback_report

    def send(self) -> Steps[Any]:
        """Returns the provider's response. A stream is reported as the SDK reads it."""
        was_closed = self._provider.is_closed  # httpx then refuses to send
        try:
            output = self._call.output_tokens if self._call.is_capped else None
            response = yield from sending.send(self._request, output, self._known, self._provider)
            yield from self.read_response(response, self._provider)
        except BaseException as error:
            self._call.abandon()
            if was_closed or http.was_never_sent(error):
                yield blocking(self._release)
            raise
        return response

    def read_response(self, response: Any, provider: http.Provider) -> Steps[None]:
        is_stream = http.is_stream(response, was_asked_for=bool(self._request.body.get("stream")))
        if is_stream and provider.is_streaming:
            self._wrap_stream(response, provider)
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
            pass  # polling a background response failed, which does not stop it
        elif http.is_refusal(response.status_code):
            yield blocking(self._release)
        else:
            self._call.abandon()

    def is_due_for_polling(self, run: MeteredRun, provider: http.Provider) -> bool:
        is_due = time.monotonic() > self._fetched_at + _SECONDS_BETWEEN_FETCHES
        return is_due and run is self._run and provider.shares_client_with(self._provider)

    def fetch(self) -> Steps[None]:
        """Polls a background response, and reports it if it has finished."""
        self._fetched_at = time.monotonic()
        _, answer = yield from self._provider.fetch(f"{self._provider.request.url.path}/{self._response.id}")
        if answer:
            self._response.read(answer)
            yield blocking(self._report)

    def _wrap_stream(self, response: Any, provider: http.Provider) -> None:
        hides_usage = bool(self._request.asking_for_usage())
        reader = streams.reader_for(response.headers.get("content-type", ""), self._response, hide_usage=hides_usage)
        stream = (AsyncStream if provider.is_async else BlockingStream)(reader, self._report, self._abandon)
        stream.wrap(response)
        self._call.poll = stream.drain_if_idle

    def _register_if_in_background(self) -> bool:
        response = self._response
        if not (self._request.body.get("background") and response.is_pending and response.id):
            return False
        background[response.id] = self
        if len(background) > _MOST_IN_BACKGROUND:  # the oldest stays counted at its estimate
            background.pop(next(iter(background)), None)
        return True

    def _abandon(self) -> None:
        if not self._register_if_in_background():
            self._call.abandon()

    def _release(self) -> None:
        with suppress(RuncapError):  # the provider's error is the one to raise
            self._call.release()

    def _report(self) -> None:
        """Never raises: the answer has been paid for, and the caller should have it."""
        if self._is_reported or self._register_if_in_background():
            return
        self._is_reported = True
        background.pop(self._response.id or "", None)
        try:
            if (usage := self._read_usage()) and not self._response.is_undercounted:
                cut_short = {"cut_short": True} if self._response.reached_output_limit else {}
                self._call.send_report(self._response.report() | self._model_field() | cut_short)
                self._remember(usage)
        except (RuncapError, BadUsage) as error:
            logger.warning("Runcap did not take a call's usage, so it is counted at its estimate: %s", error)
        self._call.abandon()  # of no effect once it is reported

    def _read_usage(self) -> Usage | None:
        """None if the response gave no figures, or only zeros, as some compatible servers do."""
        usage = self._response.usage
        if not (format := formats.format_of(usage)):
            return None
        read = formats.read(format, usage, self._response.model or "")
        return read if any(part.tokens.tokens or part.details for part in read.parts) else None

    def _model_field(self) -> Json:
        """Bedrock prices a model by the id that it was called under, which its answer leaves out."""
        request = self._request
        return {"model": request.model if request.is_priced_by_its_id else self._response.model or self._call.model}

    def _remember(self, usage: Usage) -> None:
        request, known = self._request, self._known
        name = self._model_field()["model"]
        known.reported_name = name if request.is_answered_by(name) else None
        if not (request.terms.service_tier or request.terms.inference_geo):
            known.terms = Terms(service_tier=usage.terms.service_tier, inference_geo=usage.terms.inference_geo)
        if not (request.runs_tools or request.prompt.has_media) and self._call.input_tokens:
            known.unseen_input += max((usage.total.input_tokens or 0) - self._call.input_tokens, 0)
        if request.shows_its_size:
            self._run.history.remember(request.model, request.prompt, self._response, usage.total)

    def _fallback_report(self) -> Json:
        """The input, and the most that can have been written by the time that the caller left."""
        call, response = self._call, self._response
        usage = None
        with suppress(BadUsage):
            usage = self._read_usage()
        seen = usage.total if usage else None
        seconds = (call.abandoned_at or time.monotonic()) - self._began
        output = max(response.text_bytes, (seen.output_tokens or 0) if seen else 0)
        output += math.ceil(seconds * UNSEEN_TOKENS_A_SECOND)
        if self._request.body.get("background") and not self._is_reported:
            output = MOST_TOKENS  # the provider continues after the caller has left
        if seen and seen.input_tokens:
            room = (
                max((call.estimate or 0) - seen.input_tokens, 0) if call.output_tokens is None else call.output_tokens
            )
            return response.report_with_output(min(output, room)) | self._model_field()
        if call.output_tokens is None:  # the caller's own estimate, which has no parts
            return {"tokens": call.estimate}
        usage_at_most = self._request.unfinished_usage(call.input_tokens or 0, min(output, call.output_tokens))
        return {"format": "openai", "usage": usage_at_most, **self._model_field()}
