"""What waiting clients cost other callers, and how soon a released one hears.

    python -m benchmarks.client [--postgresql postgresql://USER@127.0.0.1/postgres]

The waiters are real clients, in threads of another process on this machine. It needs wrk.
"""

import argparse
import multiprocessing
import os
import queue
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.synchronize import Event

import httpx
from runcap_client import Runcap, RuncapError

from benchmarks.harness import Installation, Server
from benchmarks.load import drive
from benchmarks.throughput import START, set_up_three_limits

WAITERS = 1000
# The longest pause between a waiter's requests, so that each is seen.
_WAITING_CYCLE_SECONDS = 15


def add_project(http: httpx.Client, slug: str, slots: int) -> str:
    http.post("/projects", json={"slug": slug}).raise_for_status()
    http.post(f"/projects/{slug}/workflows", json={"slug": "job"}).raise_for_status()
    limit = {"kind": "parallel", "scope": "project", "subject": slug, "maximum": slots}
    http.post("/limits", json=limit).raise_for_status()
    return f"{slug}/job"


def _wait_in_threads(workflows: list[str], all_waiting: Event) -> None:
    client, held = Runcap(), threading.Semaphore(0)

    def wait(workflow: str) -> None:
        with suppress(RuncapError), client.run(workflow, on_wait=lambda _: held.release()):
            pass

    for number in range(WAITERS):
        threading.Thread(target=wait, args=[workflows[number % len(workflows)]], daemon=True).start()
    for _ in range(WAITERS):
        held.acquire()
    all_waiting.set()
    threading.Event().wait()


@contextmanager
def waiting(http: httpx.Client, workflows: list[str]) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    all_waiting = context.Event()
    process = context.Process(target=_wait_in_threads, args=[workflows, all_waiting], daemon=True)
    process.start()
    try:
        assert all_waiting.wait(120), "the waiters did not start"
        yield
        runs = on_hold(http)
        assert len(runs) == WAITERS, "some waiters lost their place"
    finally:
        process.kill()
    commands = [{"op": "finish", "run": run_id, "outcome": "failed"} for run_id in runs]
    http.post("/batch", json={"commands": commands}).raise_for_status()


def on_hold(http: httpx.Client) -> list[str]:
    return [run["id"] for run in http.get("/runs?status=on_hold&page_size=1000").json()["results"]]


def starts_per_second(server: Server, key: str, seconds: int) -> float:
    load = drive(server.url, "/api/v1/runs", START, connections=16, seconds=seconds, key=key)
    assert load.errors == 0
    return load.per_second


def release_delays(http: httpx.Client, rounds: int) -> list[float]:
    """From sending a finish to the next run's code running, with ten waiting throughout."""
    workflow, client = add_project(http, "releases", 1), Runcap()
    began: queue.Queue[tuple[float, str, threading.Event]] = queue.Queue()
    held, ending = threading.Semaphore(0), threading.Event()

    def take_turns() -> None:
        while not ending.is_set():
            with client.run(workflow, on_wait=lambda _: held.release()) as run:
                began.put((time.perf_counter(), run.id, done := threading.Event()))
                while not (done.wait(0.05) or ending.is_set()):
                    pass

    threads = [threading.Thread(target=take_turns, daemon=True) for _ in range(11)]
    for thread in threads:
        thread.start()
    for _ in range(9):
        held.acquire()
    delays = []
    _, run_id, done = began.get()
    for round_number in range(rounds):
        held.acquire()
        time.sleep(0.1 * round_number / rounds)  # so as to meet the server's polling at every phase
        sent, previous = time.perf_counter(), done
        http.post(f"/runs/{run_id}/finish", json={"outcome": "completed"}).raise_for_status()
        heard, run_id, done = began.get()
        delays.append(heard - sent)
        previous.set()
    ending.set()
    for thread in threads:
        thread.join()
    return delays


def show(label: str, figure: str, note: str = "") -> None:
    print(f"{label:<52}{figure:>10}  {note}".rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL")
    with Installation(parser.parse_args().postgresql) as installation:
        key, server = installation.new_workspace(), installation.serve()
        os.environ.update(RUNCAP_URL=server.url, RUNCAP_KEY=key, RUNCAP_STATE_DIR=str(installation.folder / "client"))
        http = server.client(key)
        set_up_three_limits(http)

        delays = release_delays(http, 30)
        slowest = f"slowest {1000 * max(delays):.0f} ms; the aim is 250"
        show("A released run hears, 10 waiting (median)", f"{1000 * statistics.median(delays):.0f} ms", slowest)

        lines = {
            "in one line": [add_project(http, "line", 0)],
            "in 100 lines": [add_project(http, f"line{number}", 0) for number in range(100)],
        }
        starts_per_second(server, key, 1)  # to warm up
        alone = starts_per_second(server, key, 6)
        show("Starts a second, nobody waiting", f"{alone:,.0f}")
        for name, workflows in lines.items():
            with waiting(http, workflows):
                rate = starts_per_second(server, key, _WAITING_CYCLE_SECONDS)
            show(f"Starts a second, {WAITERS:,} waiting {name}", f"{rate:,.0f}", f"{rate / alone:.0%}; the aim is 50%")


if __name__ == "__main__":
    main()
