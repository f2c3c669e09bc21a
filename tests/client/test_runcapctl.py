import json
import os
import pty
import signal
import sys
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.api import Api
from tests.client.spawning import spawning
from tests.processes import eventually

OVER_THE_CAP = """echo '{"model": "gpt-5", "usage": {"prompt_tokens": 101}}' | runcapctl usage"""


@pytest.fixture
def wrap(live, spawn):
    return lambda script, *options: spawn("runcapctl", "run", *options, live.path, "--", "sh", "-c", script)


@pytest.fixture(scope="module", autouse=True)
def unhurried(cluster, shared_key, new_project, tmp_path_factory):
    """Jobs that wait for a real heartbeat or lease. They start before this file's first test, and the last two look."""
    server, folder = cluster.servers[0], tmp_path_factory.mktemp("unhurried")
    api, capped, single = Api(shared_key, server), new_project(), new_project()
    api.limit(100, subject=f"{capped}/review", period="run")
    api.limit(1, "parallel", single)
    environment = os.environ | {"RUNCAP_URL": server.url, "RUNCAP_KEY": shared_key, "RUNCAP_STATE_DIR": str(folder)}
    environment |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*"}
    with spawning(folder) as spawn:

        def wrap(project, script, *options):
            return spawn("runcapctl", "run", *options, f"{project}/review", "--", "sh", "-c", script, env=environment)

        over_the_cap = wrap(capped, f"sleep 100 & echo $!; {OVER_THE_CAP}; wait")
        killed = wrap(single, "echo $$; exec sleep 100", "--lease", "5")
        orphan = killed.stdout.readline()
        next_in_line = wrap(single, "true")
        killed.kill()
        yield SimpleNamespace(
            capped=capped, over_the_cap=over_the_cap, single=single, orphan=orphan, next_in_line=next_in_line
        )


