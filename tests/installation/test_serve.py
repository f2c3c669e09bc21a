import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest

from tests.api import Api
from tests.processes import eventually, is_listening, new_installation

ROOT = Path(__file__).resolve().parents[2]


def processes_of(server):
    listed = subprocess.run(["ps", "-A", "-o", "pid=,pgid=,stat="], capture_output=True, text=True, check=True).stdout
    rows = (line.split() for line in listed.splitlines())
    return {int(pid) for pid, group, state in rows if int(group) == server.process.pid and not state.startswith("Z")}


@pytest.mark.parametrize("ending", ["SIGTERM", "Ctrl-C", "SIGKILL"])
@pytest.mark.sqlite
def test_ending_it_leaves_no_process(installation, ending):
    server = installation.serve("--workers", "2")
    assert len(processes_of(server)) >= 5
    if ending == "Ctrl-C":
        os.killpg(server.process.pid, signal.SIGINT)
    else:
        server.process.send_signal(getattr(signal, ending))
    assert server.process.wait(20) == (-signal.SIGKILL if ending == "SIGKILL" else 0)
    eventually(lambda: not processes_of(server))
    assert "Traceback" not in server.log
    assert "worker:" not in server.log
    assert sorted(installation.folder.iterdir()) == [installation.data_dir, server.log_path]


@pytest.mark.sqlite
def test_ending_it_answers_the_requests_that_wait(installation):
    server = installation.serve("--workers", "1", "--no-jobs")
    api = Api(installation.new_workspace(), server)
    with closing(HTTPConnection("127.0.0.1", server.port)) as caller:
        caller.request("GET", "/api/v1/events?after=0&wait=30", headers={"Authorization": f"Bearer {api.key}"})
        api.workflow()  # by when the server has read the earlier request
        server.process.terminate()
        answer = caller.getresponse()
        assert (answer.status, answer.headers["Retry-After"]) == (200, "2")
    assert server.process.wait(20) == 0


def test_a_part_that_dies_is_started_again(installation):
    server = installation.serve("--workers", "1")
    api = Api(installation.new_workspace(), server)
    api.workflow()
    limit, run = api.limit(0, "parallel", "core"), api.start()
    before = processes_of(server)
    for pid in before - {server.process.pid}:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: len(processes_of(server) - before) == len(before) - 1 and is_listening(server.port))
    api = Api(api.key, server)
    api.edit(limit, maximum=1)
    assert api.get(f"/runs/{run['id']}?wait=20")["status"] == "running"


def test_it_is_safe_with_nothing_configured(cluster, apis):
    paths = [cluster.data_dir, *cluster.data_dir.iterdir()]
    assert [path.name for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    assert len((cluster.data_dir / "secret-key").read_text()) >= 50
    with httpx.Client(base_url=cluster.servers[0].url, trust_env=False) as http:
        assert "DEBUG" not in http.get("/no/such/page").text
        assert http.get("/", headers={"Host": "other.example"}).status_code == 400
        assert http.get("/healthz").json() == http.get("/readyz").json() == {"status": "ok"}


@pytest.mark.sqlite
def test_a_port_that_is_taken_is_refused(cluster):
    result = cluster.run("serve", "--bind", f"127.0.0.1:{cluster.servers[0].port}")
    assert (result.returncode, "Address already in use" in result.stderr) == (1, True)


@pytest.mark.sqlite
def test_a_chunked_body_is_read_and_bounded(cluster, apis):
    http = cluster.servers[0].client(apis[0].key)
    assert http.post("/runs", content=iter([b'{"workflow":', b' "core/review"}'])).status_code == 201
    assert http.post("/runs", content=iter([b" " * 2**20] * 8 + [b"{}"])).status_code == 413
    assert http.post("/runs", content=b" " * (8 * 2**20 + 1)).status_code == 413


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.sqlite
def test_a_caller_that_reads_only_after_sending_is_told_that_its_body_is_too_large(cluster, apis, chunked):
    parts = [b" " * 2**20] * 40
    with closing(HTTPConnection("127.0.0.1", cluster.servers[0].port)) as caller:
        body = parts if chunked else b"".join(parts)
        caller.request("POST", "/api/v1/runs", body, {"Authorization": f"Bearer {apis[0].key}"})
        assert caller.getresponse().status == 413


@pytest.mark.sqlite
def test_deep_nesting_does_not_crash_a_real_server(apis):
    body = b'{"workflow": "core/review", "payload": ' + b"[" * 10**6 + b"]" * 10**6 + b"}"
    assert apis[0].refused(400, "POST", "/runs", body)["attr"] == "payload"


@pytest.mark.slow
def test_commands_may_migrate_an_empty_installation_at_once(empty_installation):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda slug: empty_installation.run("workspace", "create", slug), "abc"))
    assert [result.stderr for result in results] == [""] * 3
    assert "Workspaces checked: 3" in empty_installation.output("audit", "verify")


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("RUNCAP_URL", "runcap.example.com", "RUNCAP_URL must look like"),
        ("RUNCAP_DATABASE_URL", "mysql://localhost/runcap", "RUNCAP_DATABASE_URL must begin"),
        ("RUNCAP_DATABASE_URL", "postgresql:///runcap?host=/nonexistent", "The database did not answer"),
        ("RUNCAP_DATA_DIR", "/dev/null/data", "RUNCAP_DATA_DIR: cannot use"),
    ],
)
@pytest.mark.sqlite
def test_a_bad_setting_is_named(installation, name, value, complaint):
    installation.environment[name] = value
    result = installation.run("usage", "verify")
    assert (result.returncode, complaint in result.stderr, "Traceback" in result.stderr) == (1, True, False)


@pytest.mark.sqlite
@pytest.mark.slow
def test_the_wheel_serves_from_any_directory(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "-w", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("runcap-*.whl")
    site = tmp_path / "site"
    subprocess.run([*pip, "install", "--no-index", "--no-deps", "--target", site, wheel], check=True)

    def shipped(root):
        files = (path for folder in ("apps", "config", "templates") for path in (root / folder).rglob("*"))
        return {path.relative_to(root) for path in files if path.is_file() and path.suffix != ".pyc"}

    assert shipped(site) == shipped(ROOT)
    assert (site / "runcap_metering" / "formats" / "openai.py").is_file()
    with new_installation(migrated=False, program=[site / "bin" / "runcap"]) as installation:
        installation.environment["PYTHONPATH"] = str(site)
        with (site / "apps" / "__init__.py").open("a") as package:
            package.write("import sys; print('from the wheel', file=sys.stderr)")
        assert "from the wheel" in installation.run("help").stderr
        (installation.folder / "config.py").write_text("raise SystemExit('imported from the working directory')")
        installation.output("workspace", "create", "acme")
        key = installation.output("key", "create", "--workspace=acme", "--role=Admins", "--name=admin").strip()
        api = Api(key, installation.serve("--workers", "1"))
        api.workflow()
        assert api.start()["directive"] == "go"
