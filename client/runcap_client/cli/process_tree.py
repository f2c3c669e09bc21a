"""Signals a command and its descendants.

They stay in the caller's process group, so that the terminal, job control and CI treat them as usual.
"""

import signal
import sys
import time
from contextlib import suppress

import psutil

# For a command whose run has no deadline: it has ended already, or runcapctl was killed.
SECONDS_TO_END = 10


class ProcessTree:
    def __init__(self, pid: int) -> None:
        self._processes: set[psutil.Process] = set()
        with suppress(psutil.Error):
            self._processes.add(psutil.Process(pid))

    def send(self, number: int) -> None:
        for process in self._living():
            with suppress(psutil.Error):
                process.send_signal(number)

    def end(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.send(signal.SIGTERM)
        while self._living() and time.monotonic() < deadline:
            time.sleep(0.1)
        self.send(signal.SIGKILL)

    def _living(self) -> list[psutil.Process]:
        """Parents first, so that a script does not start its next step when one ends. Orphans are remembered."""
        living: dict[psutil.Process, None] = {}
        for process in sorted(self._processes, key=lambda process: process.create_time()):
            with suppress(psutil.Error):
                if process not in living and process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    living |= dict.fromkeys([process, *process.children(recursive=True)])
        self._processes = set(living)
        return list(living)


if __name__ == "__main__":
    ProcessTree(int(sys.argv[1])).end(SECONDS_TO_END)
