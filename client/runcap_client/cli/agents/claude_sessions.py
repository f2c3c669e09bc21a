"""Finds what a session of Claude Code had used before an invocation, in the transcripts that it keeps.

Claude Code appends the session's totals to the transcript when it exits, and starts from them when the session is
resumed or forked. A fork's transcript copies its parent's messages, but not those totals.
"""

import glob
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from runcap_metering.agent_results import TOTALS
from runcap_metering.fields import object_in, text_in
from runcap_metering.usage import Json

from runcap_client.cli.agents.claude_messages import input_of

# Claude Code may print its result just before it writes the last messages.
_SECONDS_BEFORE_EACH_READ = (0, 0.1, 0.2, 0.7)


class _Message(NamedTuple):
    id: str
    input_tokens: int
    totals_before: Json | None  # the last that the transcript has above this message


def totals_before(session: str, input_tokens: int) -> Json | None:
    """In the shape of `modelUsage`, for the invocation whose main conversation had this much input.

    They are empty for a session's first invocation, and None if the transcripts on this machine do not show them.
    """
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))  # noqa: PTH111 - it never raises
    with suppress(OSError, ValueError):
        if not (input_tokens and (path := next(home.glob(f"projects/*/{glob.escape(session)}.jsonl"), None))):
            return None
        for seconds in _SECONDS_BEFORE_EACH_READ:
            time.sleep(seconds)
            messages = _messages(path)
            if (first := _first_of_invocation(messages, input_tokens)) is None:
                continue
            if (totals := messages[first].totals_before) is not None:
                return totals
            return _totals_of_parent(path, messages[first - 1].id) if first else {}
    return None


def _first_of_invocation(messages: list[_Message], input_tokens: int) -> int | None:
    """Where the latest series of messages begins whose input adds up to the invocation's."""
    inputs_from, total = {0}, 0  # the input from each message to the end
    for index, message in reversed(list(enumerate(messages))):
        total += message.input_tokens
        if message.input_tokens and total - input_tokens in inputs_from:
            return index
        inputs_from.add(total)
    return None


def _totals_of_parent(fork: Path, last_copied: str) -> Json | None:
    """The totals that follow that message in another transcript, before any other message does."""
    for path in sorted(fork.parent.glob("*.jsonl"), key=os.path.getmtime, reverse=True):
        totals, is_after = None, False
        for id, record in _records(path) if path != fork and last_copied.encode() in path.read_bytes() else ():
            if id and is_after and id != last_copied:
                break
            is_after |= id == last_copied
            if is_after and not id:
                totals = object_in(record, *TOTALS)
        if totals is not None:
            return totals
    return None


def _messages(path: Path) -> list[_Message]:
    """A message has a record for each of its blocks."""
    messages: dict[str, _Message] = {}
    totals = None
    for id, record in _records(path):
        if not id:
            totals = object_in(record, *TOTALS)
        elif id not in messages:
            messages[id] = _Message(id, sum(input_of(object_in(object_in(record, "message"), "usage")) or ()), totals)
    return list(messages.values())


def _records(path: Path) -> Iterator[tuple[str | None, Json]]:
    """The main conversation's answers and summaries, each with its id, and the totals, with None."""
    with path.open("rb") as file:
        for line in file:
            record = None
            with suppress(ValueError, RecursionError):
                record = json.loads(line)
            if not isinstance(record, dict) or record.get("isSidechain"):
                continue
            if record.get("type") == "cost-state":
                yield None, record
            elif (record.get("type") == "assistant" or record.get("isCompactSummary")) and (
                id := text_in(object_in(record, "message"), "id") or text_in(record, "uuid")
            ):
                yield id, record