def endings(live):
    return [(run["status"], run["reason"]) for run in live.listed()]


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_command_gets_its_arguments_input_and_run_and_gives_its_status(live, ctl):
    script = 'cat; echo "$RUNCAP_RUN" "$@"; exit 3'
    options = ["--id", live.project, "--payload", '{"a": 1}']
    result = ctl("run", live.path, *options, "--", "sh", "-c", script, "sh", "--", "--id", "a b", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (3, f"in\n{live.project} -- --id a b\n", "")
    run = live.get(f"/runs/{live.project}")
    assert (run["status"], run["message"], run["payload"]) == ("failed", "The command exited with status 3.", {"a": 1})


def test_three_commands_under_a_parallel_limit_of_one_run_one_after_another(live, wrap, tmp_path):
    live.limit(1, "parallel", live.project)
    jobs = [
        wrap("echo start >> log; while [ ! -e go ]; do sleep 0.05; done; sleep 0.3; echo end >> log") for _ in "abc"
    ]
    eventually(lambda: len(live.listed("status=on_hold")) == 2)
    (tmp_path / "go").touch()
    assert [job.wait(60) for job in jobs] == [0, 0, 0]
    assert (tmp_path / "log").read_text().split() == ["start", "end"] * 3
    assert sum("Waiting for a slot" in job.stderr.read() for job in jobs) == 2


def test_skipped_prints_the_message_and_exits_75(live, ctl):
    live.limit(0, subject=live.path)
    result = ctl("run", live.path, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (75, "")
    assert result.stderr == f"runcapctl: {live.listed()[0]['message']}\n"


@pytest.mark.parametrize(
    ("wrapper", "script", "status"),
    [
        ("wrap", "trap '' TERM; {}", 75),
        ("wrap_eagerly", "trap 'exit 0' TERM; {}; sleep 100 & wait", 75),
        ("wrap", "trap '' TERM; {}; exit 3", 3),
    ],
    ids=["ends before it is told", "ends when it is told", "fails"],
)
def test_a_stopped_run_never_exits_0(live, request, wrapper, script, status):
    live.limit(100, subject=live.path, period="run")
    job = request.getfixturevalue(wrapper)(script.format(OVER_THE_CAP))
    errors = job.communicate(timeout=60)[1]
    assert (job.returncode, errors.count("101 of 100")) == (status, 1)


@pytest.mark.parametrize(
    ("kind", "script", "warns"),
    [("tokens", "true", True), ("cost", "true", True), ("executions", "true", False), ("tokens", OVER_THE_CAP, False)],
)
def test_a_run_that_reports_no_usage_under_a_cap_is_warned_of(live, ctl, kind, script, warns):
    live.limit("1000" if kind == "cost" else 1000, kind, live.path)
    result = ctl("run", live.path, "--", "sh", "-c", script)
    assert (result.returncode, "reported no usage" in result.stderr) == (0, warns)


def test_whatever_ignores_sigterm_is_killed_at_the_deadline(live, wrap_eagerly):
    live.limit(100, subject=live.path, period="run")
    job = wrap_eagerly(f"(trap '' TERM; exec sleep 100) & echo $!; {OVER_THE_CAP}; wait", "--kill-after", "0.5")
    output, _ = job.communicate(timeout=60)
    assert has_ended(output)


def test_an_agents_last_figures_after_the_stop_still_count(live, wrap_eagerly):
    live.limit(100, subject=live.path, period="run")
    line = """echo '{"session_id": "s", "modelUsage": {"opus": {"inputTokens": '$1'}}}'"""
    job = wrap_eagerly(
        f"say() {{ {line}; }}; (trap 'sleep 0.3; say 150; exit' TERM; say 101; sleep 100 & wait) | runcapctl usage"
    )
    job.communicate(timeout=60)
    assert live.listed()[0]["tokens"] == 150


def test_the_usual_lease_runs_out_well_within_a_minute(live, ctl):
    (run,) = json.loads(ctl("run", live.path, "--", "runcapctl", "runs", "--json", "--project", live.project).stdout)
    lease = datetime.fromisoformat(run["lease_expires_at"]) - datetime.fromisoformat(run["started_at"])
    assert 30 <= lease.total_seconds() < 45


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_waiting_leaves_nothing_in_the_queue(live, wrap, number):
    live.limit(0, "parallel", live.project)
    job = wrap("echo ran")
    assert "Waiting for a slot" in job.stderr.readline()
    job.send_signal(number)
    assert (job.communicate(timeout=30), job.returncode) == (("", ""), 128 + number)
    assert endings(live) == [("cancelled", "withdrawn")]


def test_a_signal_to_runcapctl_reaches_the_command(live, wrap):
    job = wrap("echo ready; exec sleep 100")
    job.stdout.readline()
    job.terminate()
    assert (job.wait(30), endings(live)) == (128 + signal.SIGTERM, [("failed", "reported_failure")])


def test_at_a_terminal_the_command_reads_it_and_gets_one_ctrl_c(live, spawn):
    keyboard, terminal = pty.openpty()
    code = (
        "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print(input(), flush=True);"
        "signal.sigwait([2]); print(signal.sigtimedwait([2], 0.5))"
    )
    # Opening a terminal makes it the controlling one of a session that has none.
    script = f'exec runcapctl run {live.path} -- python -c "$0" < {os.ttyname(terminal)}'
    job = spawn("bash", "-c", script, code)
    os.write(keyboard, b"typed\n")
    assert job.stdout.readline() == "typed\n"
    os.write(keyboard, b"\x03")
    assert (job.communicate(timeout=30)[0], job.returncode) == ("None\n", 0)
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run", "{}", "--", "no-such-program"], 127, "command not found"),
        (["run", "{}", "true"], 2, "after --"),
        (["run", "{}", "--payload", "{a}", "--", "true"], 2, "not JSON"),
        (["run", "review", "--", "true"], 78, "project/workflow"),
        (["usage"], 78, "RUNCAP_RUN"),
        (["usage", "--run", "r", "absent.json"], 66, "absent.json"),
        (["runs", "--status", "odd"], 78, "status"),
    ],
)
def test_a_mistake_is_named_and_starts_no_run(live, ctl, arguments, status, cause):
    result = ctl(*(live.path if argument == "{}" else argument for argument in arguments))
    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (status, True, False)
    assert live.listed() == []


def test_the_tables(live, ctl):
    limit = live.limit(2_000_000, subject=live.path, name="Reviews")
    live.report(live.start(live.path, id=live.project), 1500)
    heading, row = ctl("limits", "--subject", live.path).stdout.splitlines()
    assert row.split()[:8] == ["Reviews", "tokens", live.path, "day", "1,500", "0", "2,000,000", "under_limit"]
    assert heading.index("USED") + len("USED") == row.index("1,500") + len("1,500")
    assert json.loads(ctl("limits", "--subject", live.path, "--json").stdout) == [live.standing(limit)]
    _, row = ctl("runs", "--project", live.project).stdout.splitlines()
    assert row.split()[:5] == [live.project, live.path, "running", "-", "1,500"]


def test_a_command_that_passes_its_cap_gets_sigterm_and_ends_failed(live, unhurried):
    live.project, job = unhurried.capped, unhurried.over_the_cap
    output, errors = job.communicate(timeout=60)
    assert (job.returncode, has_ended(output), "101 of 100" in errors) == (128 + signal.SIGTERM, True, True)
    assert endings(live) == [("failed", "stopped_by_limit")]


def test_sigkill_ends_the_command_too_and_frees_its_slot(live, unhurried):
    live.project = unhurried.single
    assert unhurried.next_in_line.wait(60) == 0
    assert endings(live) == [("failed", "lease_expired"), ("completed", None)]
    eventually(lambda: has_ended(unhurried.orphan))
