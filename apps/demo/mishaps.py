"""What went outside the rules in the sample company's month, for the exceptions report."""

from collections.abc import Callable
from datetime import timedelta

import msgspec

from apps.core import clock
from apps.demo.catalogue import GPT, SONNET
from apps.engine.commands import Command
from apps.engine.dispatch import submit_all
from apps.policies import bodies as decisions
from apps.policies.operations import DECIDE, OUTCOME
from apps.policies.services import resolve_hold
from apps.runs import bodies
from apps.runs.enforcement import lifecycle
from apps.runs.enforcement.context import RunContext
from apps.runs.operations import CALL, FINISH, HEARTBEAT, START
from apps.workspaces.access import Access

_LEASE = timedelta(seconds=30)
_REPORT = bodies.Report(model=SONNET, step="draft", input_tokens=2_840_000, output_tokens=163_000)
_UNPRICED = bodies.Report(model="acme-support-finetune", step="draft", input_tokens=210_000, output_tokens=18_000)


def changes(runner: Access, admin: Access) -> dict[int, Callable[[], object]]:
    """By how many days ago they happened."""
    unreported = bodies.CallRequest(id="call-1", model=GPT, estimated_tokens=950_000)
    return {
        19: lambda: submit_all(runner, [_start("case-3071", unchecked=True), _finish("case-3071", _REPORT)]),
        16: lambda: _refund(runner, "refund-7731", 900_000, reported=True),
        12: lambda: _revive(runner, "case-3112"),
        10: lambda: submit_all(runner, [_start("case-3140"), _finish("case-3140")]),
        8: lambda: _outgrow_a_reservation(runner, "dispute-2290"),
        6: lambda: submit_all(
            runner, [_start("case-3188"), Command(CALL, unreported, "case-3188"), _finish("case-3188")]
        ),
        4: lambda: _resolve_by_hand(runner, admin, "refund-8054"),
        3: lambda: submit_all(runner, [_start("case-3215"), _finish("case-3215", _UNPRICED)]),
    }


def _start(run_id: str, *, unchecked: bool = False) -> Command:
    lease = int(_LEASE.total_seconds())
    return Command(START, bodies.Start(workflow="support/replies", id=run_id, lease_seconds=lease, unchecked=unchecked))


def _finish(run_id: str, report: bodies.Report | None = None) -> Command:
    return Command(FINISH, bodies.Finish(outcome="completed", report=report), run_id)


def _revive(runner: Access, run_id: str) -> None:
    def let_the_lease_run_out(ctx: RunContext) -> None:
        if run := ctx.store.run(run_id):
            lifecycle.time_out(ctx, run)

    submit_all(runner, [_start(run_id)])
    with clock.set_to(clock.now() + 2 * _LEASE):
        RunContext.transact(runner.workspace_id, let_the_lease_run_out)
        submit_all(runner, [Command(HEARTBEAT, bodies.Heartbeat(), run_id), _finish(run_id, _REPORT)])


def _outgrow_a_reservation(runner: Access, run_id: str) -> None:
    start = bodies.Start(workflow="payments/disputes", id=run_id)
    call = bodies.CallRequest(id="call-1", model=SONNET, estimated_tokens=3_500_000)
    report = bodies.Report(id="call-1", model=SONNET, step="gather", input_tokens=4_180_000, output_tokens=96_000)
    submit_all(runner, [Command(START, start), Command(CALL, call, run_id), _finish(run_id, report)])


def _refund(runner: Access, decision_id: str, amount: int, *, reported: bool) -> None:
    attributes = {"customer": f"cus_{decision_id[-4:]}", "amount": amount, "currency": "GBP"}
    request = decisions.Decide(
        id=decision_id, action="refund.create", attributes=msgspec.Raw(msgspec.json.encode(attributes))
    )
    outcome = msgspec.convert({"outcome": "success" if reported else "unknown"}, decisions.OutcomeReport)
    submit_all(runner, [Command(DECIDE, request), Command(OUTCOME, outcome, decision_id)])


def _resolve_by_hand(runner: Access, admin: Access, decision_id: str) -> None:
    _refund(runner, decision_id, 4_999, reported=False)
    resolve_hold(admin, decision_id, "success", "The refund is on the bank statement.")
