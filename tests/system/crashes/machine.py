"""A PostgreSQL, a Redis and a small disk of a test's own, so that it may kill and fill them."""

import errno
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
import redis

from tests.harness import free_port
from tests.processes import eventually, is_listening
from tests.tools import require_programs

# PostgreSQL refuses to run as root.
AS_POSTGRES = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}


def children_of(pid):
    """Oldest first, and without those that are dead already."""
    listing = subprocess.run(
        ["ps", "-o", "pid=,stat=", "--sort", "start_time", "--ppid", str(pid)], capture_output=True, text=True
    )
    return [int(child) for child, state in map(str.split, listing.stdout.splitlines()) if not state.startswith("Z")]


def kill(*pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def postgresql_program(name):
    """Debian keeps the server's programs off PATH."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: float(folder.parent.name))
    if folders:
        return folders[-1] / name
    require_programs(name)
    return name


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory(prefix="runcap-machine-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


class PostgreSQL:
    def __init__(self, folder, *settings, journal_in=None):
        self.port, self._data = free_port(), self._own(folder / "postgresql")
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._settings = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories="]
        self._settings += ["max_wal_size=1GB", *settings]
        initdb = [postgresql_program("initdb"), self._data, "--username=postgres", "--auth=trust", "--encoding=UTF8"]
        initdb += ["--no-sync", "--wal-segsize=1"]
        if journal_in:
            initdb.append(f"--waldir={self._own(journal_in / 'journal')}")
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd="/", **AS_POSTGRES)
        self.process = None

    @staticmethod
    def _own(folder):
        folder.mkdir(mode=0o700)
        if AS_POSTGRES:
            shutil.chown(folder, "postgres")
        return folder

    def keep_up(self):
        """Does what a service manager would: starts it again whenever it has ended, until it answers."""

        def answers():
            if self.process is None or self.process.poll() is not None:
                command = [postgresql_program("postgres"), "-D", self._data, *(f"--{each}" for each in self._settings)]
                self.process = subprocess.Popen(command, cwd="/", **AS_POSTGRES)
            with suppress(psycopg.OperationalError), psycopg.connect(self.url):
                return True

        eventually(answers, 120)

    def backends(self):
        """Runcap's connections, the busy ones first."""
        query = "SELECT pid FROM pg_stat_activity WHERE datname LIKE 'runcap%' ORDER BY state = 'idle', random()"
        with psycopg.connect(self.url) as connection:
            pids = [pid for (pid,) in connection.execute(query)]
        own = children_of(self.process.pid)
        return [pid for pid in pids if pid in own]

    def __enter__(self):
        self.keep_up()
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()


class Redis:
    """It saves nothing, so each kill loses every message."""

    def __init__(self, folder):
        require_programs("redis-server")
        self.port, self._folder = free_port(), folder
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        eventually(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def has_a_worker(self):
        with redis.from_url(self.url) as broker:
            return any(client["cmd"] == "brpop" for client in broker.client_list())

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class SmallDisk:
    def __init__(self, folder, megabytes):
        self.path, self._megabytes = folder / "disk", megabytes

    def fill(self):
        """Call it again to take whatever has been given back since."""
        with pytest.raises(OSError) as refusal, (self.path / "ballast").open("ab", buffering=0) as ballast:  # noqa: PT011, PT012
            while True:
                ballast.write(bytes(2**20))
        assert refusal.value.errno == errno.ENOSPC

    def free(self):
        (self.path / "ballast").unlink()

    def __enter__(self):
        self.path.mkdir()
        options = f"size={self._megabytes}m,mode=755"
        mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self.path], capture_output=True)
        if mounting.returncode:
            pytest.skip(f"This test needs the right to mount a tmpfs: {mounting.stderr.decode().splitlines()[0]}")
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.path], check=True)
