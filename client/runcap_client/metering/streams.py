"""Reads a stream of server-sent events on its way to the SDK."""

import json
import re
from contextlib import suppress

from runcap_client.answers import Json
from runcap_client.responses import Figures

_END_OF_EVENT = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_WORTH_PARSING = re.compile(rb'"usage"\s*:\s*\{|"finish_reason"\s*:\s*"|"message_stop"')
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed")


class Tap:
    def __init__(self, *, choices: int, hide_usage: bool) -> None:
        self.figures = Figures()
        self.ended = False
        self._unfinished_choices = choices
        self._hide_usage = hide_usage
        self._partial = bytearray()
        self._held = bytearray()

    @property
    def answer_is_whole(self) -> bool:
        return self.ended or self._unfinished_choices <= 0

    def feed(self, chunk: bytes) -> bytes:
        """Returns the events to pass on.

        Callers often stop reading at the end of the answer, which comes just before the usage. So that
        event is held back until the usage has been seen.
        """
        searched = max(len(self._partial) - 3, 0)
        self._partial += chunk
        start = 0
        for end in [match.end() for match in _END_OF_EVENT.finditer(self._partial, searched)]:
            event = bytes(self._partial[start:end])
            if self._read(event):
                self._held += event
            start = end
        del self._partial[:start]
        return b"" if self.answer_is_whole and not self.ended else self._release()

    def rest(self) -> bytes:
        if self._read(bytes(self._partial)):
            self._held += self._partial
        return self._release()

    def _release(self) -> bytes:
        events = bytes(self._held)
        self._held.clear()
        return events

    def _read(self, event: bytes) -> bool:
        """Returns whether the caller is to see it."""
        data = b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
        if data == b"[DONE]":
            self.ended = True
        elif _WORTH_PARSING.search(data):
            with suppress(ValueError, TypeError, AttributeError):  # the SDK says what is wrong with it
                return self._note(json.loads(data))
        return True

    def _note(self, event: Json) -> bool:
        self.figures.read(event)
        self.ended |= event.get("type") in _LAST_EVENTS
        self._unfinished_choices -= sum(1 for choice in event.get("choices") or () if choice.get("finish_reason"))
        if event.get("type") == "message_delta" and event.get("delta", {}).get("stop_reason"):
            self._unfinished_choices = 0
        # Code that did not ask for the usage chunk does not expect one without choices.
        return not (self._hide_usage and event.get("usage") and not event.get("choices"))
