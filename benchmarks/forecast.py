"""The forecast's error at the end of synthetic months, beside that of a straight line through the month so far.

python -m benchmarks.forecast [--months N] [--first-seed N]

Seeds below 10,000 are for tuning. Those that are reported by default are held out.
"""

import argparse
import random
from collections.abc import Callable
from statistics import fmean

from apps.usage.projection import WEEK, outlook

HELD_OUT = 10_000
ASKED_AFTER_DAYS = (5, 10, 15, 20, 25)
Shape = Callable[[random.Random, int], list[float]]


def _steady(chance: random.Random, days: int) -> list[float]:
    noise = chance.uniform(0.05, 0.35)
    return [chance.lognormvariate(0, noise) for _ in range(days)]


def _weekday_only(chance: random.Random, days: int) -> list[float]:
    first = chance.randrange(WEEK)
    return [amount * ((first + day) % WEEK < 5) for day, amount in enumerate(_steady(chance, days))]


def _growing(chance: random.Random, days: int) -> list[float]:
    rate = chance.uniform(1.01, 1.04)  # compound, which is not the shape that the forecast fits
    return [amount * rate**day for day, amount in enumerate(_steady(chance, days))]


def _bursty(chance: random.Random, days: int) -> list[float]:
    often = chance.uniform(0.05, 0.2)
    return [amount * (chance.uniform(3, 12) if chance.random() < often else 1) for amount in _steady(chance, days)]


SHAPES: dict[str, Shape] = {"steady": _steady, "weekday-only": _weekday_only, "growing": _growing, "bursty": _bursty}


def errors(shape: Shape, seeds: range, days_before: tuple[int, int] = (7, 70)) -> tuple[float, float]:
    """The mean absolute error of the forecast and of the line, as parts of the month's true total."""
    ours, lines = [], []
    for seed in seeds:
        chance = random.Random(seed)
        before, length = chance.randint(*days_before), chance.randint(28, 31)
        days = [round(amount * 1_000_000) for amount in shape(chance, before + length)]
        total = sum(days[before:])
        for elapsed in ASKED_AFTER_DAYS:
            used, ahead = sum(days[before : before + elapsed]), outlook(days[: before + elapsed])
            if ahead:
                ours.append(abs(used + sum(map(ahead.on, range(length - elapsed))) - total) / total)
                lines.append(abs(used * length / elapsed - total) / total)
    return fmean(ours), fmean(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=HELD_OUT)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.months)
    print(f"{'Months':<14}{'Earlier days':<14}{'Forecast':>10}{'Straight line':>15}{'Ratio':>7}")
    for label, days_before in (("7 to 70", (7, 70)), ("none", (0, 0))):
        for name, shape in SHAPES.items():
            ours, line = errors(shape, seeds, days_before)
            print(f"{name:<14}{label:<14}{ours:>10.1%}{line:>15.1%}{ours / line:>7.2f}")


if __name__ == "__main__":
    main()
