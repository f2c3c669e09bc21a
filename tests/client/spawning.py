import os
import signal
import subprocess
from contextlib import contextmanager, suppress


@contextmanager
def spawning(folder):
    """Yields a function that starts a program in a process group of its own, which is ended afterwards."""
    started = []

    def spawn(*command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes | options))
        return started[-1]

    # Started in the background of a shell, the tests would hand down an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield spawn
    signal.signal(signal.SIGINT, before)
    for process in started:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()
