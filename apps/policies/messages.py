"""The sentences that explain a decision."""

from collections.abc import Sequence

from apps.policies.conditions.condition import condition
from apps.policies.definitions import Effect
from apps.policies.rules import Ruling

UNITS_OF_TIME = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}

_OPENINGS = {"allow": "Allowed", "require_approval": "Needs approval", "block": "Blocked"}
_MONITORED = {"require_approval": "would have asked for approval", "block": "would have blocked this"}
_MOST_REASONS = 5


def in_largest_unit(seconds: int) -> tuple[int, str]:
    # A rolling day reads better as 24 hours, which nobody takes for a calendar day.
    unit = next(
        name for name, size in UNITS_OF_TIME.items() if seconds % size == 0 and (name, seconds) != ("day", size)
    )
    return seconds // UNITS_OF_TIME[unit], unit


def window(seconds: int) -> str:
    number, unit = in_largest_unit(seconds)
    return f"{number:,} {unit}{'s' * (number != 1)}"


def group(values: dict[str, str]) -> str:
    return ", ".join(
        f"{name} {value if value.isprintable() and value else repr(value)}" for name, value in values.items()
    )


def explain(result: Effect, rulings: Sequence[Ruling]) -> str:
    objections = [ruling for ruling in rulings if ruling.verdict.verdict != "allow"]
    reasons = [_reason(r) for r in objections if r.verdict.mode == "enforce" and r.verdict.verdict == result]
    if not rulings:
        reasons = ["No policy covers this action."]
    reasons += [
        f"In monitor mode, policy {ruling.case.policy.definition.name} {_MONITORED[ruling.verdict.verdict]}."
        for ruling in objections
        if ruling.verdict.mode == "monitor"
    ]
    return " ".join([f"{_OPENINGS[result]}.", *reasons[:_MOST_REASONS]])


def _reason(ruling: Ruling) -> str:
    policy = ruling.case.policy.definition
    if ruling.verdict.error:
        return f"Policy {policy.name} cannot be evaluated: {ruling.verdict.error}."
    if ruling.rule is None:
        return f"No rule of policy {policy.name} matched, and this is its default."
    read = condition(ruling.rule.when).counter_names
    sentences = [f"Rule {ruling.rule.name} of policy {policy.name} matched."]
    for counter in policy.counters:
        if counter.name in read:
            values, share = ruling.verdict.counters[counter.name], ruling.case.shares[counter.name]
            unit = f" {counter.unit}" if counter.unit else ""
            whose = f" for {group(share.group)}" if share.group else ""
            more = f", and this asks for {values.delta:,} more" if values.delta else ""
            span = window(counter.window_seconds)
            sentences.append(f"Counter {counter.name} is at {values.current:,}{unit} over {span}{whose}{more}.")
    return " ".join(sentences)
