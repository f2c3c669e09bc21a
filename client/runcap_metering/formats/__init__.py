"""Providers' usage objects, each counted as its provider documents. No count is an error, never a zero."""

from collections.abc import Callable
from typing import Literal

from runcap_metering.fields import Fields
from runcap_metering.formats import anthropic, bedrock, gemini, openai, otel
from runcap_metering.usage import Json, Usage

Format = Literal["openai", "anthropic", "bedrock", "gemini", "claude-agent-sdk", "langchain", "otel"]

_READERS: dict[Format, Callable[[Fields, str], Usage]] = {
    "openai": openai.read,
    "anthropic": anthropic.read,
    "bedrock": bedrock.read,
    "gemini": gemini.read,
    "claude-agent-sdk": anthropic.read_agent,
    "langchain": openai.read,
    "otel": otel.read,
}
# Fields that only one format's usage has. The first match decides.
_DISTINCTIVE_FIELDS: tuple[tuple[Format, tuple[str, ...]], ...] = (
    ("otel", ("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.prompt_tokens")),
    ("gemini", ("promptTokenCount", "totalTokenCount", "prompt_token_count", "total_token_count")),
    ("gemini", ("total_input_tokens", "total_output_tokens")),
    ("claude-agent-sdk", ("cacheCreationInputTokens",)),
    ("bedrock", ("inputTokens", "outputTokens")),
    ("openai", ("prompt_tokens", "input_tokens_details", "input_token_details", "cached_input_tokens", "seconds")),
    ("anthropic", ("cache_read_input_tokens", "cache_creation_input_tokens", "iterations")),
    ("openai", ("total_tokens", "cache_read_tokens", "cache_write_tokens")),
    ("anthropic", ("input_tokens", "output_tokens")),
)


def format_of(usage: Json) -> Format | None:
    return next(
        (name for name, fields in _DISTINCTIVE_FIELDS if any(usage.get(each) is not None for each in fields)), None
    )


def read(format: Format, usage: Json, model: str = "", attr: str = "usage") -> Usage:
    """Raises BadUsage, in which `attr` stands for the usage object."""
    if format == "anthropic" and format_of(usage) == "openai":  # as LangChain and gateways pass on Claude's usage
        format = "openai"
    return _READERS[format](Fields(usage, attr), model)
