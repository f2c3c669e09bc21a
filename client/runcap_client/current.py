"""The run that the present thread or task is in, as the metering code sees it."""

from collections.abc import Callable
from contextvars import ContextVar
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


current_run: ContextVar[MeteredRun | None] = ContextVar("runcap_run", default=None)
# A pool's worker may outlive the run that it was forked in, and then work for another.
in_forked_child(lambda: current_run.set(None))

# The run that `runcapctl run` started this process in is no thread's current run. Each client attaches to it.
process_runs: WeakSet[MeteredRun] = WeakSet()
