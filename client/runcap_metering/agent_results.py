"""What a result message of the Claude Agent SDK, or of Claude Code, says besides its running totals."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from runcap_metering.fields import BadUsage, Fields, object_in, objects_in
from runcap_metering.formats import anthropic
from runcap_metering.sums import NOTHING, covers, excess, sum_of
from runcap_metering.usage import NO_TERMS, Json, Part, Terms

TOTALS = ("modelUsage", "model_usage")
SINCE_LAST_RESULT = "model_usage_since_last_result"
ALREADY_REPORTED = "already_reported"  # Runcap's own field


class Rated(NamedTuple):
    usage: Part
    terms: Terms
    incomplete: bool  # a rate that it paid is not known


class AgentResult(NamedTuple):
    inherited: Sequence[Part] = ()  # what the totals held when the session was resumed or forked
    already_reported: Sequence[Part] = ()  # messages since the last result that had reports of their own
    turn: Part = NOTHING  # the main conversation's last turn, which alone shows its rates
    terms: Terms = NO_TERMS
    totals_show_lifetimes: bool = True
    turn_shows_lifetimes: bool = False
    was_fast: bool = False
    unknown_history: bool = False  # the totals may include earlier invocations, and nothing says how much

    def rated(self, growth: Mapping[str, Part]) -> dict[str, Rated]:
        """What each model's total has grown by, with what the turn shows of its rates. The turn names no model."""
        fitting = [model for model, usage in growth.items() if self.turn.tokens.tokens and covers(usage, self.turn)]
        main = min(fitting, key=lambda model: growth[model].tokens.tokens, default=None)
        return {model: self._rated(usage, is_main=model == main) for model, usage in growth.items()}

    def _rated(self, usage: Part, *, is_main: bool) -> Rated:
        rest = excess(usage, self.turn) if is_main else usage
        incomplete = self.was_fast and bool(rest.tokens.tokens or self.terms.service_tier != "fast")
        if not self.totals_show_lifetimes:
            incomplete |= bool((rest if self.turn_shows_lifetimes else usage).tokens.cache_write_tokens)
            if is_main and (for_an_hour := self.turn.details.get(anthropic.ONE_HOUR_WRITES)):
                usage = usage._replace(details={**usage.details, anthropic.ONE_HOUR_WRITES: for_an_hour})
        terms = self.terms if is_main else Terms(inference_geo=self.terms.inference_geo)
        return Rated(usage, terms, incomplete and bool(usage.tokens.tokens))


def read_result(message: Json, attr: str = "usage") -> AgentResult:
    """Also takes `modelUsage` alone, or one model's figures. Raises BadUsage."""
    totals = object_in(message, *TOTALS) or message
    figures = objects_in(totals, *totals) or [totals]
    result = AgentResult(totals_show_lifetimes=any(anthropic.ONE_HOUR_FIELD in each for each in figures))
    if totals is message:
        return result
    fields = Fields(message, attr)
    with suppress(BadUsage):  # the totals count without it
        turn = fields.inner("usage")
        result = result._replace(
            turn=anthropic.top_level(turn),
            terms=anthropic.terms_of(turn),
            turn_shows_lifetimes=bool(turn.inner("cache_creation").values),
        )
    # The versions that number their results are those that carry totals over. The turn is surely this invocation's.
    may_inherit = "result_index" in message and message.get(SINCE_LAST_RESULT) is None
    return result._replace(
        unknown_history=may_inherit and not covers(result.turn, sum_of(anthropic.read_models(fields.inner(*TOTALS)))),
        inherited=_inherited(fields),
        already_reported=anthropic.read_models(fields.inner(ALREADY_REPORTED)),
        # In a cooldown, some of the turn was fast although its last call was not.
        was_fast=result.terms.service_tier == "fast" or message.get("fast_mode_state") == "cooldown",
    )


def _inherited(message: Fields) -> list[Part]:
    """Only a process's first result shows this. Before a later one lie turns of its own, which may be unreported."""
    if message.values.get(SINCE_LAST_RESULT) is None or message.values.get("result_index"):
        return []
    added = {each.model: each for each in anthropic.read_models(message.inner(SINCE_LAST_RESULT))}
    totals = anthropic.read_models(message.inner(*TOTALS))
    return [excess(total, added.get(total.model, NOTHING))._replace(model=total.model) for total in totals]
