"""How long every page and every view of the Django admin takes, on a small installation and on a large one.

    python -m benchmarks.pages [--postgresql URL] [--all] [--only REGEX] [--runs N] [--reports N]

Each is opened with every filter, a search that finds nothing, and its deepest page. The times are those of Django
itself, without a network. `--runs 1000000 --reports 9` makes ten million ledger entries, and takes some minutes.
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

from benchmarks.pages.measuring import Visit, measure
from benchmarks.pages.size import LARGE, SMALL

# A visit belongs to the first group whose pattern its path holds.
GROUPS = {
    "Django admin: one row": r"^/admin/\w+/\w+/[^?]",
    "Django admin: lists": r"^/admin/",
    "Exports": r"\.(csv|jsonl)",
    "Replays": r"/foresight/",
    "Usage, statements": r"/usage/",
    "Exceptions": r"/exceptions/",
    "Audit trail": r"/audit/",
    "Runs": r"/runs/",
    "Limits, increases, prices": r"/limits/",
    "Projects, workflows, models": r"/(projects|models)/",
    "Policies, decisions, approvals": r"/(policies|approvals)/",
    "Alerts, webhooks": r"/(alerts|webhooks)/",
    "Overview, security, settings": "",
}


def show(small: dict[str, Visit], large: dict[str, Visit], every_visit: bool) -> None:
    groups: dict[str, list[str]] = {name: [] for name in reversed(GROUPS)}
    for label, visit in sorted(large.items(), key=lambda item: -item[1].milliseconds):
        groups[next(name for name, pattern in GROUPS.items() if re.search(pattern, visit.path))].append(label)
    print(f"{'':39}{'Median ms':>14}{'Slowest ms':>14}{'Most queries':>14}")
    print(f"{'':33}{'Views':>6}{'  small  large' * 3}  Slowest when large")
    for name, labels in groups.items():
        if labels:
            print(f"{name:33}{len(labels):6}{_figures(labels, small, large)}  {labels[0]}")
        for label in labels if every_visit else ():
            print(f"{'':39}{_figures([label], small, large)}  {label}")


def _figures(labels: list[str], *sizes: dict[str, Visit]) -> str:
    visits = [[size[label] for label in labels if label in size] for size in sizes]
    times, queries = ([[getattr(visit, name) for visit in each] for each in visits] for name in Visit._fields[1:])
    columns = [(median, each) for each in times] + [(max, each) for each in times + queries]
    return "".join(f"{summary(values):7.0f}" if values else f"{'-':>7}" for summary, values in columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make the databases")
    parser.add_argument("--all", action="store_true", help="print every view under its group")
    parser.add_argument("--only", default="", metavar="REGEX", help="open only the paths that hold this")
    parser.add_argument("--runs", type=int, default=LARGE.runs)
    parser.add_argument("--reports", type=int, default=LARGE.reports_in_a_run, help="in each run")
    options = parser.parse_args()
    sizes = {"Small": SMALL, "Large": LARGE._replace(runs=options.runs, reports_in_a_run=options.reports)}
    # Django is set up once in a process, so each installation gets its own.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        small, large = (
            pool.submit(measure, size, options.postgresql, options.only).result() for size in sizes.values()
        )
    for name, size in sizes.items():
        print(f"{name}:", ", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in size._asdict().items()))
    show(small, large, options.all)


if __name__ == "__main__":
    main()
