"""The engine for decisions, and the operations that it offers."""

import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import msgspec

from apps.core.errors import NotFound
from apps.engine.commands import Answer, Command, Operation, in_batches
from apps.engine.expiry import Expiry, expiries
from apps.engine.unit_of_work import SECONDS_FOR_COMMANDS, UnitOfWork
from apps.policies import bodies, rules
from apps.policies.answers import answer_for, may_read
from apps.policies.enforcement import handlers, lifecycle
from apps.policies.enforcement.context import DecisionContext, overdue
from apps.policies.models import Decision
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

MOST_EXPIRED_AT_ONCE = 250
_MOST_READ_AHEAD = 10_000  # groups

_ON_A_DECISION: dict[str, tuple[Permission, Callable[[DecisionContext, Access, Any, Any], None]]] = {
    "outcome": (Permission.DECISION_REQUEST, handlers.outcome),
    "claim": (Permission.DECISION_REQUEST, handlers.claim),
    "execution": (Permission.DECISION_REQUEST, handlers.execution),
    "approval": (Permission.DECISION_APPROVE, handlers.approval),
}


class DecisionEngine:
    def __init__(self, work: UnitOfWork, commands: Sequence[Command]) -> None:
        self._ctx = DecisionContext(work)
        self._cases: dict[int, list[rules.Case]] = {}  # by the identity of the body
        expired = overdue(work.lock, MOST_EXPIRED_AT_ONCE)
        lifecycle.expire(self._ctx, expired)
        if len(expired) == MOST_EXPIRED_AT_ONCE:  # no decision may be made on capacity that is no longer held
            work.is_catching_up = True
        else:
            self._read_ahead(commands)

    def _read_ahead(self, commands: Sequence[Command]) -> None:
        """Only saves queries: the handlers would read the same rows one command at a time."""
        ctx = self._ctx
        ctx.load(decision_id for _, body, target in commands if (decision_id := target or body.id))
        shares: list[rules.Share] = []
        deadline = time.thread_time() + SECONDS_FOR_COMMANDS / 2  # filters are evaluated here
        for _, body, target in commands:
            if len(shares) > _MOST_READ_AHEAD or time.thread_time() > deadline:
                break
            if known := (target or body.id) and ctx.decision(target or body.id):
                shares += known.shares if target else []
            elif target is None:
                cases = self._cases[id(body)] = self._cases_for(body)
                shares += [share for case in cases for share in case.shares.values()]
        ctx.load_counters(shares)

    def _cases_for(self, body: bodies.Decide) -> list[rules.Case]:
        return rules.cases_for(self._ctx.published.policies, body.action, body.given)

    def apply(self, command: Command, access: Access) -> Answer:
        if command.target is None:
            return self._decide(access, command.body)
        permission, handle = _ON_A_DECISION[command.operation.name]
        access.require(permission)
        decision = self._ctx.decision(command.target)
        if decision is None:
            raise NotFound(f"There is no decision {command.target!r}.")
        handle(self._ctx, access, decision, command.body)
        return Answer(200, answer_for(decision, in_full=may_read(access, decision)))

    def _decide(self, access: Access, body: bodies.Decide) -> Answer:
        access.require(Permission.DECISION_REQUEST)
        if body.id and (decision := self._ctx.decision(body.id)):
            handlers.require_same_request(decision, body)
            status = 200
        else:
            cases = self._cases.pop(id(body), None) or self._cases_for(body)
            decision, status = handlers.decide(self._ctx, access, body, cases), 201
        answer = answer_for(decision)
        answer.attributes = answer.attributes or msgspec.Raw(body.given.text)
        return Answer(status, answer)


def _expire(ctx: DecisionContext, ids: list[int], until: datetime) -> None:
    """No answer depends on this. It sends the events on time, and spares the next decision the writing."""
    lifecycle.expire(ctx, [each for each in overdue(ctx.lock, len(ids)) if each.due_at and each.due_at <= until])


expiries.append(Expiry({Decision: "pk"}, DecisionContext, _expire, is_final=True))

DECIDE = in_batches(Operation("decide", bodies.Decide, DecisionEngine))
OUTCOME = in_batches(Operation("outcome", bodies.OutcomeReport, DecisionEngine, "decision"))
APPROVAL = Operation("approval", bodies.Approval, DecisionEngine, "decision")
CLAIM = Operation("claim", bodies.Claim, DecisionEngine, "decision")
EXECUTION = Operation("execution", bodies.Execution, DecisionEngine, "decision")
