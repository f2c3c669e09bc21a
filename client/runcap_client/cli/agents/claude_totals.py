"""Reports what the totals in Claude Code's results have beyond its messages: side calls, subagents, unseen output."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from runcap_metering.agent_results import ALREADY_REPORTED, SINCE_LAST_RESULT, TOTALS, read_result
from runcap_metering.fields import Fields, object_in, text_in
from runcap_metering.formats import anthropic
from runcap_metering.sums import NOTHING, covers, excess, is_empty, sum_of
from runcap_metering.usage import Json, Part, Terms, without_context_suffix

from runcap_client.cli.agents.claude_messages import Message
from runcap_client.cli.agents.claude_sessions import totals_before
from runcap_client.cli.agents.common import digest

# From this version on, the totals of a resumed or forked session include its earlier invocations.
_FIRST_WITH_SESSION_TOTALS = (2, 1, 277)
# Some of Anthropic's models charge more for a call whose input is above one of these.
_LONG_CONTEXTS = (100_000, 200_000)
_DATE = re.compile(r"[-@]\d{8}$")


@dataclass
class _Model:
    """One model's usage in this input."""

    name: str
    shown: Part = NOTHING  # what its individual messages reported
    used: Part | None = NOTHING  # None if the totals may hold earlier invocations
    last_total: Part | None = None


class Totals:
    def __init__(self, session: str) -> None:
        self.version: str | None = None
        self._session = session
        self._invocation = ""
        self._models: dict[str, _Model] = {}
        self._first_result: Json = {}

    def read(self, result: Json, messages: list[Message]) -> Iterator[Json]:
        """Takes the messages that the result accounts for out of the list. Raises BadUsage."""
        self._invocation = self._invocation or f"{self._session} {digest(text_in(result, 'uuid') or result)}"
        self._first_result = self._first_result or result
        totals = _by_model(result, *TOTALS)
        added = _by_model(result, SINCE_LAST_RESULT) if result.get(SINCE_LAST_RESULT) is not None else None
        by_model = _paired(messages, totals if added is None else added)
        for key, total in totals.items():
            own = [message for message in messages if by_model.get(_key(message.model)) == key]
            yield from self._reconcile(result, total, None if added is None else added.get(key, NOTHING), own, messages)
        messages[:] = [message for message in messages if _key(message.model) not in by_model]

    def _reconcile(
        self, result: Json, total: Part, added: Part | None, own: list[Message], all_messages: list[Message]
    ) -> Iterator[Json]:
        key, parsed = _key(total.model), read_result(result)
        model = self._models.setdefault(key, _Model((own and own[-1].model) or total.model or ""))
        unseen = [message for message in own if message.is_open]
        for message in unseen:
            message.forget_guess()
        shown = _shown(key, own, all_messages)
        if added is None:
            added = self._added(result, model, total, shown if all_messages else parsed.turn)
        model.last_total = total
        model.used = None if added is None or model.used is None else sum_of([model.used, added])
        known = sum_of([model.shown, shown])
        has_hidden_calls = _input(excess(added or total, shown)) > 0

        rates = {_rates(message) for message in unseen}
        # Otherwise the result leaves some of the messages out, and they stay estimates.
        if unseen and _input(model.used or total) >= _input(known):
            longest = max(unseen, key=_length)
            if model.used and not has_hidden_calls:
                longest.add_output(excess(added or NOTHING, shown).tokens.output_tokens or 0)
            for message in unseen:
                yield from message.complete(incomplete=message is longest and len(rates) > 1)
            shown = _shown(key, own, all_messages)
        model.shown = sum_of([model.shown, shown])

        report: Json = {"format": "claude-agent-sdk"}
        beside: Json = {name: result.get(name) for name in ("usage", "fast_mode_state")}
        if all_messages:
            # A sum pays one set of rates, and never those for a long context.
            terms = own[-1].counted.terms if own else Terms(inference_geo=parsed.terms.inference_geo)
            is_fast = any(message.counted.terms.service_tier == "fast" for message in all_messages)
            unknown = has_hidden_calls and (is_fast or len(rates) > 1 or any(tier for _, tier in rates))
            report, beside = report | terms.as_json() | {"incomplete": unknown}, {}

        def as_totals(name: str | None, usage: Part) -> Json:
            return {name or "": anthropic.as_model_usage(usage, with_lifetimes=parsed.totals_show_lifetimes)}

        if model.used is None:
            report["unknown_history"] = True
        elif not is_empty(rest := excess(model.used, model.shown)):
            yield report | {"session": self._invocation, "usage": beside | {"modelUsage": as_totals(model.name, rest)}}
        # Even if all of it has been counted: a later invocation may show no more than its session's total.
        if model.used is None or not (self._starts_from_zero(result) or is_empty(added or NOTHING)):
            reported = as_totals(total.model, total if model.used else shown)
            usage = beside | {"modelUsage": as_totals(total.model, total), ALREADY_REPORTED: reported}
            yield report | {"session": self._session, "usage": usage}

    def _added(self, result: Json, model: _Model, total: Part, seen: Part) -> Part | None:
        """What the total has grown by in this input, for a result that does not say. None if that cannot be told."""
        is_all_seen = _input(total) == _input(seen)
        if model.last_total is None:
            if is_all_seen or self._starts_from_zero(result):
                return total
            return None if self._before is None else excess(total, self._before.get(_key(total.model), NOTHING))
        has_started_again = (is_all_seen and total != model.last_total) or not covers(total, model.last_total)
        return total if has_started_again else excess(total, model.last_total)

    def _starts_from_zero(self, result: Json) -> bool:
        if self.version:
            return tuple(map(int, re.findall(r"\d{1,9}", self.version))) < _FIRST_WITH_SESSION_TOTALS
        return {"uuid", "modelUsage"} <= result.keys() and "result_index" not in result

    @cached_property
    def _before(self) -> dict[str, Part] | None:
        """What the totals started from, if Claude Code's transcript shows it."""
        result = self._first_result
        totals = totals_before(self._session, _input(read_result(result).turn))
        if totals is None:
            return None
        before, now = _by_model({TOTALS[0]: totals}, *TOTALS), _by_model(result, *TOTALS)
        return before if all(covers(now.get(key, NOTHING), part) for key, part in before.items()) else None


