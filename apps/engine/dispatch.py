"""Applies commands under the workspace's lock.

Requests that arrive while this process is busy with their workspace form a line, and the first of them
applies the whole line in one transaction: one wait for the lock, one read, one write and one sync to disk.
Nobody is answered before that transaction is committed.
"""

import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from django.db import connection

from apps.core.database import as_outage, release_connection
from apps.core.errors import Busy, NotAuthenticated, NotFound, Refusal, Unavailable
from apps.engine.commands import Answer, Command
from apps.engine.unit_of_work import UnitOfWork
from apps.workspaces.access import Access, confirmed
from apps.workspaces.locks import Lock, transact

logger = logging.getLogger(__name__)

Result = Answer | Refusal

# Once a transaction holds this many commands, later requests wait for the next.
_ENOUGH_COMMANDS = 1000


def _closed_gate() -> threading.Lock:
    gate = threading.Lock()
    gate.acquire()
    return gate


@dataclass(eq=False, slots=True)
class _Request:
    access: Access
    commands: Sequence[Command]
    outcome: list[Result] | Exception | None = None
    # Opens when the request has its outcome, or has become the first in line.
    gate: threading.Lock = field(default_factory=_closed_gate)


# Each workspace's requests that have no outcome yet. The first one's thread is applying them.
_lines: dict[int, deque[_Request]] = {}
_lines_mutex = threading.Lock()
# Workspaces whose last attempt timed out: when, and why. One request at a time keeps trying, and the rest are
# refused at once, or they would take every thread from the workspaces that can be served.
_stalled: dict[int, tuple[float, Exception]] = {}
_STALL_IS_NEWS_SECONDS = 1


def submit(access: Access, command: Command) -> Answer:
    (result,) = submit_all(access, [command])
    if isinstance(result, Refusal):
        raise result
    return result


def submit_all(access: Access, commands: Sequence[Command]) -> list[Result]:
    """Applies the commands in order, in as many transactions as they fill. A refusal affects only its own command."""
    results = _submit_some(access, commands)
    while rest := commands[len(results) :]:
        try:
            results += _submit_some(access, rest)
        except Refusal as refusal:  # the caller must learn that the earlier ones were applied
            results += [refusal] * len(rest)
    return results


def _submit_some(access: Access, commands: Sequence[Command]) -> list[Result]:
    request = _Request(access, commands)
    if connection.in_atomic_block:  # the caller may yet roll back, so nobody else can be answered from here
        _apply_alone(request)
    else:
        _wait_in_line(request)
        if request.outcome is None:
            _lead(request)
    if isinstance(request.outcome, Exception):
        raise request.outcome
    assert request.outcome is not None
    return request.outcome


def _wait_in_line(request: _Request) -> None:
    with _lines_mutex:
        workspace_id = request.access.workspace_id
        line, stall = _lines.setdefault(workspace_id, deque()), _stalled.get(workspace_id)
        if stall and line:
            request.outcome = copy(stall[1])
            return
        if stall and time.monotonic() - stall[0] > _STALL_IS_NEWS_SECONDS:
            _stalled.pop(workspace_id, None)
        line.append(request)
        if len(line) == 1:
            return
    release_connection()  # or those who wait could hold every connection, and leave none for the first in line
    request.gate.acquire()


def _lead(leader: _Request) -> None:
    workspace_id = leader.access.workspace_id
    line = _lines[workspace_id]
    taken: list[_Request] = []

    def take_and_apply(lock: Lock) -> list[list[Result] | Exception]:
        # Taken only now, so as to include those who came during the wait for the lock.
        taken[:] = taken or _front_of(line)
        _stalled.pop(workspace_id, None)
        return _apply(lock, taken)

    try:
        outcomes = transact(workspace_id, take_and_apply)
        del taken[len(outcomes) :]  # those that it had no room for keep their places
        for request, outcome in zip(taken, outcomes, strict=True):
            request.outcome = outcome
    except Exception as error:
        if outage := error if isinstance(error, Busy | Unavailable) else as_outage(error):
            logger.warning("Workspace %s answers %s: %s", workspace_id, outage.code, error)
            # The whole line waits for the same lock, so nobody waits longer than one attempt after this.
            with _lines_mutex:
                if not taken:
                    _stalled[workspace_id] = time.monotonic(), copy(outage)
                taken[:] = line
            for request in taken:
                request.outcome = copy(outage)  # each thread gives its own a traceback
        elif len(taken) > 1:  # a fault in one request must not fail the others
            for request in taken:
                _apply_alone(request)
        else:
            taken[:] = [leader]
            leader.outcome = error
    finally:
        _pass_on(workspace_id, taken or [leader])


def _front_of(line: deque[_Request]) -> list[_Request]:
    front, commands = [], 0
    with _lines_mutex:
        for request in line:
            front.append(request)
            commands += len(request.commands)
            if commands >= _ENOUGH_COMMANDS:
                break
    return front


def _pass_on(workspace_id: int, finished: list[_Request]) -> None:
    with _lines_mutex:
        line = _lines[workspace_id]
        for _ in finished:
            line.popleft()
        if line:
            line[0].gate.release()
        else:
            del _lines[workspace_id]
    for request in finished[1:]:
        request.gate.release()


def _apply_alone(request: _Request) -> None:
    try:
        (request.outcome,) = transact(request.access.workspace_id, lambda lock: _apply(lock, [request]))
    except Exception as error:
        request.outcome = error


def _apply(lock: Lock, requests: Sequence[_Request]) -> list[list[Result] | Exception]:
    by_engine = defaultdict(list)
    for request in requests:
        for command in request.commands:
            by_engine[command.operation.engine].append(command)
    work = UnitOfWork(lock)
    engines = {start: start(work, commands) for start, commands in by_engine.items()}

    outcomes: list[list[Result] | Exception] = []
    for request in requests:
        if outcomes and work.is_full:
            break
        try:
            access = confirmed(request.access, lock)
        except (NotAuthenticated, NotFound) as refusal:
            outcomes.append(refusal)
            continue
        results: list[Result] = []
        for command in request.commands:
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
