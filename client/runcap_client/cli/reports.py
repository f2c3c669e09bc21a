"""Turns providers' responses and agent CLIs' output into usage reports.

Whatever has an id is reported as that session's running total, so that reading it again adds nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from runcap_client.answers import Json
from runcap_client.link import new_id
from runcap_client.responses import Figures, objects_in, response_in, text_in

# A field that only this format's usage has. The first match decides.
_TELLING_FIELDS = {
    "otel": ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.prompt_tokens"),
    "gemini": ("promptTokenCount", "totalTokenCount", "prompt_token_count", "total_token_count"),
    "claude-agent-sdk": ("cacheCreationInputTokens",),
    "bedrock": ("inputTokens", "outputTokens"),
    "openai": ("prompt_tokens", "total_tokens", "input_tokens_details", "cached_input_tokens"),
    "anthropic": ("input_tokens", "output_tokens"),
}
_CLAUDE_FIELDS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_GEMINI_CLI_FIELDS = {
    "prompt": "promptTokenCount",
    "candidates": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
    "cached": "cachedContentTokenCount",
    "total": "totalTokenCount",
}


def format_of(usage: Json) -> str | None:
    return next((name for name, fields in _TELLING_FIELDS.items() if not usage.keys().isdisjoint(fields)), None)


class Reader:
    def __init__(self, format: str | None) -> None:
        self._format = format
        # What an agent CLI's first line said.
        self._session = new_id()
        self._model: str | None = None
        # Claude Code: each message's figures, and their sum by session and model.
        self._messages: dict[str, Counter[str]] = defaultdict(Counter)
        self._sums: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
        # The response whose stream is being read.
        self._figures = Figures()
        self._response_id: str | None = None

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
            yield from self._response(document)

    def finish(self) -> Iterator[Json]:
        figures, session = self._figures, self._response_id
        self._figures, self._response_id = Figures(), None
        if figures.usage:
            yield self._report(figures.usage, figures.model or self._model, session)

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

    def _response(self, document: Json) -> Iterator[Json]:
        response = response_in(document)
        given_id = text_in(response, "id", "responseId", "response_id")
        # Some compatible servers reuse their ids.
        response_id = given_id and f"{given_id} {response.get('created', '')}".strip()
        if response_id and response_id != self._response_id:
            yield from self.finish()
            self._response_id = response_id
        self._figures.read(document)
        for bare in (document, *objects_in(document, "attributes")):
            if format_of(bare):
                self._figures.usage = bare
                self._figures.model = text_in(bare, "gen_ai.response.model", "gen_ai.request.model", "model")
        if not _has_more_to_come(document):
            yield from self.finish()


def _size(figures: object) -> int:
    items = figures.items() if isinstance(figures, dict) else ()
    return sum(value for name, value in items if name.endswith(("nputTokens", "outputTokens")) and type(value) is int)


def _has_more_to_come(document: Json) -> bool:
    if isinstance(candidates := document.get("candidates"), list):
        return not any(isinstance(one, dict) and text_in(one, "finishReason", "finish_reason") for one in candidates)
    kind = text_in(document, "type") or ""
    return document.get("object") == "chat.completion.chunk" or kind.startswith(
        ("message_start", "message_delta", "content_block", "ping")
    )
