"""What a decision keeps of its reports, beyond the latest outcome."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec

from apps.policies.attributes import Attributes, Path

MOST_EARLIER_OUTCOMES = 20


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


def excesses(paths: Iterable[Path], asked: Attributes, reported: Attributes) -> Iterator[Excess]:
    for path in paths:
        before, after = asked.number_at(path), reported.number_at(path)
        if before is not None and after is not None and after > before:
            yield Excess(".".join(path), before, after)
