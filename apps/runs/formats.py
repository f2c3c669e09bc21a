"""Providers' usage objects, each counted as its provider documents. No count is an error, never a zero."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from apps.core.errors import Invalid

Format = Literal["openai", "anthropic", "bedrock", "gemini", "claude-agent-sdk", "otel"]

MOST_TOKENS = 10**12
_MOST_PARTS = 1000
_MODEL_NAME = re.compile(r"[^\x00-\x1f]{1,200}")


class Count(NamedTuple):
    """As the ledger keeps it: the cache figures are parts of the input, and only the total may be known."""

    tokens: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None

    @classmethod
    def of(cls, input: int, output: int, read: int = 0, written: int = 0) -> "Count":
        read = min(read, input)
        return cls(input + output, input, output, read, min(written, input - read))


class _Fields:
    """One object of a provider's. Fields that no format asks for are ignored, since providers keep adding them."""

    def __init__(self, values: Any, attr: str) -> None:
        if not isinstance(values, dict):
            raise Invalid("Expected an object.", attr=attr)
        self.values, self.attr = values, attr

    def count(self, *names: str) -> int | None:
        """The first of these that is given."""
        name = next((name for name in names if self.values.get(name) is not None), None)
        if name is None:
            return None
        value = self.values[name]
        if type(value) not in (int, float) or not 0 <= value <= MOST_TOKENS or value != int(value):
            raise Invalid(f"Expected a whole number from 0 to {MOST_TOKENS:,}.", attr=f"{self.attr}.{name}")
        return int(value)

    def any_case(self, *names: str) -> int | None:
        return self.count(*names, *(re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name) for name in names))

    def inner(self, *names: str) -> "_Fields":
        name = next((name for name in names if self.values.get(name) is not None), None)
        return _Fields({} if name is None else self.values[name], f"{self.attr}.{name}")

    def no_count(self, expected: str) -> Invalid:
        return Invalid(f"There is no token count here. This format has {expected}.", attr=self.attr, code="no_count")


def _with_total(
    input: int | None, output: int | None, total: int | None, read: int | None, written: int | None
) -> Count | None:
    """A total above its parts holds output that is billed and not itemised, such as some servers' reasoning."""
    if input is None and (output is None or total is not None):
        return None if total is None else Count(max(total, output or 0))
    input = input or 0
    return Count.of(input, max(output or 0, (total or 0) - input), read or 0, written or 0)


def _disjoint(fresh: int | None, output: int | None, read: int | None, written: int | None) -> Count | None:
    if (fresh, output, read, written) == (None,) * 4:
        return None
    read, written = read or 0, written or 0
    return Count.of((fresh or 0) + read + written, output or 0, read, written)


def _openai(usage: _Fields) -> Count:
    """Chat Completions, Responses, embeddings and Codex. The details are parts of the input and output."""
    input, total = usage.count("prompt_tokens", "input_tokens"), usage.count("total_tokens")
    if total is None and "prompt_tokens" not in usage.values:
        for name in ("cache_read_input_tokens", "cache_creation_input_tokens"):
            if usage.count(name):  # which would go uncounted
                raise Invalid("This field is Anthropic's. Use the format anthropic.", attr=f"{usage.attr}.{name}")
    details = usage.inner("prompt_tokens_details", "input_tokens_details", "input_token_details")
    read = details.count("cached_tokens") or usage.count("cached_input_tokens")
    written = details.count("cache_write_tokens") or usage.count("cache_write_input_tokens")
    if count := _with_total(input, usage.count("completion_tokens", "output_tokens"), total, read, written):
        return count
    raise usage.no_count("prompt_tokens and completion_tokens, or input_tokens and output_tokens")


