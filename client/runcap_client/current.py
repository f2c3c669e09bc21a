"""The run that the present thread or task is in."""

from contextvars import ContextVar
from typing import TYPE_CHECKING
from weakref import WeakSet

if TYPE_CHECKING:
    from runcap_client.runs import Run

current_run: "ContextVar[Run | None]" = ContextVar("runcap_run", default=None)

# The run that `runcapctl run` started this process in is no thread's current run. Each client attaches to it.
process_runs: "WeakSet[Run]" = WeakSet()
