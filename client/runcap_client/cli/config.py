"""runcapctl export, diff and apply"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

import yaml

from runcap_client.cli.yaml_file import YamlFile
from runcap_client.client import Runcap
from runcap_client.errors import ApiError
from runcap_client.states import Json

_APPLY_SECONDS = 120
_SIGNS = {"create": "+", "change": "~", "remove": "-"}


def export(client: Runcap, _: Namespace) -> int:
    config = _tidied(client.request("GET", "/config"))
    yaml.safe_dump(config, sys.stdout.buffer, encoding="utf-8", allow_unicode=True, sort_keys=False, width=120)
    return 0


def _tidied(value: Any) -> Any:
    """Without nulls, and with what names an entry first."""
    if isinstance(value, dict):
        names = sorted(value, key=lambda name: name != "slug")
        return {name: _tidied(value[name]) for name in names if value[name] is not None}
    return [_tidied(item) for item in value] if isinstance(value, list) else value


def diff(client: Runcap, options: Namespace) -> int:
    changes = _send(client, options, dry_run=True)
    _show(changes, "to make")
    return 1 if changes else 0


def apply(client: Runcap, options: Namespace) -> int:
    _show(_send(client, options, confirm_restart=options.confirm_restart), "made")
    return 0


def _send(client: Runcap, options: Namespace, **flags: bool) -> list[Json]:
    file = YamlFile(options.file)
    path = f"/config?{urlencode({'prune': options.prune, **flags})}"
    try:
        changes: list[Json] = client.request("PUT", path, file.document, wait=_APPLY_SECONDS)["changes"]
    except ApiError as error:
        if error.attr is None:
            raise
        hint = " Add --confirm-restart to go ahead." if error.code == "would_restart" else ""
        raise file.problem(error.attr, f"{error}{hint} Nothing was changed.") from None
    return changes


def _show(changes: list[Json], ending: str) -> None:
    for change in changes:
        print(_SIGNS[change["action"]], change["type"], change["key"])
        if change["after"]:
            for line in _differences(change["before"] or {}, _tidied(change["after"]), ""):
                print(f"    {line}")
        for restart in change["restarts"]:
            print(f"    ! counter {restart['counter']} restarts at zero. {restart['because']}")
        for warning in change.get("warnings", ()):  # an earlier server sends none
            print(f"    ! {warning}")
    print(f"{len(changes):,} change{'' if len(changes) == 1 else 's'} {ending}." if changes else "No changes.")


def _differences(before: Any, after: Any, place: str) -> Iterator[str]:
    if any(isinstance(items, list) and items and isinstance(items[0], dict) for items in (before, after)):
        before, after = _by_name(before), _by_name(after)  # counters or rules
        # The first rule that matches decides, so a rule's place is a change too.
        if before and len(after) > 1 and list(after) != [name for name in before if name in after]:
            yield f"{place[1:]}, in order: {', '.join(before)} -> {', '.join(after)}"
    if isinstance(before, dict) and isinstance(after, dict):
        for name in after | before:
            yield from _differences(before.get(name), after.get(name), f"{place}.{name}")
    elif before != after and (before is not None or after not in ("", [])):
        yield f"{place[1:]}: {'' if before is None else f'{_written(before)} -> '}{_written(after)}"


def _by_name(items: list[Json] | None) -> Json:
    return {item["name"]: _tidied(item) for item in items or ()}


def _written(value: Any) -> str:
    return f"{value:,}" if type(value) is int else json.dumps(value, ensure_ascii=False)
