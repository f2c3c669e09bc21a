"""The run that the present thread or task is in."""

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runcap_client.runs import Run

current_run: "ContextVar[Run | None]" = ContextVar("runcap_run", default=None)
