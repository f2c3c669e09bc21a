"""Works counters out again from the records behind them, to check what is stored or to replace it."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec

from apps.counters import rolling, totals
from apps.counters.counter import Counter
from apps.counters.counters import Counters
from apps.workspaces.locks import Lock, LockState


class Recount(NamedTuple):
    # New ones, in which an app has held and settled all that its records say. Rolling counters need only their
    # holds, because their settlements are the record.
    counters: Counters
    # Those with a window that are judged now. A rolling one stands for all of its groups.
    in_force: Collection[Counter]
    name: Callable[[Counter], str] = totals.key_of


def differences(lock: LockState, *recounts: Recount) -> list[str]:
    stored, found = Counters(lock), []
    stored.available = True
    left_over = set(totals.holding(lock.workspace_id))
    for right, in_force, name in recounts:
        counters = {*in_force, *right.held_changes}
        for counter in (each for each in in_force if each.is_rolling):
            counters.update(rolling.holding(counter))
            for row, shown, counted in rolling.wrongly_settled(counter, lock.now):
                found.append(
                    _difference(name(msgspec.structs.replace(counter, group=row.group_json)), "settled", shown, counted)
                )
        stored.load(counters)
        left_over -= counters
        for counter in counters:
            if (held := stored.held(counter)) != right.held_changes.get(counter, 0):
                found.append(_difference(name(counter), "held", held, right.held_changes.get(counter, 0)))
            if not counter.is_rolling and (settled := stored.settled(counter)) != right.settled_changes.get(counter, 0):
                found.append(_difference(name(counter), "settled", settled, right.settled_changes.get(counter, 0)))
    stored.load(left_over)
    found += [_difference(totals.key_of(each), "held", held, 0) for each in left_over if (held := stored.held(each))]
    return sorted(found)


def _difference(name: str, amount: str, stored: int, right: int) -> str:
    return f"{name}: {amount} is {stored:,}, but should be {right:,}"


def rebuild(lock: Lock, *sources: Callable[[LockState], Recount]) -> None:
    """All calendar counters are replaced, so the sources must include every app that has some."""
    totals.clear(lock.workspace_id)
    for source in sources:
        right, in_force, _ = source(lock)
        for counter in (each for each in in_force if each.is_rolling):
            rolling.reset(counter, lock.now)
        right.available = True
        right.flush(lock)
