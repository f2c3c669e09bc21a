"""Gemini CLI's `json` and `stream-json`. Its figures start again with each invocation, even in a resumed session."""

from collections.abc import Iterator

from runcap_metering.fields import object_in, objects_in, text_in
from runcap_metering.usage import Json

from runcap_client.cli.agents.common import digest, missing_usage, report_id
from runcap_client.ids import new_id

_FIELDS = {
    "prompt": "promptTokenCount",
    "candidates": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
    "cached": "cachedContentTokenCount",
    "total": "totalTokenCount",
}
_SEARCH_TOOL = "google_web_search"


class GeminiCli:
    def __init__(self) -> None:
        self._init: Json = {}  # of an invocation whose figures are still to come
        self._has_searched = False

    def accepts(self, line: Json) -> bool:
        return line.get("type") == "init" or "tool_name" in line or bool(objects_in(line, "stats"))

    def read(self, line: Json) -> Iterator[Json]:
        if line.get("type") == "init":
            yield from self.finish()
            self._init = line
        elif objects_in(line, "stats"):
            yield from self._result(line)
            self._init, self._has_searched = {}, False
        else:
            self._has_searched |= line["tool_name"] == _SEARCH_TOOL

    def finish(self) -> Iterator[Json]:
        if self._init:
            yield missing_usage(
                "Gemini CLI's output ended without its totals", text_in(self._init, "model"), self._init
            )

    def _result(self, line: Json) -> Iterator[Json]:
        stats = line["stats"]
        # Its times tell one invocation of a session from another.
        invocation = digest(self._init, line) if text_in(self._init | line, "session_id") else new_id()
        # It does not say how many queries a search made, and each has a fee.
        has_searched = self._has_searched or _SEARCH_TOOL in object_in(object_in(stats, "tools"), "byName")
        for model, figures in (object_in(stats, "models") or {text_in(self._init, "model") or "": stats}).items():
            if not isinstance(figures, dict):
                continue
            # As a running total, a sum of calls is not priced as one long call.
            is_one_call = object_in(figures, "api").get("totalRequests") == 1
            named = {"id": report_id(invocation, model)} if is_one_call else {"session": invocation}
            report = named | {"model": model, "incomplete": has_searched}
            for tokens in objects_in(figures, "tokens"):
                yield report | {"format": "gemini", "usage": {name: tokens.get(key) for key, name in _FIELDS.items()}}
            if "total_tokens" in figures:
                yield report | {"format": "openai", "usage": figures | {"cached_input_tokens": figures.get("cached")}}
