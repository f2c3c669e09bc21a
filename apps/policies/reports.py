"""What a decision keeps of its reports, beyond the latest outcome."""

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

import msgspec

from apps.policies.attributes import Attributes, Path, number_in, parts_of

MOST_EARLIER_OUTCOMES = 20
MOST_EXCESSES = 20
_MOST_VALUES_COMPARED = 10_000  # they are compared under the lock


class EarlierOutcome(msgspec.Struct):
    outcome: str
    at: datetime


class Excess(msgspec.Struct):
    """An amount that a success reported above what the request had asked for."""

    attribute: str
    asked: int | float
    reported: int | float

    def __str__(self) -> str:
        return f"{self.attribute} was {self.reported:,}, not {self.asked:,}"


Pair = tuple[Path, int | float | None, int | float | None]


def excesses(paths: Iterable[Path], asked: Attributes, reported: Attributes, *, everywhere: bool) -> list[Excess]:
    """Those at `paths` come first. With `everywhere`, every other number that both have is compared too."""
    pairs: list[Pair] = [(path, asked.number_at(path), reported.number_at(path)) for path in paths]
    if everywhere:
        pairs += _pairs(asked.text, reported.text)
    above = {
        path: (before, after)
        for path, before, after in pairs
        if before is not None and after is not None and after > before
    }
    return [Excess(".".join(path)[:200], *above[path]) for path in islice(above, MOST_EXCESSES)]


def _pairs(asked: bytes, reported: bytes) -> Iterator[Pair]:
    """The values that differ, outermost first."""
    waiting: deque[tuple[Path, bytes, bytes]] = deque([((), asked, reported)])
    room = _MOST_VALUES_COMPARED
    while waiting:
        path, before, after = waiting.popleft()
        if before == after:
            continue
        yield path, number_in(before), number_in(after)
        if room and before[:1] == after[:1]:
            old, new = parts_of(before, room), parts_of(after, room)
            for key in islice((key for key in new if key in old), room):
                waiting.append(((*path, key), bytes(old[key]), bytes(new[key])))
                room -= 1
