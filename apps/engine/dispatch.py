"""Applies commands under the workspace's lock.

The web server queues each workspace's requests, and one thread applies all that are queued in one transaction: one
wait for the lock, one read, one write and one sync to disk. Nobody is answered before that transaction is committed.
"""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from apps.core.database import as_outage
from apps.core.errors import Busy, NotAuthenticated, NotFound, Refusal, Unavailable
from apps.core.threads import in_thread
from apps.engine.commands import Answer, Command
from apps.engine.unit_of_work import UnitOfWork
from apps.workspaces.access import Access, confirmed
from apps.workspaces.locks import Lock, transact

logger = logging.getLogger(__name__)

Result = Answer | Refusal
Outcome = list[Result] | Exception

# Once a transaction holds this many commands, later requests wait for the next.
_ENOUGH_COMMANDS = 1000
_REMEMBER_STALL_SECONDS = 1


@dataclass(eq=False, slots=True)
class Submission:
    """One request's commands, applied in order in as many transactions as they fill. A refusal affects only its own."""

    access: Access
    commands: Sequence[Command]  # those that are still to be applied
    resumes_in_thread: bool = False
    _results: list[Result] = field(default_factory=list)

    def result(self) -> list[Result]:
        """In transactions of its own, or in the caller's."""
        while self._has_more_after(_apply_alone(self)):
            pass
        return self._results

    async def aresult(self) -> list[Result]:
        """In transactions that it shares with the workspace's other waiting requests."""
        while self._has_more_after(await _queue_of(self.access.workspace_id).add(self)):
            pass
        return self._results

    def _has_more_after(self, outcome: Outcome) -> bool:
        if isinstance(outcome, Exception):
            refusal = outcome if isinstance(outcome, Refusal) else as_outage(outcome)
            if not (self._results and refusal):
                raise outcome
            outcome = [refusal] * len(self.commands)  # the caller must learn that the earlier ones were applied
        self._results += outcome
        self.commands = self.commands[len(outcome) :]
        return bool(self.commands)


def submit(access: Access, command: Command) -> Answer:
    return only_answer(submit_all(access, [command]))


def submit_all(access: Access, commands: Sequence[Command]) -> list[Result]:
    return Submission(access, commands).result()


def only_answer(results: list[Result]) -> Answer:
    (result,) = results
    if isinstance(result, Refusal):
        raise result
    return result


class _Queue:
    """A workspace's requests that have no outcome yet. The event loop changes it; the applying thread only reads it."""

    def __init__(self, workspace_id: int) -> None:
        self.workspace_id = workspace_id
        self.waiting: deque[tuple[Submission, asyncio.Future[Outcome]]] = deque()
        # The last attempt did not get the lock in time. Until one does, one request at a time keeps trying and the rest
        # are refused at once, or they would use up the concurrency limit that other workspaces need.
        self.stalled = _stalls.pop(workspace_id, 0) > time.monotonic()
        self._task = asyncio.create_task(self._drain())

    def add(self, submission: Submission) -> "asyncio.Future[Outcome]":
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        if self.waiting and self.stalled:
            future.set_result(Busy())
        else:
            self.waiting.append((submission, future))
        return future

    async def _drain(self) -> None:
        while self.waiting:
            outcomes: Sequence[Outcome]
            try:
                outcomes = await in_thread(self._apply_front)
            except Exception as error:
                # All of them wait for the same lock, so nobody waits longer than one attempt after this.
                outcomes = [copy(error) for _ in self.waiting]
            for outcome in outcomes:
                if not (future := self.waiting.popleft()[1]).cancelled():
                    future.set_result(outcome)
        del _queues[self.workspace_id]
        if self.stalled:
            _stalls[self.workspace_id] = time.monotonic() + _REMEMBER_STALL_SECONDS

    def _apply_front(self) -> list[Outcome]:
        taken: list[Submission] = []

        def take_and_apply(lock: Lock) -> list[Outcome]:
            # Taken only now, so as to include those that came during the wait for the lock.
            taken[:] = taken or self._front()
            self.stalled = False
            return _apply(lock, taken)

        try:
            return transact(self.workspace_id, take_and_apply)
        except Exception as error:
            if outage := error if isinstance(error, Busy | Unavailable) else as_outage(error):
                logger.warning("Workspace %s answers %s: %s", self.workspace_id, outage.code, error)
                # Never for `unavailable`: on that answer clients may go unchecked, so it must not be out of date.
                self.stalled = not taken and isinstance(outage, Busy)
                raise copy(outage) from None
            # A fault in one request must not fail the others.
            return [_apply_alone(each) for each in taken] if len(taken) > 1 else [error]

    def _front(self) -> list[Submission]:
        front, commands = [], 0
        for submission, _ in self.waiting.copy():
            front.append(submission)
            commands += len(submission.commands)
            if commands >= _ENOUGH_COMMANDS:
                break
        return front


_queues: dict[int, _Queue] = {}
# For workspaces whose queue ended in a stall: until when that is remembered.
_stalls: dict[int, float] = {}


def _queue_of(workspace_id: int) -> _Queue:
    if workspace_id not in _queues:
        _queues[workspace_id] = _Queue(workspace_id)
    return _queues[workspace_id]


def _apply_alone(submission: Submission) -> Outcome:
    try:
        return transact(submission.access.workspace_id, lambda lock: _apply(lock, [submission]))[0]
    except Exception as error:
        return error


def _apply(lock: Lock, submissions: Sequence[Submission]) -> list[Outcome]:
    by_engine = defaultdict(list)
    for submission in submissions:
        for command in submission.commands:
            by_engine[command.operation.engine].append(command)
    work = UnitOfWork(lock)
    engines = {start: start(work, commands) for start, commands in by_engine.items()}

    outcomes: list[Outcome] = []
    for submission in submissions:
        if outcomes and work.is_full:
            break  # the others keep their places
        try:
            access = confirmed(submission.access, lock)
        except (NotAuthenticated, NotFound) as refusal:
            outcomes.append(refusal)
            continue
        results: list[Result] = []
        for command in submission.commands:
            if not work.take_command():
                break
            try:
                results.append(engines[command.operation.engine].apply(command, access))
            except (Busy, Unavailable):
                raise
            except Refusal as refusal:
                results.append(refusal)
        outcomes.append(results)

    work.flush()
    return outcomes
