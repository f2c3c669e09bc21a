"""A throwaway installation of real processes on loopback. The benchmarks use it too."""

import json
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
from importlib import import_module
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import django
import httpx
import psycopg

ROOT = Path(__file__).resolve().parent.parent
RUNCAP = [sys.executable, str(Path(sys.executable).with_name("runcap"))]

# Starting Django takes far longer than these commands, so one process runs them all.
_CREATE_WORKSPACES = """
import io, json
from django.core.management import call_command

for slug, *options in json.loads(sys.argv[1]):
    call_command("workspace", "create", slug, *options, stdout=io.StringIO())
    call_command("key", "create", "--workspace", slug, "--role", "Admins", "--name", "admin")
"""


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
    """With `postgresql_url`, it makes a database of its own on that server, and drops it afterwards.

    With `template`, an idle installation on the same kind of database, it begins as a copy of that one.
    """

    def __init__(
        self,
        postgresql_url: str = "",
        broker_url: str = "",
        program: Sequence[str] = RUNCAP,
        template: "Installation | None" = None,
    ) -> None:
        self._cleanup = ExitStack()
        self.program = list(program)
        self.folder = Path(tempfile.mkdtemp(prefix="runcap-"))
        self._cleanup.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.data_dir = self.folder / "data"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("RUNCAP_")}
        self.environment |= {"RUNCAP_DATA_DIR": str(self.data_dir), "RUNCAP_BROKER_URL": broker_url}
        if postgresql_url:
            database = scratch_database(postgresql_url, template.database_name if template else "template1")
            self.environment["RUNCAP_DATABASE_URL"] = self._cleanup.enter_context(database)
        if template:
            shutil.copytree(template.data_dir, self.data_dir, ignore=shutil.ignore_patterns("secret-key"))

    @property
    def database_name(self) -> str:
        """On PostgreSQL."""
        return urlsplit(self.environment["RUNCAP_DATABASE_URL"]).path[1:]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def load_django(self) -> None:
        """Makes this the installation of the present process too, so that it can be filled through the services."""
        os.environ.clear()
        os.environ.update(self.environment, DJANGO_SETTINGS_MODULE="config.settings")
        django.setup()
        import_module("apps.core.migrating").migrate()

    def run(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return self._run([*self.program, *arguments])

    def manage(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        """For Django's commands, which `runcap` does not offer."""
        return self._run([sys.executable, str(ROOT / "manage.py"), *arguments])

    def _run(self, command: list[str]) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(command, env=self.environment, cwd=self.folder, capture_output=True, text=True)

    def output(self, *arguments: str) -> str:
        return _output_of(self.run(*arguments))

    def python(self, code: str, *arguments: str) -> "subprocess.CompletedProcess[str]":
        """Runs code in a process of this installation, with `django` set up and `sys` imported."""
        set_up = "import gc; gc.set_threshold(5000); import django, sys; django.setup()"  # as config.cli does
        command = [sys.executable, "-c", f"{set_up}\n{code}", *arguments]
        environment = self.environment | {"DJANGO_SETTINGS_MODULE": "config.settings"}
        return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)

    def new_workspace(self, *options: str, slug: str = "") -> str:
        """Returns an admin's key."""
        return self._create_workspaces([[slug or _new_slug(), *options]])[0]

    def new_workspaces(self, count: int) -> list[str]:
        """Returns an admin's key to each."""
        return self._create_workspaces([[_new_slug()] for _ in range(count)])

    def _create_workspaces(self, arguments: list[list[str]]) -> list[str]:
        return _output_of(self.python(_CREATE_WORKSPACES, json.dumps(arguments))).split()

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


def _new_slug() -> str:
    return f"w{uuid.uuid4().hex[:8]}"


def _output_of(result: "subprocess.CompletedProcess[str]") -> str:
    if result.returncode:
        raise RuntimeError(f"{result.args} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


@contextmanager
def scratch_database(postgresql_url: str, template: str = "template1") -> Iterator[str]:
    """Yields the URL of a new database on that server."""

    def execute(statement: str) -> None:
        with psycopg.connect(postgresql_url, autocommit=True) as connection:
            connection.execute(statement)

    name = f"runcap_{uuid.uuid4().hex}"
    execute(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield urlsplit(postgresql_url)._replace(path=f"/{name}").geturl()
    finally:
        execute(f"DROP DATABASE {name} WITH (FORCE)")
