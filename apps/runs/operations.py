"""The engine for runs, and the operations that it offers."""

from collections.abc import Callable, Sequence
from typing import Any

from apps.core.errors import NotFound
from apps.core.statements import one_round_trip
from apps.engine.commands import Answer, Command, Operation, in_batches
from apps.engine.unit_of_work import UnitOfWork
from apps.limits.rules import Cap
from apps.runs import bodies
from apps.runs.answers import RunAnswer
from apps.runs.enforcement import consequences, handlers
from apps.runs.enforcement.context import RunContext
from apps.runs.enforcement.room import room_of
from apps.runs.enforcement.store import ReportKey
from apps.runs.models import Run
from apps.workspaces.access import Access

_ON_A_RUN: dict[str, Callable[..., RunAnswer]] = {
    "call": handlers.call,
    "usage": handlers.usage,
    "heartbeat": handlers.heartbeat,
    "finish": handlers.finish,
    "stop": handlers.stop,
}


class RunEngine:
    def __init__(self, work: UnitOfWork, commands: Sequence[Command]) -> None:
        self._ctx = RunContext(work)
        # If an edit made room, those who were waiting come before anyone in this transaction.
        consequences.follow_through(self._ctx)
        self._read_ahead(commands)

    def _read_ahead(self, commands: Sequence[Command]) -> None:
        """Only saves queries: the handlers would read the same rows one command at a time."""
        ctx = self._ctx
        paths = {body.workflow for _, body, target in commands if target is None}
        workflows = [handlers.workflow_at(ctx.configuration, path) for path in paths]
        with one_round_trip():
            ctx.store.load_runs(run_id for _, body, target in commands if (run_id := target or body.id))
            ctx.meter.load_caps(
                {cap for workflow in workflows if workflow and not workflow.supervisor for cap in workflow.active_caps}
            )
        self._read_for_runs([(body, run) for _, body, target in commands if target and (run := ctx.store.run(target))])

    def _read_for_runs(self, bodies_and_runs: Sequence[tuple[Any, Run]]) -> None:
        ctx, configuration = self._ctx, self._ctx.configuration
        caps: set[Cap] = set()
        reports: list[ReportKey] = []
        for body, run in bodies_and_runs:
            use: Any = body.report if isinstance(body, bodies.Finish) else body
            if isinstance(use, bodies.CallRequest | bodies.Report):
                model = configuration.resolver.resolve(use.model) if use.model else None
                caps.update(ctx.workflow_of(run).spending_caps, configuration.model_caps(model.id if model else None))
                if report_id := (use.id if use is body else handlers.last_report_id(use)):  # type: ignore[arg-type]
                    reports.append((run.id, report_id))
        if caps or reports:
            with one_round_trip():
                ctx.meter.load_caps(caps)
                ctx.store.load_reports(reports)

    def apply(self, command: Command, access: Access) -> Answer:
        answer = self._handle(command, access)
        if getattr(command.body, "with_room", False) and (run := self._ctx.store.run(answer.body.id)):
            answer.body.room = room_of(self._ctx, run, command.body)
        return answer

    def _handle(self, command: Command, access: Access) -> Answer:
        run_id = command.target or command.body.id
        run = self._ctx.store.run(run_id) if run_id else None
        consequences.before_command(self._ctx, run)
        if command.target is None:
            return handlers.start(self._ctx, access, command.body)
        if run is None:
            raise NotFound(f"There is no run {command.target!r}.")
        return Answer(200, _ON_A_RUN[command.operation.name](self._ctx, access, run, command.body))


START = in_batches(Operation("start", bodies.Start, RunEngine))
CALL = in_batches(Operation("call", bodies.CallRequest, RunEngine, "run"))
USAGE = in_batches(Operation("usage", bodies.UsageRequest, RunEngine, "run"))
HEARTBEAT = in_batches(Operation("heartbeat", bodies.Heartbeat, RunEngine, "run"))
FINISH = in_batches(Operation("finish", bodies.Finish, RunEngine, "run"))
STOP = Operation("stop", bodies.Stop, RunEngine, "run")
