"""The usage of Bedrock's Converse API."""

from runcap_metering.fields import Fields
from runcap_metering.formats.common import disjoint
from runcap_metering.usage import Count, Part, Usage, part

_FIGURES = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")


def read(usage: Fields, model: str) -> Usage:
    count, total = disjoint(*map(usage.count, _FIGURES)), usage.count("totalTokens")
    if total is not None and (count is None or total > count.tokens):
        return Usage([Part(Count(total))])
    if count is None:
        raise usage.no_count("inputTokens and outputTokens")
    for_an_hour = sum(
        each.count("inputTokens") or 0 for each in usage.items("cacheDetails") if each.name("ttl") == "1h"
    )
    return Usage([part(count, {"cache_write_1h_tokens": for_an_hour})])
