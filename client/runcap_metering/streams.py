"""Reads a streamed response on its way to the caller, however its bytes are split."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress

from runcap_metering.responses import Response

_END_OF_EVENT = re.compile(rb"\r\n\r\n|\n\n|\r\r")
# An AWS event begins with its length, its headers' length and a checksum, and ends with another checksum.
_AWS_PRELUDE = struct.Struct(">II4x")
_AWS_CHECKSUM_BYTES = 4


class StreamReader:
    """For server-sent events."""

    def __init__(self, response: Response, *, hide_usage: bool = False) -> None:
        self.response = response
        self._hide_usage = hide_usage
        self._partial = bytearray()
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """Returns the events to pass on.

        Callers often stop reading at the end of the answer, which comes just before the usage. So that
        event is held back until the usage has been seen.
        """
        known = len(self._partial)
        self._partial += chunk
        start = 0
        for end in list(self._ends(known)):
            self._read_event(bytes(self._partial[start:end]))
            start = end
        del self._partial[:start]
        return b"" if self.response.is_whole and not self.response.ended else self._release()

    def rest(self) -> bytes:
        self._read_event(bytes(self._partial))
        self._partial.clear()
        return self._release()

    def _ends(self, known: int) -> Iterator[int]:
        """Where the whole events end. The first `known` bytes have been searched before."""
        return (match.end() for match in _END_OF_EVENT.finditer(self._partial, max(known - 3, 0)))

    def _data(self, event: bytes) -> bytes:
        if event.startswith(b"{"):  # some servers answer whole when they are asked for a stream
            return event
        return b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))

    def _release(self) -> bytes:
        events = bytes(self._held)
        self._held.clear()
        return events

    def _read_event(self, event: bytes) -> None:
        # Whoever asked for the stream says what is wrong with an event.
        with suppress(ValueError, TypeError, RecursionError, struct.error):
            if (data := self._data(event)) == b"[DONE]":
                self.response.ended = True
            elif data and isinstance(document := json.loads(data), dict):
                self.response.read(document)
                # Code that did not ask for the usage chunk does not expect one without choices.
                if self._hide_usage and document.get("usage") and not document.get("choices"):
                    return
        self._held += event


class AwsStreamReader(StreamReader):
    """For Bedrock, which frames its events in binary."""

    def _ends(self, known: int) -> Iterator[int]:
        end = 0
        while end + _AWS_PRELUDE.size <= len(self._partial):
            end += max(_AWS_PRELUDE.unpack_from(self._partial, end)[0], _AWS_PRELUDE.size)
            if end <= len(self._partial):
                yield end

    def _data(self, event: bytes) -> bytes:
        _, headers = _AWS_PRELUDE.unpack_from(event)
        payload = event[_AWS_PRELUDE.size + headers : -_AWS_CHECKSUM_BYTES]
        document = json.loads(payload)
        return base64.b64decode(document["bytes"]) if "bytes" in document else payload


def reader_for(content_type: str, response: Response, *, hide_usage: bool = False) -> StreamReader:
    kind = AwsStreamReader if "vnd.amazon.eventstream" in content_type else StreamReader
    return kind(response, hide_usage=hide_usage)
