"""What the formats' readers share."""

from runcap_metering.usage import Count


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
