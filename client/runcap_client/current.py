"""The run that the present thread or task is in, as the metering code sees it."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet

from runcap_client.calls import Call
from runcap_client.forks import in_forked_child
from runcap_client.states import Json, RunState
from runcap_client.steps import Steps

if TYPE_CHECKING:
    from runcap_metering.prompts import History


class MeteredRun(Protocol):
    """The part of `Run` that metering uses. `Run` imports metering, so metering cannot import `Run`."""

    id: str
    open_calls: dict[str, Call]

    @property
    def stopped(self) -> RunState | None: ...

    @property
    def history(self) -> "History": ...

    def reserve(
        self, model: str, reservation: Json, step: str | None, while_waiting: Callable[[], Steps[None]] | None = None
    ) -> Steps[Call]: ...


_GENERATOR = 0x20 | 0x200  # CO_GENERATOR and CO_ASYNC_GENERATOR of `inspect`, which is slow to import


class Scope:
    """A run's `with` block.

    A context variable alone would mix up generators that yield inside their blocks, because a generator shares the
    context of whoever steps it. So a block that is on the stack takes precedence over a suspended generator's.
    """

    def __init__(self, run: MeteredRun, frame: FrameType) -> None:
        # Entered through a context manager or an ExitStack, the block is their caller's.
        while frame.f_back and "contextlib" in (_module_of(frame), _module_of(frame.f_back)):
            frame = frame.f_back
        self.run = run
        self._frame: FrameType | None = frame
        self._outer, self._inside = _scope.get(), _innermost_on_the_stack()
        self.is_in_generator = bool(frame.f_code.co_flags & _GENERATOR)
        _open_scopes[frame] = self
        _scope.set(self)

    def close(self) -> None:
        if self._frame and _open_scopes.get(self._frame) is self:
            del _open_scopes[self._frame]
            if self._inside and self._inside._frame is self._frame:
                _open_scopes[self._frame] = self._inside
        self._frame = None  # or a context that outlives the block would keep its variables alive
        scope = _scope.get()
        while scope and not scope._frame:
            scope = scope._outer
        _scope.set(scope)

    def is_inside(self, other: "Scope") -> bool:
        return self is other or bool(self._inside and self._inside.is_inside(other))


_scope: ContextVar[Scope | None] = ContextVar("runcap_scope", default=None)
_open_scopes: dict[FrameType, Scope] = {}


def current_run() -> MeteredRun | None:
    scope, on_stack = _scope.get(), _innermost_on_the_stack()
    if on_stack and (
        (scope and scope.is_in_generator) or (on_stack.is_in_generator and not (scope and scope.is_inside(on_stack)))
    ):
        return on_stack.run
    return scope.run if scope else None


def _innermost_on_the_stack() -> Scope | None:
    """Within this task: the frames below the event loop are those of whoever runs it."""
    frame: FrameType | None = sys._getframe()
    while frame and _module_of(frame) != "asyncio.events":
        if scope := _open_scopes.get(frame):
            return scope
        frame = frame.f_back
    return None


def _module_of(frame: FrameType) -> object:
    return frame.f_globals.get("__name__")


def _leave_every_run() -> None:
    """A pool's worker may outlive the run that it was forked in, and then work for another."""
    _scope.set(None)
    _open_scopes.clear()


in_forked_child(_leave_every_run)

# The run that `runcapctl run` started this process in is no thread's current run. Each client attaches to it.
process_runs: WeakSet[MeteredRun] = WeakSet()
