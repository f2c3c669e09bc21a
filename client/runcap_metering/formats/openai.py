"""OpenAI's usage objects, and the shapes that compatible servers, gateways and frameworks give them."""

from runcap_metering.fields import Fields
from runcap_metering.formats.common import with_total
from runcap_metering.usage import Count, Part, Terms, Usage, part

_READ_IN_DETAILS = (
    *("cached_tokens", "cache_read_input_tokens"),
    *("cache_read", "priority_cache_read", "flex_cache_read"),  # LangChain
)
_READ_BESIDE = (
    *("cached_input_tokens", "cached_tokens", "cache_read_tokens"),  # Codex, Moonshot, Pydantic AI
    *("prompt_cache_hit_tokens", "num_cached_tokens", "cached_prompt_text_tokens"),  # DeepSeek, Mistral, xAI
)
_WRITTEN_IN_DETAILS = (
    *("cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens"),
    *("cache_creation", "priority_cache_creation", "flex_cache_creation"),  # LangChain
)
_WRITTEN_BESIDE = ("cache_write_input_tokens", "cache_write_tokens")
_ANTHROPICS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_FEES = {"web_search": "web_searches", "file_search": "storage_searches"}
# Tools whose price the response does not show: by the container, or by an image whose tokens were left out.
_UNPRICED_TOOLS = {"code_interpreter": "code_executions", "image_generation": "generated_images"}


def read(usage: Fields, model: str) -> Usage:
    inputs = _input_details(usage)
    tools = usage.inner("tool_usage")
    fees = {unit: tools.inner(tool).count("num_requests") for tool, unit in (_FEES | _UNPRICED_TOOLS).items()}
    fees["web_searches"] = (
        fees["web_searches"]
        or usage.inner("server_tool_use").count("web_search_requests")
        or inputs.count("web_search_requests")
        or usage.count("num_search_queries")
        or usage.inner("tool_calls_details").inner("search_web").count("invocation")
        or int(always_searches(model) and "prompt_tokens" in usage.values)
    )
    parts = [_part(usage, fees)]
    if (images := tools.inner("image_gen")).count("total_tokens"):
        parts.append(_part(images, {}, images.name("model") or "gpt-image-1"))
    langchains_tier = next((tier for tier in ("priority", "flex") if tier in inputs.values), None)
    return Usage(parts, Terms(service_tier=usage.name("service_tier") or langchains_tier))


def always_searches(model: str) -> bool:
    return "-search-" in model


def _input_details(usage: Fields) -> Fields:
    return usage.inner("prompt_tokens_details", "input_tokens_details", "input_token_details")


def _part(usage: Fields, fees: dict[str, int | None], model: str | None = None) -> Part:
    inputs = _input_details(usage)
    outputs = usage.inner("completion_tokens_details", "output_tokens_details", "output_token_details")
    cached = inputs.inner("cached_tokens_details") if model is None else usage.inner("cached_tokens_details")
    lifetimes = inputs.inner("cache_write_tokens_details", "cache_creation_token_details")
    seconds = usage.seconds("seconds")
    count = _count(usage, inputs) or (None if seconds is None else Count.of(0, 0))
    if count is None:
        raise usage.no_count("prompt_tokens and completion_tokens, or input_tokens and output_tokens")
    details = {
        "input_audio_tokens": inputs.count("audio_tokens", "audio") or usage.count("input_audio_tokens"),
        "input_image_tokens": inputs.count("image_tokens"),
        "cache_audio_read_tokens": cached.count("audio_tokens") or usage.count("cache_audio_read_tokens"),
        "cache_image_read_tokens": cached.count("image_tokens", "cached_image_tokens"),
        "cache_write_1h_tokens": lifetimes.count("ephemeral_1h_input_tokens")
        or inputs.count("ephemeral_1h_input_tokens")
        or usage.inner("cache_creation").count("ephemeral_1h_input_tokens"),
        "cache_write_12h_tokens": lifetimes.count("ttl_12h_tokens"),
        "output_audio_tokens": outputs.count("audio_tokens", "audio") or usage.count("output_audio_tokens"),
        # The Images API leaves out the details when all of the output is the image.
        "output_image_tokens": outputs.count("image_tokens")
        or (count.output_tokens if _is_of_images(usage, inputs, outputs) else 0),
        "output_reasoning_tokens": outputs.count("reasoning_tokens", "reasoning") or usage.count("reasoning_tokens"),
        "output_citation_tokens": usage.count("citation_tokens"),
        "audio_seconds": seconds,
        "input_audio_seconds": seconds,
    }
    return part(count, details | fees, model)


def _is_of_images(usage: Fields, inputs: Fields, outputs: Fields) -> bool:
    return "input_tokens_details" in usage.values and inputs.count("image_tokens") is not None and not outputs.values


def _count(usage: Fields, inputs: Fields) -> Count | None:
    input, total = usage.count("prompt_tokens", "input_tokens"), usage.count("total_tokens")
    output = usage.count("completion_tokens", "output_tokens")
    if usage.count("citation_tokens", "num_search_queries"):  # Perplexity, whose total leaves these out
        output = (output or 0) + (usage.count("citation_tokens") or 0) + (usage.count("reasoning_tokens") or 0)
    read = inputs.count(*_READ_IN_DETAILS) or usage.count(*_READ_BESIDE) or 0
    by_lifetime = sum(inputs.count(f"ephemeral_{life}_input_tokens") or 0 for life in ("5m", "1h"))
    written = by_lifetime or _written(inputs) or usage.count(*_WRITTEN_BESIDE) or 0

    claude_read, claude_written = (usage.count(name) or 0 for name in _ANTHROPICS)
    if not (claude_read or claude_written):
        return with_total(input, output, total, read, written)
    if total is None and "prompt_tokens" not in usage.values:
        raise usage.wrong(_ANTHROPICS[not claude_read], "This field is Anthropic's. Use the format anthropic.")
    # Gateways to Claude differ in whether the input holds these. They are extra if it cannot, or the total says so.
    input, extra = input or 0, claude_read + claude_written
    if total == input + (output or 0) + extra or (extra > input and not 0 < read <= input):
        input += extra
    elif extra > input:
        input += claude_written
    return with_total(input, output, total, read or claude_read, written or claude_written)


def _written(inputs: Fields) -> int | None:
    # `cache_creation` is a figure from LangChain, and an object from Alibaba's servers.
    return inputs.count(*(name for name in _WRITTEN_IN_DETAILS if not isinstance(inputs.values.get(name), dict)))
