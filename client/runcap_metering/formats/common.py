"""What the formats' readers share."""

from collections.abc import Mapping

from runcap_metering.usage import NO_DETAILS, Count, Part

# The figure that each detail is a part of. Fees, such as those for searches, are part of none.
_WHOLES = (
    ("input_", "input_tokens"),
    ("output_", "output_tokens"),
    ("cache_write_", "cache_write_tokens"),
    ("cache_", "cache_read_tokens"),
)


def with_total(
    input: int | None, output: int | None, total: int | None, read: int | None, written: int | None
) -> Count | None:
    """A total above its parts holds output that is billed and not itemised, such as some servers' reasoning."""
    if input is None and output and total:
        input = max(total - output, 0)
    if input is None and (output is None or total is not None):
        return None if total is None else Count(max(total, output or 0))
    input = input or 0
    return Count.of(input, max(output or 0, (total or 0) - input), read or 0, written or 0)


def disjoint(fresh: int | None, output: int | None, read: int | None, written: int | None) -> Count | None:
    """For providers whose input leaves out what was read from the cache or written to it."""
    if (fresh, output, read, written) == (None,) * 4:
        return None
    read, written = read or 0, written or 0
    return Count.of((fresh or 0) + read + written, output or 0, read, written)


def part(count: Count, details: Mapping[str, float | None], model: str | None = None) -> Part:
    """Leaves out the zeros, and holds each detail to the figure that it is a part of."""
    kept = {}
    for name, amount in details.items():
        if amount and name.endswith("_tokens"):
            amount = min(amount, next(getattr(count, whole) for start, whole in _WHOLES if name.startswith(start)) or 0)
        if amount:
            kept[name] = amount
    return Part(count, kept or NO_DETAILS, model)
