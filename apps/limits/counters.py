"""The counters that limits are judged by. Their measures and groups are stored, as the keys of running totals."""

from functools import lru_cache

from apps.counters.counter import Counter, Window
from apps.limits.rules import Cap, Spend, Subject


def used_counter(cap: Cap, window: Window) -> Counter:
    return Counter("used", str(cap.id), window)


def _held_for(measure: str, subject: Subject) -> Counter:
    return Counter(measure, f"{subject.scope}:{subject.id}")


@lru_cache(maxsize=4096)
def reserved_counters(subject: Subject) -> dict[str, Counter]:
    """For each spending kind. An open reservation counts against whichever of the subject's limits stand now."""
    return {kind: _held_for(f"reserved-{kind}", subject) for kind in Spend._fields}


@lru_cache(maxsize=4096)
def running_counter(subject: Subject) -> Counter:
    return _held_for("running", subject)


@lru_cache(maxsize=4096)
def waiting_counter(subject: Subject) -> Counter:
    return _held_for("waiting", subject)


@lru_cache(maxsize=4096)
def waiting_bytes_counter(subject: Subject) -> Counter:
    return _held_for("waiting-bytes", subject)
