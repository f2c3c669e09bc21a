"""Adds and subtracts the usage of several calls."""

from collections import Counter
from collections.abc import Iterable

from runcap_metering.usage import Count, Part, part, total_of

NOTHING = Part(Count.of(0, 0), one_call=False)


def is_empty(usage: Part) -> bool:
    return not (usage.tokens.tokens or usage.details)


def disjoint_figures(usage: Part) -> tuple[int, int, int, int]:
    """The input that met no cache, the output, the cache reads and the cache writes."""
    _, input, output, read, written = (amount or 0 for amount in usage.tokens)
    return input - read - written, output, read, written


def sum_of(parts: Iterable[Part]) -> Part:
    parts = [NOTHING, *parts]
    details: Counter[str] = Counter()
    for each in parts:
        details.update(each.details)
    return Part(total_of(parts), dict(details), one_call=False)


def excess(whole: Part, known: Part) -> Part:
    """What each figure of the whole has beyond the known one."""
    pairs = zip(disjoint_figures(whole), disjoint_figures(known), strict=True)
    fresh, output, read, written = (max(ours - theirs, 0) for ours, theirs in pairs)
    count = Count.of(fresh + read + written, output, read, written)
    if whole.tokens.input_tokens is None or known.tokens.input_tokens is None:
        count = Count(max(whole.tokens.tokens - known.tokens.tokens, 0))
    details = {name: max(amount - known.details.get(name, 0), 0) for name, amount in whole.details.items()}
    return part(count, details)._replace(one_call=False)


def covers(whole: Part, other: Part) -> bool:
    """Whether it has at least as many tokens of each kind."""
    return not excess(other, whole).tokens.tokens