def _key(model: str | None) -> str:
    """Messages have the provider's name for a model, and totals the name that was asked for."""
    return _DATE.sub("", without_context_suffix(model or "").lower())


def _by_model(result: Json, *names: str) -> dict[str, Part]:
    grouped = defaultdict(list)
    for part in anthropic.read_models(Fields(object_in(result, *names), f"usage.{names[0]}")):
        grouped[_key(part.model)].append(part)
    return {key: sum_of(parts)._replace(model=parts[0].model) for key, parts in grouped.items()}


def _paired(messages: list[Message], totals: dict[str, Part]) -> dict[str, str]:
    """The totals' key for each of the messages' keys. Names that differ, as a gateway's do, are paired by size."""
    sizes: dict[str, int] = defaultdict(int)
    for message in messages:
        sizes[_key(message.model)] += _length(message)
    shown = sorted((key for key in sizes if key not in totals), key=lambda key: -sizes[key])
    summed = sorted((key for key in totals if key not in sizes), key=lambda key: -totals[key].tokens.tokens)
    return {key: key for key in sizes if key in totals} | dict(zip(shown, summed, strict=False))


def _shown(key: str, own: list[Message], all_messages: list[Message]) -> Part:
    """A part of a message may have run on another model, such as an advisor."""
    answers = (part for message in own for part in message.counted.parts if not part.model)
    others = (part for each in all_messages for part in each.counted.parts if part.model and _key(part.model) == key)
    return sum_of([*answers, *others])


def _input(usage: Part) -> int:
    return usage.tokens.input_tokens or 0


def _length(message: Message) -> int:
    return _input(sum_of(message.counted.parts))


def _rates(message: Message) -> tuple[Terms, int]:
    """Equal for messages whose output has one price."""
    return message.counted.terms, sum(_length(message) > threshold for threshold in _LONG_CONTEXTS)
