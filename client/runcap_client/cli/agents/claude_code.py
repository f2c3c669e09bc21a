"""Claude Code's `stream-json` and `json`."""

from collections.abc import Iterator

from runcap_metering.agent_results import TOTALS
from runcap_metering.fields import BadUsage, items_in, object_in, objects_in, text_in
from runcap_metering.usage import Json, without_context_suffix

from runcap_client.cli.agents.claude_messages import Message, input_of
from runcap_client.cli.agents.claude_totals import Totals
from runcap_client.cli.agents.common import logger, missing_usage, report_id
from runcap_client.cli.responses import SHORTEST_UNIQUE_ID
from runcap_client.ids import new_id

_LINES = ("system", "assistant", "user", "stream_event")


class ClaudeCode:
    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}
        self._session = _Session(new_id())

    @property
    def model(self) -> str | None:
        return self._session.model

    def accepts(self, line: Json) -> bool:
        is_result = line.get("type") == "result" and self._session.has_messages and "stats" not in line
        return line.get("type") in _LINES or is_result or bool(objects_in(line, *TOTALS))

    def read(self, line: Json) -> Iterator[Json]:
        name = text_in(line, "session_id", "sessionId") or self._session.id
        self._session = self._sessions[name] = self._sessions.get(name) or _Session(name)
        return self._session.read(line)

    def finish(self) -> Iterator[Json]:
        for session in self._sessions.values():
            yield from session.finish()


class _Session:
    def __init__(self, id: str) -> None:
        self.id = id
        self.model: str | None = None
        self.has_messages = False
        self._totals = Totals(id[-150:])
        self._unreconciled: list[Message] = []  # messages that no result's totals have covered yet
        self._latest: dict[str | None, Message] = {}  # of the main conversation, and of each subagent
        self._report_ids: set[str] = set()
        self._open_turns = 0
        self._last_line: object = None

    def read(self, line: Json) -> Iterator[Json]:
        kind, agent = line.get("type"), text_in(line, "agent_id", "parent_tool_use_id")
        self._last_line = text_in(line, "uuid") or self._last_line
        if kind == "stream_event":
            yield from self._event(agent, object_in(line, "event"))
        elif kind == "assistant":
            yield from self._assistant(agent, object_in(line, "message"))
        elif kind == "user":
            yield from self._subagents_last_call(line)
        elif kind != "system":
            yield from self._result(line)
        elif line.get("subtype") == "init":
            self._open_turns += 1
            self.model = without_context_suffix(text_in(line, "model") or "") or self.model
            self._totals.version = text_in(line, "claude_code_version")

    def finish(self) -> Iterator[Json]:
        yield from self._interrupt_streams()
        if self._unreconciled or self._open_turns:
            model = self._unreconciled[-1].model if self._unreconciled else self.model
            yield missing_usage("Claude Code's output ended without its totals", model, self.id, self._last_line)
        if self._unreconciled and not any(message.is_streamed for message in self._unreconciled):
            logger.warning("With --include-partial-messages, Claude Code shows its output tokens while it works.")

    def _event(self, agent: str | None, event: Json) -> Iterator[Json]:
        if event.get("type") == "message_start":
            if (before := self._latest.get(agent)) and before.is_streamed and before.is_open:
                yield from before.interrupt()
            self._begin(agent, object_in(event, "message"), is_streamed=True)
        if (message := self._latest.get(agent)) and message.is_streamed and message.is_open:
            yield from message.read_event(event)

    def _assistant(self, agent: str | None, line: Json) -> Iterator[Json]:
        # Claude Code writes its own errors as messages of this model.
        if not object_in(line, "usage") or line.get("model") == "<synthetic>":
            return
        message = self._latest.get(agent)
        if not (message and _is_part_of(message, line)):
            message = self._begin(agent, line)
        if message and message.is_open and not message.is_streamed:
            yield from message.read_line(line)

    def _subagents_last_call(self, line: Json) -> Iterator[Json]:
        """It may have no line of its own, but the tool's result has its usage."""
        outcome = object_in(line, "tool_use_result")
        call = next((text_in(block, "tool_use_id") for block in items_in(object_in(line, "message"), "content")), None)
        usage, agent = object_in(outcome, "usage"), text_in(outcome, "agentId")
        if not (usage and call and agent):
            return
        message, last = self._latest.get(agent) or self._latest.get(call), {"id": call, "usage": usage}
        if not (message and input_of(message.response.usage) == input_of(usage)):
            model = (message and message.model) or without_context_suffix(text_in(outcome, "resolvedModel") or "")
            message = self._begin(agent, last | {"model": model}) if model else None
        if message and message.is_open:
            yield from message.read_line(last, is_last=True)

    def _begin(self, agent: str | None, first: Json, *, is_streamed: bool = False) -> Message | None:
        """None for a message that this input has had already."""
        name = text_in(first, "id") or new_id()
        is_unique = len(name) >= SHORTEST_UNIQUE_ID
        its_id = report_id(name) if is_unique else report_id(name, self.id, self._last_line, len(self._report_ids))
        if its_id in self._report_ids:
            self._latest.pop(agent, None)
            return None
        self._report_ids.add(its_id)
        message = self._latest[agent] = Message(its_id, text_in(first, "model") or self.model, is_streamed=is_streamed)
        self._unreconciled.append(message)
        self.has_messages = True
        return message

    def _result(self, result: Json) -> Iterator[Json]:
        if not object_in(result, *TOTALS):
            return
        self._open_turns = max(self._open_turns - 1, 0)
        yield from self._interrupt_streams()
        try:
            yield from self._totals.read(result, self._unreconciled)
        except BadUsage:  # for the server to say what is wrong
            yield {"format": "claude-agent-sdk", "usage": object_in(result, *TOTALS), "session": self.id[-150:]}

    def _interrupt_streams(self) -> Iterator[Json]:
        for message in self._unreconciled:
            if message.is_streamed and message.is_open:
                yield from message.interrupt()


def _is_part_of(message: Message, line: Json) -> bool:
    """Some gateways give every message the same short id."""
    name = text_in(line, "id")
    if not name or name != message.response.id:
        return False
    is_same_call = input_of(message.response.usage) == input_of(line["usage"])
    return message.is_streamed or len(name) >= SHORTEST_UNIQUE_ID or is_same_call
