"""Signals a command and all that it has started.

They stay in the caller's process group, so that the terminal, job control and CI treat them as usual.
"""

import signal
import sys
import time
from contextlib import suppress

import psutil

# For a command whose run has no deadline: it has ended already, or runcapctl was killed.
SECONDS_TO_END = 10


class Family:
    def __init__(self, pid: int) -> None:
        self._members: set[psutil.Process] = set()
        with suppress(psutil.Error):
            self._members.add(psutil.Process(pid))

    def send(self, number: int) -> None:
        for member in self._living():
            with suppress(psutil.Error):
                member.send_signal(number)

    def end(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.send(signal.SIGTERM)
        while self._living() and time.monotonic() < deadline:
            time.sleep(0.1)
        self.send(signal.SIGKILL)

    def _living(self) -> list[psutil.Process]:
        """Parents first, so that a script does not start its next step when one ends. Orphans are remembered."""
        living: dict[psutil.Process, None] = {}
        for member in sorted(self._members, key=lambda process: process.create_time()):
            with suppress(psutil.Error):
                if member not in living and member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    living |= dict.fromkeys([member, *member.children(recursive=True)])
        self._members = set(living)
        return list(living)


if __name__ == "__main__":
    Family(int(sys.argv[1])).end(SECONDS_TO_END)
