"""Turns saved responses and streams, one after another, into a usage report for each."""

import hashlib
import json
from collections.abc import Iterator

from runcap_metering.fields import items_in, objects_in, text_in
from runcap_metering.formats import format_of
from runcap_metering.responses import Response, id_of, is_stream_event, response_in

from runcap_client.states import Json

# Providers' own ids are long and random. Those of some compatible servers are short, and come again.
SHORTEST_UNIQUE_ID = 24
_FIRST_EVENTS = ("message_start", "response.created", "interaction.start", "interaction.created")


class ResponseReader:
    def __init__(self) -> None:
        self._begin()

    def _begin(self) -> None:
        self._response = Response()
        self._is_stream = False
        self._created: object = None
        self._choices: set[str] = set()

    def read(self, document: Json) -> Iterator[Json]:
        for bare in (document, *objects_in(document, "attributes")):
            if format_of(bare) and not objects_in(document, "usage"):
                yield from self.finish()
                model = text_in(bare, "gen_ai.response.model", "gen_ai.request.model", "model")
                self._response.read({"usage": bare, "id": text_in(bare, "gen_ai.response.id")})
                self._response.model = model
                yield from self.finish()
                return
        is_event = is_stream_event(document) or _is_of_gemini(document) or self._is_trailing_usage(document)
        if not is_event or self._begins_another(document):
            yield from self.finish()
        self._choices.update(str(choice.get("index")) for choice in items_in(document, "choices"))
        self._response.choices = max(len(self._choices), 1)
        self._response.read(document)
        self._is_stream = is_event
        self._created = self._created or response_in(document).get("created")
        if not is_event or self._response.ended or (_is_of_gemini(document) and self._response.is_whole):
            yield from self.finish()

    def _is_trailing_usage(self, document: Json) -> bool:
        return self._is_stream and (document.get("choices") == [] or bool(objects_in(document, "metadata")))

    def _begins_another(self, event: Json) -> bool:
        if text_in(event, "type", "event_type") in _FIRST_EVENTS or "messageStart" in event:
            return True
        # Whatever its id says, a stream that goes on with an answer after its end is another stream.
        deltas = [delta for choice in items_in(event, "choices") for delta in objects_in(choice, "delta")]
        if self._response.is_whole:
            return any(delta.get("content") or delta.get("tool_calls") for delta in deltas)
        # Some servers give each chunk an id of its own, so a new id shows only that a stream with usage broke off.
        return bool(self._response.usage) and id_of(event) not in (None, self._response.id)

    def finish(self) -> Iterator[Json]:
        response, is_broken, created = self._response, self._is_stream and not self._response.is_whole, self._created
        self._begin()
        if response.usage and not response.is_pending:
            report = response.report()
            if is_broken or response.is_undercounted:  # how much more was written is not known
                report = response.report_with_output(response.text_bytes) | {"estimated": True, "incomplete": True}
            yield report | {"id": _report_id(response, created)}
        elif response.text_bytes and response.model and not response.usage:  # it was written, and so paid for
            yield response.report()


def _is_of_gemini(document: Json) -> bool:
    """Its chunks look like whole responses, of which only the last has a reason for its end."""
    return bool(items_in(document, "candidates"))


def _report_id(response: Response, created: object) -> str | None:
    """The same however often the response is read, so that it counts once."""
    if not response.id:
        return None
    identity: list[object] = [response.id]
    if len(response.id) < SHORTEST_UNIQUE_ID:
        identity += [created, response.model, response.usage, sorted(each.hex() for each in response.text_digests)]
    return "response." + hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]
