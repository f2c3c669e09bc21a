"""How long a configuration document takes to compare, apply and export.

python -m benchmarks.config [--postgresql URL] [--limits N]
"""

import argparse
import time
from typing import Any

import psutil

from benchmarks.harness import Installation


def document(limits: int, maximum: str) -> dict[str, Any]:
    """Projects of ten workflows, each with a limit per day, week, month and run."""
    places = [(f"p{n // 40}", f"w{n // 4 % 10}", ("day", "week", "month", "run")[n % 4]) for n in range(limits)]
    workflows = [{"slug": f"w{n}"} for n in range(10)]
    return {
        "projects": [{"slug": slug, "workflows": workflows} for slug in sorted({place[0] for place in places})],
        "limits": [
            {
                "kind": "tokens",
                "scope": "workflow",
                "subject": f"{project}/{flow}",
                "period": period,
                "maximum": maximum,
            }
            for project, flow, period in places
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", default="", metavar="URL")
    parser.add_argument("--limits", type=int, default=1000)
    options = parser.parse_args()
    first, second = document(options.limits, "1M"), document(options.limits, "2M")
    with Installation(options.postgresql) as installation:
        server = installation.serve("--workers", "1", "--no-jobs")
        client = server.client(installation.new_workspace())

        def cpu_seconds() -> float:
            return sum(
                sum(each.cpu_times()[:2]) for each in psutil.Process(server.process.pid).children(recursive=True)
            )

        print(f"{f'{options.limits:,} limits':<24}{'changes':>8}{'seconds':>9}{'server CPU':>12}")
        for what, body in {"create all": first, "apply again": first, "change all": second, "export": None}.items():
            began, cpu = time.monotonic(), cpu_seconds()
            answer = client.request("PUT" if body else "GET", "/config", json=body).raise_for_status().json()
            seconds = time.monotonic() - began
            print(f"{what:<24}{len(answer.get('changes', [])):>8}{seconds:>9.2f}{cpu_seconds() - cpu:>12.2f}")


if __name__ == "__main__":
    main()
