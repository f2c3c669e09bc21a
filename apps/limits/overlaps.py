"""Why one limit can never be reached, because another always fills first."""

from collections.abc import Iterable

from apps.limits.matrix import Period
from apps.limits.rules import Cap, allowance, amount

_LENGTH = {period: rank for rank, period in enumerate(Period)}
# The most windows of one period that a window of a longer one can touch.
_WINDOWS_IN = {(Period.DAY, Period.WEEK): 7, (Period.DAY, Period.MONTH): 31, (Period.WEEK, Period.MONTH): 6}
_MOST_NAMED_BELOW = 3


def overlaps(
    cap: Cap, siblings: Iterable[Cap], above: Iterable[Cap], below: Iterable[Cap], *, saved_names: bool = False
) -> list[str]:
    """A sentence for each overlap of `cap`. The API knows limits by their `saved_names`."""

    def name(other: Cap) -> str:
        return other.name if saved_names else other.shown_name

    def comparable(others: Iterable[Cap]) -> list[Cap]:
        return [other for other in others if other.kind == cap.kind and other.enabled]

    warnings = []
    for other in comparable(siblings):
        if other.period == cap.period:
            continue
        if _fills_first(other, cap):
            warnings.append(
                f"“{name(other)}” allows only {allowance(other)}{_adding_up(other, cap)}, "
                "so it fills before this limit does."
            )
        elif _fills_first(cap, other):
            warnings.append(_out_of_reach(name(other), other, cap))
    warnings += [
        f"“{name(other)}” allows only {allowance(other)} for the whole {other.subject.scope}{_adding_up(other, cap)}, "
        "so it fills before this limit does."
        for other in comparable(above)
        if _fills_first(other, cap)
    ]
    beaten = [other for other in comparable(below) if cap.enabled and _fills_first(cap, other)]
    named = beaten if len(beaten) <= _MOST_NAMED_BELOW + 1 else beaten[:_MOST_NAMED_BELOW]
    warnings += [_out_of_reach(other.subject.with_path(name(other)), other, cap) for other in named]
    if more := len(beaten) - len(named):
        warnings.append(f"This limit also fills before {more:,} more limits under it.")
    return warnings


def _fills_first(first: Cap, other: Cap) -> bool:
    """`first` is on the subject of `other`, or above it."""
    if _LENGTH[first.period] < _LENGTH[other.period]:
        windows = _WINDOWS_IN.get((first.period, other.period))
        return windows is not None and first.maximum * windows < other.maximum
    if first.subject == other.subject:
        return first.maximum <= other.maximum
    return first.maximum < other.maximum


def _adding_up(first: Cap, other: Cap) -> str:
    windows = _WINDOWS_IN.get((first.period, other.period))
    return f", which is at most {amount(first.kind, first.maximum * windows)} in a {other.period}" if windows else ""


def _out_of_reach(name: str, other: Cap, cap: Cap) -> str:
    if total := _adding_up(cap, other):
        return f"“{name}” allows {allowance(other)}. This limit allows {allowance(cap)}{total}, so it fills first."
    return f"“{name}” allows {allowance(other)}, so this limit fills before it does."
