"""A span's attributes, under OpenTelemetry's present names for them or its earlier ones."""

from runcap_metering.fields import Fields
from runcap_metering.formats.common import disjoint, with_total
from runcap_metering.usage import Terms, Usage, part


def read(usage: Fields, model: str) -> Usage:
    def figure(*names: str) -> int | None:
        return usage.count(*(f"gen_ai.usage.{name}" for name in names))

    input, output = figure("input_tokens", "prompt_tokens"), figure("output_tokens", "completion_tokens")
    cached = figure("cache_read.input_tokens", "cache_read_input_tokens", "details.cache_read_tokens")
    written = figure(
        *("cache_write.input_tokens", "cache_creation.input_tokens"),
        *("cache_creation_input_tokens", "details.cache_write_tokens"),
    )
    # The input should include the cache. Where it cannot have, the instrumentation passed on a provider's own figure.
    if (cached or 0) + (written or 0) > (input or 0):
        count = disjoint(input, output, cached, written)
    else:
        count = with_total(input, output, None, cached, written)
    if count is None:
        raise usage.no_count("gen_ai.usage.input_tokens and gen_ai.usage.output_tokens")
    host = usage.name("server.address")
    terms = Terms(
        provider=host and f"https://{host}",
        service_tier=usage.name("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
    )
    return Usage([part(count, {"output_reasoning_tokens": figure("reasoning.output_tokens")})], terms)
