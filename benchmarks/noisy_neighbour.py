"""How long a quiet workspace waits for its answers while another does the heaviest things that it may.

    python -m benchmarks.noisy_neighbour [--postgresql URL] [--workers N] [CASE ...]

The quiet one starts a run every 20 ms, from a process of its own. The target is 250 ms for its worst answer. The long
polls need 10,500 open files.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection

import httpx

from benchmarks.harness import Installation, Server
from benchmarks.throughput import START, set_up_three_limits

_PAUSE_SECONDS = 0.02
_TARGET_MS = 250


def _ask_until_told(client: Callable[[], httpx.Client], pipe: Connection) -> None:
    """Between one message and the next, notes how long each start took and whether it went."""
    http = client()
    while pipe.recv():
        answers: list[tuple[float, bool]] = []
        while not (answers and pipe.poll(_PAUSE_SECONDS)):
            began = time.perf_counter()
            try:
                went = http.post("/runs", json=START).status_code == 201
            except httpx.TransportError:
                went = False
            answers.append(((time.perf_counter() - began) * 1000, went))
        pipe.recv()
        pipe.send(answers)


class QuietTenant:
    def __init__(self, server: Server, key: str) -> None:
        set_up_three_limits(server.client(key))
        self._pipe, its_end = multiprocessing.Pipe()
        arguments = (lambda: server.client(key), its_end)
        multiprocessing.get_context("fork").Process(target=_ask_until_told, args=arguments, daemon=True).start()
        self.answers: list[tuple[float, bool]] = []

    @contextmanager
    def asking(self) -> Iterator[None]:
        self._pipe.send(True)
        try:
            yield
        finally:
            self._pipe.send(False)
            self.answers = self._pipe.recv()

    def figures(self) -> str:
        times, refused = [ms for ms, _ in self.answers], sum(not went for _, went in self.answers)
        missed = "!" if refused or max(times) > _TARGET_MS else " "
        return f"{len(times):7,}{statistics.median(times):11,.0f}{max(times):10,.0f}{refused:9,} {missed}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make a database")
    parser.add_argument("--workers", default="1", metavar="N", help="web processes; one is the hardest case")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="as the table names them; by default, all")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 20_000), most_files))
    with Installation(options.postgresql) as installation:
        installation.load_django()
        from benchmarks.noisy_neighbour_cases import CASES, NoisyTenant

        if unknown := set(options.cases) - CASES.keys():
            parser.error(f"There is no case {min(unknown)}. The cases are {', '.join(CASES)}.")
        key = installation.new_workspace()
        server = installation.serve("--workers", options.workers)
        quiet = QuietTenant(server, key)
        with quiet.asking():  # warms the server up
            time.sleep(1)
        print(f"{'':20}{'starts':>7}{'median ms':>11}{'worst ms':>10}{'refused':>9}   The noisy one")
        for name in options.cases or CASES:
            outcome = CASES[name](NoisyTenant(server, name, quiet.asking))
            print(f"{name:20}{quiet.figures()} {outcome}", flush=True)


if __name__ == "__main__":
    main()
