"""The engine for runs, and the operations that it offers."""

from collections.abc import Callable, Sequence
from typing import Any

from apps.core.errors import NotFound
from apps.core.statements import together
from apps.engine.commands import Answer, Command, Operation, in_batches
from apps.limits.rules import Cap
from apps.runs import bodies
from apps.runs.answers import RunAnswer
from apps.runs.enforcement import consequences, handlers
from apps.runs.enforcement.book import Book
from apps.runs.enforcement.store import ReportKey
from apps.runs.models import Run
from apps.workspaces.access import Access
from apps.workspaces.locks import Lock

_ON_A_RUN: dict[str, Callable[..., RunAnswer]] = {
    "call": handlers.call,
    "usage": handlers.usage,
    "heartbeat": handlers.heartbeat,
    "finish": handlers.finish,
    "stop": handlers.stop,
}


class RunEngine:
    def __init__(self, lock: Lock, commands: Sequence[Command]) -> None:
        self._book = Book(lock)
        # If an edit made room, those who were waiting come before anyone in this transaction.
        consequences.follow_through(self._book)
        self._read_ahead(commands)

    def _read_ahead(self, commands: Sequence[Command]) -> None:
        """Only saves queries: the handlers would read the same rows one command at a time."""
        book = self._book
        paths = {body.workflow for _, body, target in commands if target is None}
        routes = [handlers.route_at(book.configuration, path) for path in paths]
        with together():
            book.store.load_runs(run_id for _, body, target in commands if (run_id := target or body.id))
            book.meter.load_caps(
                {cap for route in routes if route and not route.supervisor for cap in route.active_caps}
            )
        self._read_for_runs([(body, run) for _, body, target in commands if target and (run := book.store.run(target))])

    def _read_for_runs(self, bodies_and_runs: Sequence[tuple[Any, Run]]) -> None:
        book, configuration = self._book, self._book.configuration
        caps: set[Cap] = set()
        reports: list[ReportKey] = []
        for body, run in bodies_and_runs:
            use: Any = body.report if isinstance(body, bodies.Finish) else body
            if isinstance(use, bodies.CallRequest | bodies.Report):
                model = configuration.resolver.resolve(use.model) if use.model else None
                caps.update(book.route(run).spending_caps, configuration.model_caps(model.id if model else None))
                if report_id := (use.id if use is body else handlers.last_report_id(use)):  # type: ignore[arg-type]
                    reports.append((run.id, report_id))
        if caps or reports:
            with together():
                book.meter.load_caps(caps)
                book.store.load_reports(reports)

    def apply(self, command: Command, access: Access) -> Answer:
        if command.target is None:
            return handlers.start(self._book, access, command.body)
        run = self._book.store.run(command.target)
        if run is None:
            raise NotFound(f"There is no run {command.target!r}.")
        return Answer(200, _ON_A_RUN[command.operation.name](self._book, access, run, command.body))

    def flush(self) -> None:
        self._book.flush()


START = in_batches(Operation("start", bodies.Start, RunEngine))
CALL = in_batches(Operation("call", bodies.CallRequest, RunEngine, "run"))
USAGE = in_batches(Operation("usage", bodies.Report, RunEngine, "run"))
HEARTBEAT = in_batches(Operation("heartbeat", bodies.Heartbeat, RunEngine, "run"))
FINISH = in_batches(Operation("finish", bodies.Finish, RunEngine, "run"))
STOP = Operation("stop", bodies.Stop, RunEngine, "run")
