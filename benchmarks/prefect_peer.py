"""Prefect's global concurrency limits, the nearest installable equal: durable admission over HTTP, in Python."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import platformdirs

from benchmarks.harness import Server, free_port

VERSION = "3.10.0"
LIMITS = "/api/v2/concurrency_limits"
ADMIT = f"{LIMITS}/increment-with-lease"
THREE_LIMITS = {"names": ["a", "b", "c"], "slots": 1, "lease_duration": 86400}


def install() -> Path:
    """In an environment of its own, with the faster event loop and parsers that it can use."""
    folder = platformdirs.user_cache_path("runcap-benchmarks") / f"prefect-{VERSION}"
    program = folder / "bin" / "prefect"
    if not program.exists():
        print(f"Installing Prefect {VERSION} into {folder} ...", file=sys.stderr)
        venv.create(folder, with_pip=True, clear=True)
        packages = [f"prefect=={VERSION}", "orjson", "uvloop", "httptools"]
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
    return program


@contextmanager
def serving(program: Path, database_url: str) -> Iterator[Server]:
    port = free_port()
    with tempfile.TemporaryDirectory() as home, (log_path := Path(home, "log")).open("wb") as log:
        settings = {
            "PREFECT_HOME": home,
            "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"postgresql+asyncpg://{database_url.partition('://')[2]}",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_SERVER_LOGGING_LEVEL": "WARNING",
            "DO_NOT_TRACK": "1",
        }
        command = [str(program), "--no-prompt", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(command, env=os.environ | settings, stdout=log, stderr=log, start_new_session=True)
        server = Server(process, port, log_path)
        try:
            with httpx.Client(base_url=server.url, trust_env=False) as http:
                _wait_for(server, http)
                for name in ("a", "b", "c"):  # a 409 after a restart is fine
                    http.post(f"{LIMITS}/", json={"name": name, "limit": 10**9})
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _wait_for(server: Server, http: httpx.Client) -> None:
    deadline = time.monotonic() + 180
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if http.post(f"{LIMITS}/filter", json={}).is_success:
                return
        time.sleep(0.02)
    raise RuntimeError(f"Prefect did not start:\n{server.log}")
