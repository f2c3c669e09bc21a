"""A forked child has none of its parent's threads, and must not take over their locks or their work."""

import os
from collections.abc import Callable
from weakref import WeakSet

_instances: "WeakSet[PerProcess]" = WeakSet()


class PerProcess:
    """Has state that `reset` makes: at first, and again in each forked child."""

    def __init__(self) -> None:
        self.reset()
        _instances.add(self)

    def reset(self) -> None:
        raise NotImplementedError


def _reset_all() -> None:
    for instance in list(_instances):
        instance.reset()


def in_forked_child(function: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(after_in_child=function)


in_forked_child(_reset_all)
