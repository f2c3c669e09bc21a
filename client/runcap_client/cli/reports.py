"""Turns providers' responses and agent CLIs' output into usage reports.

An agent's figures are reported as its session's running total, so that reading them again adds nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from runcap_metering.fields import objects_in, text_in
from runcap_metering.formats import format_of
from runcap_metering.responses import response_in

from runcap_client.answers import Json
from runcap_client.cli.responses import ResponseReader
from runcap_client.link import new_id

_CLAUDE_FIELDS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_GEMINI_CLI_FIELDS = {
    "prompt": "promptTokenCount",
    "candidates": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
    "cached": "cachedContentTokenCount",
    "total": "totalTokenCount",
}


class Reader:
    def __init__(self, format: str | None) -> None:
        self._format = format
        # What an agent CLI's first line said.
        self._session = new_id()
        self._model: str | None = None
        # Claude Code: each message's figures, and their sum by session and model.
        self._messages: dict[str, Counter[str]] = defaultdict(Counter)
        self._sums: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        self._responses = ResponseReader()

    def read(self, document: Json) -> Iterator[Json]:
        kind = document.get("type")
        self._session = text_in(document, "session_id", "sessionId", "thread_id") or self._session
        if kind in ("system", "init"):
            self._model = text_in(document, "model") or self._model
        elif kind == "assistant":
            yield from self._claude_message(response_in(document))
        elif totals := objects_in(document, "modelUsage", "model_usage"):
            if totals[0]:
                yield {
                    "format": "claude-agent-sdk",
                    "usage": self._as_named_before(totals[0]),
                    "session": self._session,
                }
        elif kind == "result" and self._sums:
            pass  # without `modelUsage` it only repeats the messages
        elif kind == "turn.completed":  # Codex, whose figures are the thread's so far
            for usage in objects_in(document, "usage"):
                yield self._report(usage, self._model, self._session)
        elif stats := objects_in(document, "stats"):
            yield from self._gemini_cli(stats[0])
        else:
            yield from map(self._completed, self._responses.read(document))

    def finish(self) -> Iterator[Json]:
        return map(self._completed, self._responses.finish())

    def _completed(self, report: Json) -> Json:
        return report | {"format": self._format or report["format"], "model": report["model"] or self._model}

    def _report(self, usage: Json, model: str | None, session: str | None, format: str | None = None) -> Json:
        format = format or self._format or format_of(usage)
        return {"format": format, "usage": usage, "model": model, "session": session and session[-200:]}

    def _claude_message(self, message: Json) -> Iterator[Json]:
        """Lets a limit stop the agent while it works. The closing result then gives the true total."""
        for usage in objects_in(message, "usage"):
            model, seen = text_in(message, "model"), self._messages[text_in(message, "id") or new_id()]
            given = {name: usage[name] for name in _CLAUDE_FIELDS if usage.get(name) is not None}
            if not all(type(value) in (int, float) and 0 <= value < math.inf for value in given.values()):
                yield self._report(usage, model, None, "anthropic")  # for the server to say what is wrong
            elif growth := Counter(given) - seen:
                seen += growth
                self._sums[self._session, model] += growth
                yield self._report(dict(self._sums[self._session, model]), model, self._session, "anthropic")

    def _as_named_before(self, totals: Json) -> Json:
        """Messages and the result can name one model differently, as with a `[1m]` suffix, which would count twice."""
        sums = {model: figures.total() for (session, model), figures in self._sums.items() if session == self._session}
        old = sorted((model for model in sums if model not in totals), key=lambda model: -sums[model])
        new = sorted((model for model in totals if model not in sums), key=lambda model: -_size(totals[model]))
        names = dict(zip(new, old, strict=False))
        return {names.get(model) or model: figures for model, figures in totals.items()}

    def _gemini_cli(self, stats: Json) -> Iterator[Json]:
        """Its figures start again with each invocation, even in a session that is resumed."""
        models = next(iter(objects_in(stats, "models")), {})
        for model, figures in models.items() if models else [(self._model, stats)]:
            if not isinstance(figures, dict):
                continue
            for tokens in objects_in(figures, "tokens"):
                usage = {name: tokens.get(short) for short, name in _GEMINI_CLI_FIELDS.items()}
                yield self._report(usage, model, None, "gemini")
            if "total_tokens" in figures:
                yield self._report(figures | {"cached_input_tokens": figures.get("cached")}, model, None, "openai")


def _size(figures: object) -> int:
    items = figures.items() if isinstance(figures, dict) else ()
    return sum(value for name, value in items if name.endswith(("nputTokens", "outputTokens")) and type(value) is int)