def _anthropic(usage: _Fields) -> Count:
    """The top-level figures cover only the message's own iterations, and leave out compactions and advisors."""
    iterations = usage.values.get("iterations") or []
    if not isinstance(iterations, list) or len(iterations) > _MOST_PARTS:
        raise Invalid(f"Expected a list of at most {_MOST_PARTS:,}.", attr=f"{usage.attr}.iterations")
    parts = [_Fields(iteration, f"{usage.attr}.iterations.{index}") for index, iteration in enumerate(iterations)]
    if all(part.values.get("type") in ("compaction", "advisor_message") for part in parts):
        parts.append(usage)
    return Count(*map(sum, zip(*map(_claude, parts), strict=True)))


def _claude(usage: _Fields) -> Count:
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
    if usage.count("cacheWriteInputTokens"):  # which would go uncounted
        raise Invalid("This field is Bedrock's. Use the format bedrock.", attr=f"{usage.attr}.cacheWriteInputTokens")
    if count := _disjoint(*map(usage.any_case, names)):
        return count
    raise usage.no_count("input_tokens and output_tokens")


def _bedrock(usage: _Fields) -> Count:
    """The Converse API."""
    names = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
    parts, total = _disjoint(*map(usage.count, names)), usage.count("totalTokens")
    if total is not None and (parts is None or total > parts.tokens):
        return Count(total)
    if parts:
        return parts
    raise usage.no_count("inputTokens and outputTokens")


def _gemini(usage: _Fields) -> Count:
    """Thoughts and tool-use prompts are extra, and cached content is part of the prompt. Zeros are left out."""

    def added(*figures: int | None) -> int | None:
        return None if figures == (None, None) else sum(figure or 0 for figure in figures)

    read = usage.any_case
    input = added(read("promptTokenCount"), read("toolUsePromptTokenCount"))
    output = added(read("candidatesTokenCount", "responseTokenCount"), read("thoughtsTokenCount"))
    if count := _with_total(input, output, read("totalTokenCount"), read("cachedContentTokenCount"), 0):
        return count
    raise usage.no_count("promptTokenCount and candidatesTokenCount")


def _otel(usage: _Fields) -> Count:
    """A span's attributes, under the conventions' present names or their earlier ones."""

    def read(*names: str) -> int | None:
        return usage.count(*(f"gen_ai.usage.{name}" for name in names))

    input, output = read("input_tokens", "prompt_tokens"), read("output_tokens", "completion_tokens")
    cached, written = read("cache_read.input_tokens"), read("cache_write.input_tokens", "cache_creation.input_tokens")
    # The input should include the cache. Where it cannot have, the instrumentation passed on a provider's own figure.
    if (cached or 0) + (written or 0) > (input or 0):
        count = _disjoint(input, output, cached, written)
    else:
        count = _with_total(input, output, None, cached, written)
    if count:
        return count
    raise usage.no_count("gen_ai.usage.input_tokens and gen_ai.usage.output_tokens")


_COUNTERS: dict[str, Callable[[_Fields], Count]] = {
    "openai": _openai,
    "anthropic": _anthropic,
    "bedrock": _bedrock,
    "gemini": _gemini,
    "claude-agent-sdk": _anthropic,
    "otel": _otel,
}


def count(format: Format, usage: Mapping[str, Any], attr: str) -> Count:
    return _COUNTERS[format](_Fields(usage, attr))


def counts_by_model(usage: Mapping[str, Any], attr: str) -> dict[str, Count] | None:
    """The Claude Agent SDK's `modelUsage`, alone or in its result message. None for one model's figures."""
    models = _Fields(usage, attr)
    if "modelUsage" in usage or "model_usage" in usage:
        models = models.inner("modelUsage", "model_usage")
    elif not all(isinstance(value, dict) for value in usage.values()):
        return None
    if not models.values:
        raise models.no_count("modelUsage, with inputTokens and outputTokens for each model")
    if len(models.values) > _MOST_PARTS or not all(map(_MODEL_NAME.fullmatch, models.values)):
        raise Invalid(f"Give at most {_MOST_PARTS:,} models, each named in one line.", attr=models.attr)
    return {name: _claude(_Fields(figures, f"{models.attr}.{name}")) for name, figures in models.values.items()}
