"""Codex's `exec --json`.

Its only figure is the thread's total at the end of a turn that succeeds, which includes any thread that it was forked
from. So the calls are taken from its session file wherever that has them.
"""

from collections.abc import Iterator

from runcap_metering.fields import object_in, text_in
from runcap_metering.usage import Json

from runcap_client.cli.agents.codex_sessions import SessionFile, Turn
from runcap_client.cli.agents.common import NO_TOKENS, missing_usage, report_id
from runcap_client.ids import new_id


class Codex:
    def __init__(self) -> None:
        self._begin(new_id())

    def _begin(self, thread: str) -> None:
        self._thread, self._file = thread, SessionFile(thread)
        self._model: str | None = None
        self._is_in_turn = self._has_subagents = False
        self._searches: list[object] = []
        self._reported: set[str] = set()

    def accepts(self, line: Json) -> bool:
        return (text_in(line, "type") or "").startswith(("thread.", "turn.", "item."))

    def read(self, line: Json) -> Iterator[Json]:
        kind = line["type"]
        if kind == "thread.started":
            yield from self.finish()
            self._begin(text_in(line, "thread_id") or new_id())
        elif kind == "turn.started":
            self._is_in_turn = True
        elif kind == "turn.completed":
            yield from self._completed(object_in(line, "usage"))
        elif kind.startswith("item.") and self._is_in_turn:
            self._note(kind, object_in(line, "item"))
            if (turns := self._file.turns()) and not turns[-1].has_ended:
                yield from self._calls_of(turns[-1])

    def finish(self) -> Iterator[Json]:
        if self._is_in_turn:
            if (turns := self._file.turns()) and not turns[-1].has_succeeded:
                yield from self._calls_of(turns[-1])
            yield from self._end_turn("Codex's turn ended without its totals", len(turns))

    def _note(self, kind: str, item: Json) -> None:
        self._has_subagents |= item.get("type") == "collab_tool_call"
        is_search = item.get("type") == "web_search" and text_in(object_in(item, "action"), "type") in (None, "search")
        if kind == "item.completed" and is_search:  # opening a page is free
            self._searches.append(text_in(item, "call_id") or item)

    def _completed(self, total: Json) -> Iterator[Json]:
        why_short = "Codex leaves out its subagents' calls" if self._has_subagents else None
        if turn := next((turn for turn in self._file.turns() if _ends_at(turn, total)), None):
            yield from self._calls_of(turn)
        elif self._reported:  # some calls were reported, and the total would count them again
            yield from self._calls_of(self._file.turns()[-1])
            why_short = "Codex's session file does not add up to its total"
        elif total:
            report = {"format": "openai", "usage": total, "model": self._model, "session": self._thread[-200:]}
            yield report | {"unknown_history": True, "unknown_tier": True}
        yield from self._end_turn(why_short, total)

    def _calls_of(self, turn: Turn) -> Iterator[Json]:
        for call in turn.calls:
            its_id = report_id(self._thread, call.get("response_id"), call.get("thread_token_usage"))
            if its_id not in self._reported:
                self._reported.add(its_id)
                self._model = text_in(call, "model") or self._model
                yield {"format": "openai", "usage": call["usage"], "model": self._model, "id": its_id}

    def _end_turn(self, why_short: str | None, identity: object) -> Iterator[Json]:
        if self._searches:
            usage = NO_TOKENS | {"tool_usage": {"web_search": {"num_requests": len(self._searches)}}}
            its_id = report_id(self._thread, identity, self._searches)
            yield {"format": "openai", "usage": usage, "model": self._model, "id": its_id}
        if why_short:
            yield missing_usage(why_short, self._model, self._thread, identity)
        self._is_in_turn, self._has_subagents, self._searches = False, False, []


def _ends_at(turn: Turn, total: Json) -> bool:
    reached = object_in(turn.calls[-1], "thread_token_usage") if turn.calls else {}
    return bool(reached) and all(reached.get(name) == total.get(name) for name in NO_TOKENS)
