"""A throwaway installation of real processes on loopback. The benchmarks and the tests both use it."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import django
import httpx
import psycopg
from django.core.management import call_command

RUNCAP = [sys.executable, str(Path(__file__).resolve().parent.parent / "manage.py")]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass
class Server:
    process: "subprocess.Popen[bytes]"
    port: int
    log_path: Path

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def client(self, key: str) -> httpx.Client:
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {key}"},
            limits=httpx.Limits(max_connections=None),
            timeout=60,
            trust_env=False,
            verify=False,  # plain HTTP on loopback; loading certificates would take longer than a test
        )

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(20)


class Installation:
    """With `postgresql_url`, it makes a database of its own on that server, and drops it afterwards."""

    def __init__(self, postgresql_url: str = "", broker_url: str = "", program: Sequence[str] = RUNCAP) -> None:
        self._cleanup = ExitStack()
        self.program = list(program)
        self.folder = Path(tempfile.mkdtemp(prefix="runcap-"))
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.data_dir = self.folder / "data"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("RUNCAP_")}
        self.environment |= {"RUNCAP_DATA_DIR": str(self.data_dir), "RUNCAP_BROKER_URL": broker_url}
        if postgresql_url:
            self.environment["RUNCAP_DATABASE_URL"] = self._cleanup.enter_context(scratch_database(postgresql_url))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def load_django(self) -> None:
        """Makes this the installation of the present process too, so that it can be filled through the services."""
        os.environ.clear()
        os.environ.update(self.environment, DJANGO_SETTINGS_MODULE="config.settings")
        django.setup()
        call_command("migrate", verbosity=0)

    def run(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            [*self.program, *arguments], env=self.environment, cwd=self.folder, capture_output=True, text=True
        )

    def output(self, *arguments: str) -> str:
        result = self.run(*arguments)
        if result.returncode:
            raise RuntimeError(f"runcap {' '.join(arguments)} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def new_workspace(self, *options: str, slug: str = "") -> str:
        """Returns an admin's key."""
        slug = slug or f"w{uuid.uuid4().hex[:8]}"
        self.output("workspace", "create", slug, *options)
        return self.output("key", "create", "--workspace", slug, "--role", "Admins", "--name", "admin").strip()

    def serve(self, *options: str, port: int = 0) -> Server:
        port = port or free_port()
        return self._start(["serve", "--bind", f"127.0.0.1:{port}", *options], "is serving at", port)

    def work(self) -> Server:
        return self._start(["work"], "is running jobs")

    def _start(self, arguments: list[str], greeting: str, port: int = 0) -> Server:
        log_path = self.folder / f"serve-{uuid.uuid4().hex[:8]}.log"
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                [*self.program, *arguments],
                env=self.environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        server = Server(process, port, log_path)
        self._cleanup.callback(server.stop)
        deadline = time.monotonic() + 180
        while greeting not in server.log:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The server did not start:\n{server.log}")
            time.sleep(0.02)
        return server


@contextmanager
def scratch_database(postgresql_url: str) -> Iterator[str]:
    """Yields the URL of a new database on that server."""

    def execute(statement: str) -> None:
        with psycopg.connect(postgresql_url, autocommit=True) as connection:
            connection.execute(statement)

    name = f"runcap_{uuid.uuid4().hex}"
    execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(postgresql_url)._replace(path=f"/{name}").geturl()
    finally:
        execute(f"DROP DATABASE {name} WITH (FORCE)")
