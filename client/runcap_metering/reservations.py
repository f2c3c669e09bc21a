"""How much of the room under its limits a call gets. The server decides by this, and in an outage the client does."""

from typing import NamedTuple

PER = 10**6  # a rate is in nano-dollars for this many tokens, searches or seconds
# Enough for nearly any answer. A call waits for this much, and takes more only where there is room to spare.
AMPLE_OUTPUT = 16_000


class CallRates(NamedTuple):
    """The most that a call can cost: an amount whatever it writes, and a rate for its output."""

    fixed: int
    output: int

    def cost(self, output_tokens: int) -> int:
        return rounded_up(self.fixed + self.output * output_tokens)

    def output_within(self, room: int, wanted: int) -> int:
        return (room * PER - self.fixed) // self.output if self.output else wanted * 2


def share_of_output(wanted: int, least: int, unspent: int, free: int) -> int:
    """`unspent` output fits under every limit, and `free` output fits beside the other calls' reservations too."""
    return max(least, min(wanted, AMPLE_OUTPUT, unspent), min(wanted, free // 2))


def rounded_up(millionths: int) -> int:
    return -(-millionths // PER)
