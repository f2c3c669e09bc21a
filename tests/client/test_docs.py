"""Runs the examples on the pages for runners, as they are written."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.client.agent_provider import AgentHandler
from tests.client.samples import CLAUDE_CODE, lines
from tests.events.receiver import serving
from tests.harness import free_port
from tests.processes import eventually
from tests.tools import require_programs

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    found = re.findall(r"^```(python|sh|yaml)\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    return [("sh", code.partition("run: ")[2]) if kind == "yaml" else (kind, code) for kind, code in found]


@pytest.fixture
def execute(tmp_path):
    """Python runs in this process, where the SDKs are loaded. Returns its variables, or a shell's output."""
    require_programs("curl", "jq")

    def execute(kind, code):
        if kind == "python":
            exec(code, variables := {"__name__": "__main__"})
            return variables
        command = ["bash", "-eo", "pipefail", "-c", code]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"
        return done.stdout

    return execute


@pytest.mark.parametrize(
    ("page", "tokens"),
    [
        ("services.md", [0, 1300, 1000, 500]),
        ("python.md", [0, 1300, 1140, 1300]),
        ("shell.md", [0, 1300, 1300, 0]),
        ("http.md", [1300, 900]),
    ],
)
def test_every_example_works(live, provider, execute, tmp_path, monkeypatch, page, tokens):
    for name, script in (("claude", f"cat <<'END'\n{lines(*CLAUDE_CODE)}END"), ("review.sh", "true")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    for kind, code in examples(page):
        execute(kind, code.replace("core/review", live.path))
    assert [(run["status"], run["tokens"]) for run in live.listed()] == [("completed", n) for n in tokens]


def test_the_frameworks_examples_work(live, provider, only_loopback, execute, monkeypatch):
    """As one program, because each continues the first."""
    provider.RequestHandlerClass = AgentHandler
    monkeypatch.setattr("agents.models._openai_shared._default_openai_client", None)  # which an example sets
    program = "\n".join(code for _, code in examples("frameworks.md"))
    loop = execute("python", program.replace("core/review", live.path))["loop"]
    loop.call_soon_threadsafe(loop.stop)
    assert [(run["status"], run["tokens"]) for run in live.listed()] == [("completed", 1300)] * 6


def test_the_guides_feed_example_learns_of_its_release(live, execute):
    (code,) = [code for _, code in examples("services.md") if "/events" in code]
    slots = live.limit(0, "parallel", live.project)
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(execute, "python", code.replace("core/review", live.path))
        eventually(lambda: live.listed("status=on_hold"))
        live.edit(slots, maximum=1)
        done.result()
    assert [(run["status"], run["tokens"]) for run in live.listed()] == [("completed", 500)]


def test_the_dispatcher(cluster, cluster_keys, connect, execute, monkeypatch, capsys):
    (_, dispatcher), registration, feed = examples("dispatcher.md")
    api = connect(cluster.servers[0], next(cluster_keys))
    api.workflow()
    slots, port = api.limit(0, "parallel", "core"), free_port()
    monkeypatch.setenv("DISPATCHER_URL", f"http://127.0.0.1:{port}/")
    monkeypatch.setenv("WEBHOOK_SECRET", execute(*registration).strip())
    program = {"__name__": "dispatcher"}
    exec(dispatcher, program)

    with serving(ThreadingHTTPServer(("127.0.0.1", port), program["Events"])):
        for text in ("a", "bb", "ccc"):
            program["on_ticket"]({"id": text, "text": text})
        api.edit(slots, maximum=1)
        eventually(lambda: [run["tokens"] for run in api.results("/runs?status=completed")] == [3, 2, 1])
    execute(*feed)
    assert capsys.readouterr().out.splitlines()[:3] == ["run.released a", "run.released bb", "run.released ccc"]
    program["runcap"].close()
