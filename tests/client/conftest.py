import itertools
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from runcap_client import Runcap, api_client, runs, transport

from tests.api import Api
from tests.client.gateway import Gateway
from tests.client.provider import Provider
from tests.client.spawning import spawning
from tests.events.receiver import serving

_projects = (f"p{number}" for number in itertools.count())


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("RUNCAP_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    # No test here uses TLS, and each new SDK client would spend 20 ms on loading the system's certificates.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(scope="module")
def shared_key(cluster_keys):
    """A workspace for each file, since every change makes the server load all of a workspace's configuration."""
    return next(cluster_keys)


@pytest.fixture
def connect(monkeypatch):
    """Points clients and commands at a server, and returns an Api to look behind them."""

    def connect(server, key):
        monkeypatch.setenv("RUNCAP_URL", server.url)
        monkeypatch.setenv("RUNCAP_KEY", key)
        return Api(key, server)

    return connect


@pytest.fixture(scope="module")
def new_project(cluster, shared_key):
    """Makes a project with the workflow `review`, which is quicker than making a workspace."""
    api = Api(shared_key, cluster.servers[0])

    def new_project():
        api.workflow(f"{(project := next(_projects))}/review")
        return project

    return new_project


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def live(cluster, shared_key, connect, project):
    """A real server, where the test has a project of its own."""
    api = connect(cluster.servers[0], shared_key)
    api.project, api.path = project, f"{project}/review"
    api.listed = lambda query="": api.results(f"/runs?project={api.project}&{query}")[::-1]
    api.ledger = lambda run_id: [(entry["kind"], entry["tokens"]) for entry in api.results(f"/runs/{run_id}/usage")]
    return api


@pytest.fixture
def runcap(live):
    with Runcap() as client:
        yield client


@pytest.fixture
def gateway(live, monkeypatch):
    monkeypatch.setattr(transport, "_RECONNECT_PAUSES", (0, 0))
    monkeypatch.setattr(transport, "_FIRST_BUSY_PAUSE", 0.02)
    monkeypatch.setattr(runs, "_OUTAGE_POLL_SECONDS", 0.05)
    with serving(Gateway(live._http)) as gateway:
        monkeypatch.setenv("RUNCAP_URL", gateway.url)
        yield gateway
        for client in list(api_client._shared.values()):  # or it would go on trying a port that is no longer ours
            for name in client.spool.names():
                client.spool.remove(name)


@pytest.fixture
def quick_flush(monkeypatch):
    monkeypatch.setattr(api_client, "_FLUSH_INTERVAL_SECONDS", 0.05)


@pytest.fixture
def seen_before(live, gateway):
    """The machine has reached the server, so it knows what the workspace wants done in an outage."""
    with Runcap().run(live.path):
        pass


@pytest.fixture
def provider(monkeypatch):
    with serving(Provider()) as provider:
        for name, path in (("OPENAI", "/v1"), ("ANTHROPIC", "")):
            monkeypatch.setenv(f"{name}_BASE_URL", provider.url + path)
            monkeypatch.setenv(f"{name}_API_KEY", "test")
        yield provider
        provider.resume.set()


@pytest.fixture
def only_loopback(provider, monkeypatch):
    """Turns off the frameworks' tracing, and fails the test if anything looks up another host."""
    import agents
    import langsmith

    agents.set_tracing_disabled(True)
    langsmith.configure(enabled=False)
    monkeypatch.setenv("ANTHROPIC_API_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_BASE", f"{provider.url}/v1")
    look_up, others = socket.getaddrinfo, []

    def look_up_loopback(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise OSError("The tests use no network.")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    yield
    assert not others


@pytest.fixture
def spawn(tmp_path):
    with spawning(tmp_path) as spawn:
        yield spawn


@pytest.fixture
def ctl(tmp_path):
    def ctl(*arguments, input=""):
        command = ["runcapctl", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=input, capture_output=True, text=True, timeout=90)

    return ctl


@pytest.fixture
def wrap_eagerly(live, spawn):
    """Starts a script under `runcapctl run`, which learns of a stop or an outage at once."""
    program = (
        "import sys; from runcap_client import transport; from runcap_client.cli import main, run; "
        "run._HEARTBEAT_SECONDS, transport._RECONNECT_PAUSES = 0.05, (0,); sys.exit(main.main())"
    )
    return lambda script, *options: spawn("python", "-c", program, "run", *options, live.path, "--", "sh", "-c", script)
