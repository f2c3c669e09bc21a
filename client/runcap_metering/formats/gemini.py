"""The usage of Gemini's generateContent, Live and Interactions APIs."""

import re
from collections import Counter

from runcap_metering.fields import Fields, either_case
from runcap_metering.formats.common import with_total
from runcap_metering.usage import Terms, Usage, part

_BY_MODALITY = (
    ("input_{}_tokens", either_case("promptTokensDetails", "inputTokensByModality")),
    ("input_{}_tokens", either_case("toolUsePromptTokensDetails", "toolUseTokensByModality")),
    ("cache_{}_read_tokens", either_case("cacheTokensDetails", "cachedTokensByModality")),
    ("output_{}_tokens", either_case("candidatesTokensDetails", "responseTokensDetails", "outputTokensByModality")),
)
_MODALITIES = {"audio": "audio", "image": "image", "document": "image", "video": "video"}
# Later models are billed for each query.
_BILLED_FOR_ONE_SEARCH = re.compile(r"gemini-[12]\b")


def read(usage: Fields, model: str) -> Usage:
    """Thoughts and tool-use prompts are extra, and cached content is part of the prompt. Zeros are left out."""

    def figure(*names: str) -> int | None:
        return usage.count(*either_case(*names))

    def added(*figures: int | None) -> int | None:
        return None if figures == (None, None) else sum(each or 0 for each in figures)

    thoughts = figure("thoughtsTokenCount", "totalThoughtTokens")
    count = with_total(
        added(figure("promptTokenCount", "totalInputTokens"), figure("toolUsePromptTokenCount", "totalToolUseTokens")),
        added(figure("candidatesTokenCount", "responseTokenCount", "totalOutputTokens"), thoughts),
        figure("totalTokenCount") or (figure("totalTokens") if figure("totalInputTokens") is not None else None),
        figure("cachedContentTokenCount", "totalCachedTokens"),
        0,
    )
    if count is None:
        raise usage.no_count("promptTokenCount and candidatesTokenCount, or total_input_tokens")

    details = Counter({"output_reasoning_tokens": thoughts or 0})
    for unit, names in _BY_MODALITY:
        for each in usage.items(*names):
            if modality := _MODALITIES.get((each.name("modality") or "").lower()):
                details[unit.format(modality)] += each.count(*either_case("tokenCount", "tokens")) or 0
    for tool in usage.items(*either_case("groundingToolCount")):
        details["web_searches" if tool.name("type") == "google_search" else "groundings"] += tool.count("count") or 0
    if _BILLED_FOR_ONE_SEARCH.search(model):
        details["web_searches"] = min(details["web_searches"], 1)

    # Vertex says ON_DEMAND_PRIORITY where the Gemini API says priority.
    tier = (usage.name(*either_case("serviceTier", "trafficType")) or "").lower().removeprefix("on_demand_")
    return Usage([part(count, details)], Terms(service_tier=None if "unspecified" in tier else tier or None))
