import httpx
import pytest
from runcap_client import ApiError, Busy, Runcap, Skipped, Unreachable, api_client, runs, transport

from tests.harness import free_port
from tests.processes import eventually


def job(live, client=None):
    with (client or Runcap()).run(live.path, payload="private") as run:
        run.call("opus", 100).report(tokens=5)
        run.report("opus", tokens=2)
    return run


def recorded(live):
    return [(run["status"], run["tokens"], run["unchecked"]) for run in live.listed()]


@pytest.mark.parametrize("fault", ["answer lost", "busy", "request_timeout"])
def test_each_request_is_retried_under_its_id(live, gateway, fault):
    gateway.faults = [fault, None] * 5
    job(live)
    assert recorded(live) == [("completed", 7, False)]


@pytest.mark.parametrize("fault", ["down", "answer lost", "unavailable", "bad gateway"])
def test_in_an_outage_it_goes_ahead_and_delivers_later_once(live, gateway, seen_before, caplog, tmp_path, fault):
    gateway.fault = fault
    assert job(live).state.unchecked
    assert "goes ahead unchecked" in caplog.text
    assert [folder.stat().st_mode & 0o777 for folder in (tmp_path / "state").iterdir()] == [0o700]
    gateway.fault = None
    assert Runcap().flush() == 0
    assert recorded(live)[1:] == [("completed", 7, fault != "answer lost")]


def test_a_job_that_ends_just_after_an_outage_leaves_nothing_behind(live, gateway, seen_before, monkeypatch):
    monkeypatch.setattr(api_client, "_SHORTEST_PAUSE_SECONDS", 15)
    gateway.fault = "down"
    with Runcap().run(live.path) as run:
        run.report("opus", tokens=7)
        gateway.fault = None
    assert recorded(live)[1] == ("completed", 7, True)


def test_a_start_just_after_a_restart_is_checked(live, gateway, seen_before, monkeypatch):
    monkeypatch.setattr(transport, "_RECONNECT_PAUSES", (0.2,))
    live.limit(0, "executions", live.project)
    runcap, gateway.fault = Runcap(), "down"
    with pytest.raises(Unreachable):
        runcap.request("GET", "/workspace")
    gateway.fault = None
    with pytest.raises(Skipped):
        job(live, runcap)


@pytest.mark.parametrize(("fault", "error"), [("busy", Busy), ("error", ApiError)])
def test_overload_and_bugs_are_no_outage(live, gateway, seen_before, monkeypatch, fault, error):
    monkeypatch.setattr(api_client, "_RETRY_SECONDS", 0.2)
    gateway.fault = fault
    with pytest.raises(error):
        job(live)


def test_a_workspace_that_refuses_is_obeyed_whatever_the_variable(apis, gateway, quick_flush, monkeypatch):
    apis[0].patch("/workspace", on_check_failure="refuse")
    gateway.upstream = apis[0]._http
    monkeypatch.setenv("RUNCAP_ON_OUTAGE", "allow")
    client = Runcap()
    with client.run("core/review") as run:
        gateway.fault = "down"
        run.report("opus", tokens=5)
        with pytest.raises(Unreachable):
            run.call("opus")
    with pytest.raises(Unreachable), Runcap().run("core/review"):
        pytest.fail("It ran.")
    gateway.fault = None
    eventually(lambda: [(run["status"], run["tokens"]) for run in apis[0].results("/runs")] == [("completed", 5)])


def test_a_server_that_was_never_reached_is_a_mistake_unless_allowed(live, gateway, quick_flush, tmp_path):
    gateway.fault = "down"
    with pytest.raises(Unreachable):
        job(live)
    (tmp_path / "no-disk").touch()
    job(live, Runcap(on_outage="allow", state_dir=tmp_path / "no-disk"))
    gateway.fault = None
    eventually(lambda: recorded(live) == [("completed", 7, True)])


