"""Agents' output, cut down to the fields that matter.

The shapes are those of Claude Code 2.1.200, 2.1.276, 2.1.277 and 2.1.358, Codex 0.177.4 and Gemini CLI 0.72.0.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

_TOTALS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
}
_ONE_HOUR = "cacheCreationEphemeral1hInputTokens"


@dataclass
class Call:
    """One of Claude Code's calls, with the usage that the provider bills."""

    name: str
    read: int
    model: str = "claude-opus-4-8"
    changes: dict = field(default_factory=dict)

    def but(self, **changes):
        return replace(self, changes=self.changes | changes)

    @property
    def id(self):
        return f"msg_01{self.name * 22}"

    @property
    def usage(self):
        usage = dict(zip(_TOTALS, (100, 2000, self.read, 4000), strict=True)) | self.changes
        return {"cache_creation": {"ephemeral_1h_input_tokens": usage["cache_creation_input_tokens"]}} | usage

    @property
    def opening(self):
        usage = {name: value for name, value in self.usage.items() if name not in ("server_tool_use", "iterations")}
        return {"id": self.id, "model": self.model, "stop_reason": None, "usage": usage | {"output_tokens": 1}}


def init(version=358):
    about = {"model": "claude-opus-4-8[1m]", "claude_code_version": f"2.1.{version}"}
    return {"type": "system", "subtype": "init", "session_id": "s", **about}


def _event(type, **fields):
    return {"type": "stream_event", "event": {"type": type, **fields}, "session_id": "s", "parent_tool_use_id": None}


def text(text):
    return _event("content_block_delta", index=0, delta={"type": "text_delta", "text": text})


def unstreamed(*calls, **fields):
    blocks = ({"type": "text", "text": "Hi"}, {"type": "tool_use", "input": {}})
    return [
        {"type": "assistant", "message": call.opening | {"content": [block]}, "session_id": "s", **fields}
        for call in calls
        for block in blocks
    ]


def streamed(*calls):
    """With --include-partial-messages."""
    return [
        line
        for call in calls
        for line in (
            _event("message_start", message=call.opening),
            text("Hi"),
            *unstreamed(call),
            _event("message_delta", delta={"stop_reason": "tool_use"}, usage=call.usage | {"cache_creation": None}),
            _event("message_stop"),
        )
    ]


INTERRUPTED = [_event("message_delta", delta={"stop_reason": None}, usage={"output_tokens": 1}), _event("message_stop")]


def subagent_result(last):
    message = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1"}]}
    outcome = {"agentId": "a1", "resolvedModel": last.model, "usage": last.usage}
    return {"type": "user", "message": message, "session_id": "s", "tool_use_result": outcome}


def _model_usage(calls, version, suffix=""):
    models = defaultdict(Counter)
    for call in calls:
        figures = models[call.model.removesuffix("-20251001") + suffix]
        figures.update({total: call.usage[name] for name, total in _TOTALS.items()})
        figures["webSearchRequests"] += call.usage.get("server_tool_use", {}).get("web_search_requests", 0)
        if version >= 358:
            figures[_ONE_HOUR] += call.usage["cache_creation_input_tokens"]
    return models


def result(turn, hidden=(), earlier=(), version=358, suffix=""):
    """`turn` is the main conversation's calls, and `earlier` those of the session's earlier invocations."""
    usage = turn[-1].usage | {name: sum(call.usage[name] for call in turn) for name in _TOTALS}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": usage["cache_creation_input_tokens"]}
    added = _model_usage([*turn, *hidden], version, suffix)
    totals = _model_usage(earlier if version >= 277 else [], version)
    for model, figures in added.items():
        totals[model].update(figures)
    line = {"type": "result", "session_id": "s", "uuid": turn[-1].name, "usage": usage, "modelUsage": totals}
    if version >= 276:
        line["result_index"] = 0
    return line | {"model_usage_since_last_result": added} if version >= 358 else line


def write_claude_transcript(home, session, *parts):
    """A part is a call, or a list of the calls that the session's totals held when Claude Code exited."""
    records = []
    for part in parts:
        is_exit = isinstance(part, list)
        records += [{"type": "cost-state", "modelUsage": _model_usage(part, 358)}] if is_exit else unstreamed(part)
    path = home / f"projects/-work/{session}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def _codex_usage(calls):
    figures = {"input_tokens": 200_000, "cached_input_tokens": 4000, "output_tokens": 500}
    return {name: tokens * calls for name, tokens in figures.items()}


CODEX_CALL = SimpleNamespace(model="gpt-5.4", usage=_codex_usage(1))
CODEX_SEARCH = {"type": "item.completed", "item": {"type": "web_search", "call_id": "w", "action": {"type": "search"}}}


def codex(*ending):
    item = {"type": "item.completed", "item": {"id": "item_1", "type": "command_execution"}}
    return [{"type": "thread.started", "thread_id": "t"}, {"type": "turn.started"}, item, *ending]


def codex_completed(calls):
    return {"type": "turn.completed", "usage": _codex_usage(calls)}


def write_codex_session(home, calls_by_turn, last_has_ended=True, **settings):
    records = [{"type": "event_msg", "payload": {"type": "thread_settings_applied", "thread_settings": settings}}]
    number = 0
    for calls in calls_by_turn:
        records.append({"type": "event_msg", "payload": {"type": "task_started"}})
        for _ in range(calls):
            number += 1
            call = vars(CODEX_CALL) | {"response_id": f"resp_{number}", "thread_token_usage": _codex_usage(number)}
            records.append({"type": "token_usage_record", "payload": call})
        records.append({"type": "event_msg", "payload": {"type": "task_complete"}})
    path = home / "sessions/2027/01/02/rollout-2027-01-02T10-00-00-t.jsonl"
    path.parent.mkdir(parents=True)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in (records if last_has_ended else records[:-1])))


def gemini_cli(input, time):
    """Its total has thoughts that its output leaves out."""
    figures = {"total_tokens": input + 1000, "input_tokens": input, "output_tokens": 600, "cached": 0}
    return [
        {"type": "init", "timestamp": time, "session_id": "s", "model": "gemini-3.1-pro-preview"},
        {"type": "result", "timestamp": time, "stats": figures | {"models": {"gemini-3.1-pro-preview": figures}}},
    ]
