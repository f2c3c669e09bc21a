"""Every feature through the API, the client, the commands and the jobs, on a small and a large installation.

    python -m benchmarks.interfaces [--postgresql URL] [--history N] [--workspaces N] [--all]

Each row is the slowest case of its group. The pages and the admin have benchmarks of their own.
"""

import argparse
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor

from runcap_client import Runcap

from benchmarks import interfaces_cases as cases
from benchmarks.harness import Installation
from benchmarks.interfaces_cases import Size, Timing

SMALL = Size(history=1000, projects=2, workspaces=1)


def measure(postgresql_url: str, size: Size) -> list[Timing]:
    with Installation(postgresql_url) as installation:
        installation.environment["RUNCAP_WEBHOOK_ALLOWED_NETWORKS"] = "127.0.0.1"
        installation.environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or the commands' time is the compiler's
        installation.load_django()
        from benchmarks import interfaces_jobs as jobs
        from benchmarks.interfaces_seed import add_neighbours, seed

        credentials = seed(size)
        add_neighbours(size.workspaces - 1)
        timings = list(jobs.at_rest())
        key, server = credentials.keys["admin"], installation.serve("--workers", "1", "--no-jobs")
        timings += cases.reads(server, credentials, size)
        timings += cases.client(Runcap(server.url, key, state_dir=installation.folder / "client"))
        timings += cases.runcapctl(installation, server, key, size)
        timings += cases.edits(server.client(key), size)
        timings += cases.commands(installation)
        installation.work()
        return [*timings, *jobs.deliveries()]


def show(small: list[Timing], large: list[Timing], *, every_case: bool) -> None:
    groups = defaultdict(list)
    for one, other in zip(small, large, strict=True):
        groups[one.group].append((one.milliseconds, other.milliseconds, one.case))
    print(f"{'Milliseconds':<40}{'small':>8}{'large':>9}  slowest when large")
    for group, rows in groups.items():
        _, slowest, case = max(rows, key=lambda row: row[1])
        print(f"{group:<40}{max(rows)[0]:>8,.1f}{slowest:>9,.1f}  {case}")
        for when_small, when_large, case in rows if every_case else ():
            print(f"{'':<40}{when_small:>8,.1f}{when_large:>9,.1f}    {case}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make a database")
    parser.add_argument("--history", type=int, default=300_000, help="runs, reports, decisions and events, each")
    parser.add_argument("--workspaces", type=int, default=1000)
    parser.add_argument("--all", action="store_true", help="show every case")
    options = parser.parse_args()
    sizes = SMALL, Size(options.history, 50, options.workspaces)
    for name, size in zip(("small", "large"), sizes, strict=True):
        history = f"{size.history:,} runs, reports, decisions and events each"
        print(f"{name}: {history}; {20 * size.projects:,} limits; {size.workspaces:,} workspace(s)", flush=True)
    # A process can load Django for only one installation.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = (pool.submit(measure, options.postgresql, size).result() for size in sizes)
    show(small, large, every_case=options.all)


if __name__ == "__main__":
    main()
