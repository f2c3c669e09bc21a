"""runcapctl run"""

import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from runcap_client.cli.process_tree import SECONDS_TO_END, ProcessTree
from runcap_client.client import Runcap
from runcap_client.runs import Run
from runcap_client.states import RunState

logger = logging.getLogger(__package__)

# Heartbeats are the only way in which runcapctl learns of a stop.
_HEARTBEAT_SECONDS = 2
_CANNOT_EXECUTE, _NOT_FOUND, _BY_SIGNAL = 126, 127, 128
_STOPS = ("stopped_by_limit", "stopped_by_user")
_NO_USAGE = (
    "The command reported no usage, so the token and cost limits on this run counted nothing. "
    "Pipe its output through `runcapctl usage`, or meter its LLM client."
)


def run_command(client: Runcap, options: Namespace) -> int:
    program = options.command[0]
    if not shutil.which(program):  # before the wait, and before an execution is counted
        exists = os.sep in program and Path(program).exists()
        logger.error("%s: %s", program, "not executable" if exists else "command not found")
        return _CANNOT_EXECUTE if exists else _NOT_FOUND

    run = client.run(
        options.workflow,
        id=options.id,
        payload=options.payload,
        timeout=options.timeout,
        lease_seconds=options.lease,
        on_wait=lambda state: logger.warning("%s", state.message),
    )
    run.heartbeat_seconds = min(run.heartbeat_seconds, _HEARTBEAT_SECONDS)
    _on_signals(lambda number: sys.exit(_BY_SIGNAL + number))  # which withdraws the run
    with run:
        status = _supervise(run, options)
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        run.finish(failed=status != 0, message=f"The command {ending}." if status else None)
    if run.stopped or run.state.reason in _STOPS:
        if not run.stopped:  # it ended before it could be told
            logger.warning("%s", run.state.message)
        status = status or os.EX_TEMPFAIL
    elif run.state.capped and not run.state.tokens:
        logger.warning("%s", _NO_USAGE)
    return status if status >= 0 else _BY_SIGNAL - status


def _on_signals(handle: Callable[[int], object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: handle(number))


def _supervise(run: Run, options: Namespace) -> int:
    received: list[int] = []
    _on_signals(received.append)
    with _watchdog() as register_pid:
        try:
            # Descriptors such as those of <(...) and make's jobserver are the command's to use.
            environment = os.environ | {"RUNCAP_RUN": run.id}
            child = subprocess.Popen(options.command, env=environment, close_fds=False, preexec_fn=register_pid)
        except OSError as error:
            logger.error("%s: %s", options.command[0], error.strerror)
            return _CANNOT_EXECUTE
        tree = ProcessTree(child.pid)
        ending = None
        while child.poll() is None or (ending and ending.is_alive()):
            while received:
                if (number := received.pop(0)) != signal.SIGINT or not _in_foreground():
                    tree.send(number)
            if run.stopped and not ending:
                logger.warning("%s", run.stopped.message)
                ending = threading.Thread(target=tree.end, args=[_seconds_left(run.stopped, options.kill_after)])
                ending.start()
            if ending and child.returncode is not None:
                ending.join(0.1)
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.1)
    return child.returncode


def _seconds_left(stop: RunState, kill_after: float) -> float:
    if stop.stop_deadline is None:
        return min(SECONDS_TO_END, kill_after)
    return min((datetime.fromisoformat(stop.stop_deadline) - datetime.now(UTC)).total_seconds(), kill_after)


def _in_foreground() -> bool:
    """If so, the terminal has sent its Ctrl-C to the command as well."""
    with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _watchdog() -> Iterator[Callable[[], object]]:
    """Starts a process that ends the command if runcapctl is killed, since the run's slot is then given to another.

    It reads the command's pid, and then a second line that means a normal exit. The yielded function sends the pid from
    the command's own process before exec, so that the command is never unwatched.
    """
    end_tree = [sys.executable, "-P", "-m", ProcessTree.__module__]
    watchdog = subprocess.Popen(
        [
            "/bin/sh",
            "-c",
            'read -r pid; read -r _ || { [ "$pid" ] && exec "$@" "$pid"; }',
            "runcapctl-watchdog",
            *end_tree,
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert watchdog.stdin
    pipe = watchdog.stdin.fileno()
    yield lambda: os.write(pipe, b"%d\n" % os.getpid())
    watchdog.communicate(b"\n")
