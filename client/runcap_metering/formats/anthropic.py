"""The usage of Anthropic's Messages API, and the Claude Agent SDK's totals."""

from runcap_metering.fields import MOST_ITEMS, BadUsage, Fields, either_case, is_name
from runcap_metering.formats.common import disjoint, part
from runcap_metering.usage import Count, Part, Terms, Usage, total_of

_FIGURES = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
# The top-level figures leave these iterations out.
_EXTRA_ITERATIONS = ("compaction", "advisor_message")


def read(usage: Fields, model: str) -> Usage:
    """Each iteration is priced alone, since it has a length of its own and may have run on another model."""
    iterations = usage.items("iterations")
    fell_back = any(each.name("type") == "fallback_message" for each in iterations)
    own: list[Part] = []
    extra: list[Part] = []
    for each in iterations:
        kind = each.name("type")
        ran_on = each.name("model") if fell_back or kind == "advisor_message" else None
        (extra if kind in _EXTRA_ITERATIONS else own).append(_part(each, ran_on))
    if not own:
        own = [_part(usage)]
    elif rest := _beyond(usage, own):
        own.append(rest)
    return Usage([*own, *extra], _terms(usage))


def read_agent(usage: Fields, model: str) -> Usage:
    """`modelUsage`, alone or in its result message; or else one model's figures."""
    models = usage
    if "modelUsage" in usage.values or "model_usage" in usage.values:
        models = usage.inner("modelUsage", "model_usage")
    elif not all(isinstance(value, dict) for value in usage.values.values()):
        return read(usage, model)
    if not models.values:
        raise usage.no_count("modelUsage, with inputTokens and outputTokens for each model")
    if len(models.values) > MOST_ITEMS or not all(map(is_name, models.values)):
        raise BadUsage(f"Give at most {MOST_ITEMS:,} models, each named in one line.", models.attr)
    return Usage([_part(Fields(figures, f"{models.attr}.{name}"), name) for name, figures in models.values.items()])


def _figures(usage: Fields) -> list[int | None]:
    return [usage.count(*either_case(name)) for name in _FIGURES]


def _details(usage: Fields) -> dict[str, int | None]:
    searches = usage.inner("server_tool_use").count("web_search_requests") or usage.count("webSearchRequests")
    return {
        "cache_write_1h_tokens": usage.inner("cache_creation").count("ephemeral_1h_input_tokens"),
        "web_searches": searches,
    }


def _part(usage: Fields, model: str | None = None) -> Part:
    if usage.count("cacheWriteInputTokens"):  # which would go uncounted
        raise usage.wrong("cacheWriteInputTokens", "This field is Bedrock's. Use the format bedrock.")
    if count := disjoint(*_figures(usage)):
        return part(count, _details(usage), model)
    raise usage.no_count("input_tokens and output_tokens")


def _beyond(usage: Fields, iterations: list[Part]) -> Part | None:
    """What the top level has more than its iterations. Claude Code sums a whole turn there, and lists only its last."""
    _, input, output, read, written = (n or 0 for n in total_of(iterations))
    listed = (input - read - written, output, read, written)
    fresh, output, read, written = (max((top or 0) - n, 0) for top, n in zip(_figures(usage), listed, strict=True))
    details = {
        name: max((top or 0) - sum(each.details.get(name, 0) for each in iterations), 0)
        for name, top in _details(usage).items()
    }
    rest = part(Count.of(fresh + read + written, output, read, written), details)._replace(one_call=False)
    return rest if rest.tokens.tokens or rest.details else None


def _terms(usage: Fields) -> Terms:
    speed, tier = usage.name("speed"), usage.name("service_tier")
    return Terms(
        service_tier="priority" if tier == "priority" and speed != "fast" else speed,
        batch=tier == "batch",
        inference_geo=usage.name("inference_geo"),
    )