def test_a_waiting_run_sits_out_a_restart_but_not_a_long_outage(live, gateway, seen_before, quick_flush, monkeypatch):
    slots = live.limit(0, "parallel", live.project)

    def restart(_):
        gateway.faults = ["down"] * 4
        live.edit(slots, maximum=1)

    with Runcap().run(live.path, on_wait=restart) as run:
        assert not run.state.unchecked
        monkeypatch.setattr(runs, "OUTAGE_GRACE_SECONDS", 0.5)
        with Runcap().run(live.path, on_wait=lambda _: setattr(gateway, "fault", "down")):
            gateway.fault = None
            eventually(lambda: recorded(live)[2] == ("running", 0, True))


def test_decisions_never_go_ahead_unanswered_and_their_outcomes_are_kept(live, gateway, seen_before):
    client = Runcap()
    with client.decide("act") as decision:
        gateway.fault = "down"
    with pytest.raises(Unreachable), client.decide("act"):
        pytest.fail("It went ahead.")
    gateway.fault = None
    client.flush()
    assert live.get(f"/decisions/{decision.id}")["state"] == "settled"


def test_a_spooled_request_that_is_refused_is_set_aside_and_blocks_nothing(live, gateway, seen_before, tmp_path):
    gateway.fault = "down"
    with Runcap().run("no/such"):
        job(live)
    gateway.fault = None
    assert Runcap().flush() == 0
    assert (recorded(live)[1], len(list(tmp_path.rglob("*.refused")))) == (("completed", 7, True), 2)


JOB = """
while read -r tokens; do
    echo '{"model": "gpt-5", "usage": {"prompt_tokens": '"$tokens"'}}' | runcapctl usage 2>/dev/null || exit
    echo reported
done
"""


def test_runcap_is_killed_in_the_middle_of_runs_and_every_token_arrives_once(installation, connect, spawn, ctl):
    server, key = installation.serve("--workers", "1"), installation.new_workspace()
    api = connect(server, key)
    api.workflow()
    limit = api.limit(10**6)

    def start(name):
        return spawn("runcapctl", "run", "--id", name, "core/review", "--", "sh", "-c", JOB)

    def use(job, tokens):
        print(tokens, file=job.stdin, flush=True)
        assert job.stdout.readline() == "reported\n"

    long = start("long")
    use(long, 1)
    server.process.kill()
    eventually(lambda: not answers(server.url))
    use(long, 20)
    assert start("short").communicate("300\n")[0] == "reported\n"
    installation.serve("--workers", "1", port=server.port)
    eventually(lambda: api.used(limit) == 321)
    use(long, 4000)
    long.communicate()
    assert (long.returncode, ctl("flush").returncode, api.used(limit)) == (0, 0, 4321)
    assert [(run["id"], run["status"]) for run in api.results("/runs")] == [
        ("short", "completed"),
        ("long", "completed"),
    ]
    assert installation.run("usage", "verify").returncode == 0
    api._http.close()  # the server's shutdown would wait for open connections


def answers(url):
    try:
        return httpx.get(f"{url}/healthz", verify=False).is_success
    except httpx.TransportError:
        return False


def test_runcapctl_says_when_there_is_no_server(wrap_eagerly, monkeypatch):
    monkeypatch.setenv("RUNCAP_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("RUNCAP_KEY", "k")
    output, errors = (job := wrap_eagerly("echo ran")).communicate(timeout=60)
    assert (job.returncode, output, "cannot be reached" in errors) == (69, "", True)


@pytest.mark.parametrize("faults", [[], ["answer lost"]])
def test_a_call_that_never_got_its_answer_counts_nothing(live, gateway, monkeypatch, faults):
    monkeypatch.setattr(api_client, "_RETRY_SECONDS", 0.2)
    with Runcap().run(live.path) as run:
        gateway.faults, gateway.fault = list(faults), "busy"
        with pytest.raises(Busy):
            run.call("opus", 5000)
        gateway.fault = None
    assert run.state.tokens == 0
