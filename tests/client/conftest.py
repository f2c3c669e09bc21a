import itertools
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from runcap_client import Runcap

from tests.api import Api
from tests.client.provider import Provider
from tests.events.receiver import serving

_projects = (f"p{number}" for number in itertools.count())


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("RUNCAP_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(scope="package")
def shared_key(cluster_keys):
    return next(cluster_keys)


@pytest.fixture
def connect(monkeypatch):
    """Points clients and commands at a server, and returns an Api to look behind them."""

    def connect(server, key):
        monkeypatch.setenv("RUNCAP_URL", server.url)
        monkeypatch.setenv("RUNCAP_KEY", key)
        return Api(key, server)

    return connect


@pytest.fixture
def live(cluster, shared_key, connect):
    """A real server. The test has a project of its own there, which is quicker to make than a workspace."""
    api = connect(cluster.servers[0], shared_key)
    api.project = next(_projects)
    api.path = f"{api.project}/review"
    api.workflow(api.path)
    api.listed = lambda query="": api.results(f"/runs?project={api.project}&{query}")[::-1]
    api.ledger = lambda run_id: [(entry["kind"], entry["tokens"]) for entry in api.results(f"/runs/{run_id}/usage")]
    return api


@pytest.fixture
def runcap(live):
    with Runcap() as client:
        yield client


@pytest.fixture
def provider(monkeypatch):
    with serving(Provider()) as provider:
        for name, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
            monkeypatch.setenv(f"{name}_BASE_URL", provider.url + path)
            monkeypatch.setenv(f"{name}_API_KEY", "test")
        yield provider
        provider.resume.set()


@pytest.fixture
def spawn(tmp_path):
    """Starts a program in a process group of its own, which is ended after the test."""
    started = []

    def spawn(*command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **pipes | options))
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


@pytest.fixture
def ctl(tmp_path):
    def ctl(*arguments, input=""):
        command = ["runcapctl", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=input, capture_output=True, text=True, timeout=90)

    return ctl
