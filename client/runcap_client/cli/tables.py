"""runcapctl limits and runcapctl runs"""

import json
from argparse import Namespace
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from itertools import islice

from runcap_client.client import Runcap
from runcap_client.states import Json

LIMIT_FILTERS = ("search", "kind", "scope", "subject", "period", "status")
RUN_FILTERS = ("status", "project", "workflow", "reason")

_LIMIT_COLUMNS = ("name", "kind", "subject", "period", "used", "reserved", "maximum", "status", "mode", "resets_at")
_AMOUNTS = ("used", "reserved", "maximum")
_RUN_COLUMNS = ("id", "workflow", "status", "queue_position", "tokens", "created_at", "reason")
_HEADINGS = {"subject": "applies to", "resets_at": "resets", "queue_position": "in line", "created_at": "created"}


def list_limits(client: Runcap, options: Namespace) -> int:
    return _show(client.limits(**_filters(options, LIMIT_FILTERS)), _LIMIT_COLUMNS, options, "No limits.")


def list_runs(client: Runcap, options: Namespace) -> int:
    runs = islice(client.runs(**_filters(options, RUN_FILTERS)), options.most)
    return _show(runs, _RUN_COLUMNS, options, "No runs.")


def _filters(options: Namespace, names: Iterable[str]) -> dict[str, str]:
    return {name: value for name in names if (value := getattr(options, name))}


def _show(found: Iterable[Json], columns: tuple[str, ...], options: Namespace, nothing: str) -> int:
    rows = list(found)
    if options.json:
        print(json.dumps(rows, indent=2))
    elif not rows:
        print(nothing)
    else:
        for cells in zip(*(_column(name, rows) for name in columns), strict=True):
            print("  ".join(cells).rstrip())
    return 0


def _column(name: str, rows: list[Json]) -> list[str]:
    cells = [_HEADINGS.get(name, name).upper(), *(_cell(name, row) for row in rows)]
    width = max(map(len, cells))
    align = str.rjust if name in _AMOUNTS or any(isinstance(row[name], int) for row in rows) else str.ljust
    return [align(cell, width) for cell in cells]


def _cell(name: str, row: Json) -> str:
    value = row["effective_maximum" if name == "maximum" else name]  # with any temporary increase, as it is enforced
    if value is None:
        return "workspace" if name == "subject" else "-"
    if isinstance(value, int):
        return f"{value:,}"
    if name in _AMOUNTS:
        return f"${Decimal(value):,f}"
    if name.endswith("_at"):
        return f"{datetime.fromisoformat(value).astimezone():%Y-%m-%d %H:%M %Z}"
    # A name must not be able to send the terminal commands.
    return "".join(letter if letter.isprintable() else "?" for letter in value)
