"""The usage of Anthropic's Messages API, and the Claude Agent SDK's totals."""

from runcap_metering.fields import MOST_ITEMS, BadUsage, Fields, either_case, is_name
from runcap_metering.formats.common import disjoint
from runcap_metering.sums import NOTHING, disjoint_figures, excess, is_empty, sum_of
from runcap_metering.usage import Json, Part, Terms, Usage, part

ONE_HOUR_WRITES = "cache_write_1h_tokens"
# Only recent versions of Claude Code have this field in `modelUsage`.
ONE_HOUR_FIELD = "cacheCreationEphemeral1hInputTokens"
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
    return Usage([*own, *extra], terms_of(usage))


def read_agent(usage: Fields, model: str) -> Usage:
    """`modelUsage`, alone or in its result message; or else one model's figures."""
    models = usage
    if "modelUsage" in usage.values or "model_usage" in usage.values:
        models = usage.inner("modelUsage", "model_usage")
    elif not all(isinstance(value, dict) for value in usage.values.values()):
        return read(usage, model)
    if not models.values:
        raise usage.no_count("modelUsage, with inputTokens and outputTokens for each model")
    return Usage(read_models(models))


def read_models(models: Fields) -> list[Part]:
    """An object in the shape of `modelUsage`."""
    if len(models.values) > MOST_ITEMS or not all(map(is_name, models.values)):
        raise BadUsage(f"Give at most {MOST_ITEMS:,} models, each named in one line.", models.attr)
    return [_part(Fields(figures, f"{models.attr}.{name}"), name) for name, figures in models.values.items()]


def as_model_usage(usage: Part, *, with_lifetimes: bool = True) -> Json:
    """One model's figures, as `modelUsage` has them."""
    figures: Json = dict(zip(_FIGURES, disjoint_figures(usage), strict=True))
    figures["webSearchRequests"] = usage.details.get("web_searches", 0)
    return figures | {ONE_HOUR_FIELD: usage.details.get(ONE_HOUR_WRITES, 0)} if with_lifetimes else figures


def top_level(usage: Fields) -> Part:
    """Without the iterations."""
    return part(disjoint(*_figures(usage)) or NOTHING.tokens, _details(usage))


def _figures(usage: Fields) -> list[int | None]:
    return [usage.count(*either_case(name)) for name in _FIGURES]


def _details(usage: Fields) -> dict[str, int | None]:
    searches = usage.inner("server_tool_use").count("web_search_requests") or usage.count("webSearchRequests")
    for_an_hour = usage.inner("cache_creation").count("ephemeral_1h_input_tokens") or usage.count(ONE_HOUR_FIELD)
    return {ONE_HOUR_WRITES: for_an_hour, "web_searches": searches}


def _part(usage: Fields, model: str | None = None) -> Part:
    if usage.count("cacheWriteInputTokens"):  # which would go uncounted
        raise usage.wrong("cacheWriteInputTokens", "This field is Bedrock's. Use the format bedrock.")
    if count := disjoint(*_figures(usage)):
        return part(count, _details(usage), model)
    raise usage.no_count("input_tokens and output_tokens")


def _beyond(usage: Fields, iterations: list[Part]) -> Part | None:
    """What the top level has more than its iterations. Claude Code sums a whole turn there, and lists only its last."""
    rest = excess(top_level(usage), sum_of(iterations))
    return None if is_empty(rest) else rest


def terms_of(usage: Fields) -> Terms:
    speed, tier = usage.name("speed"), usage.name("service_tier")
    return Terms(
        service_tier="priority" if tier == "priority" and speed != "fast" else speed,
        batch=tier == "batch",
        inference_geo=usage.name("inference_geo"),
    )
