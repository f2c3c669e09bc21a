"""Which counters lose their counts when a draft replaces the published policy."""

from typing import Any

import msgspec

from apps.policies.conditions.outline import tokens_of
from apps.policies.definitions import Counter, Definition


class Restart(msgspec.Struct):
    counter: str
    because: str


def _meaning(counter: Counter, policy: Definition) -> dict[str, Any]:
    """What its counts stand for. Neither the order of a list nor the spacing of a filter is part of that."""
    return {
        "measure": counter.measure,
        "field": counter.field,
        "unit": counter.unit,
        "grouping": set(counter.group_by),
        "filter": [token.text for token in tokens_of(counter.filter or "")],
        "window": counter.window_seconds,
        "contributing actions": set(counter.actions or policy.actions),
    }


def restarts_between(published: Definition | None, draft: Definition) -> list[Restart]:
    if published is None:
        return []
    before = {counter.name: _meaning(counter, published) for counter in published.counters}
    after = {counter.name: _meaning(counter, draft) for counter in draft.counters}
    gone = [name for name in before if name not in after]
    restarts = []
    for name, meaning in after.items():
        if name in before:
            if changed := [aspect for aspect, value in meaning.items() if before[name][aspect] != value]:
                listed = " and ".join(filter(None, [", ".join(changed[:-1]), changed[-1]]))
                restarts.append(Restart(name, f"Its {listed} changed."))
        elif former := next((old for old in gone if before[old] == meaning), None):
            gone.remove(former)
            restarts.append(Restart(name, f"It was renamed from {former}."))
    return restarts + [Restart(name, "It was removed or renamed, so its counts are dropped.") for name in gone]
