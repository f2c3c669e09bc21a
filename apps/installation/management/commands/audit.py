import re
from argparse import ArgumentParser, ArgumentTypeError
from collections import defaultdict
from typing import Any

from django.core.management import CommandError

from apps.audit.chain import Link, verify
from apps.core.commands import RuncapCommand
from apps.workspaces.models import Workspace


def _head(text: str) -> tuple[str, Link]:
    if not (parts := re.fullmatch(r"([^:]+):([1-9][0-9]{0,17}):([0-9a-f]{64})", text.strip().lower())):
        raise ArgumentTypeError(f"write it as WORKSPACE:NUMBER:DIGEST, as an earlier check printed it, not {text!r}")
    return parts[1], Link(int(parts[2]), parts[3])


class Command(RuncapCommand):
    help = "Checks the audit trail."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        check = actions.add_parser("verify", help="Checks each workspace's hash chain; exits 1 on a break.")
        check.add_argument(
            "--head",
            dest="heads",
            type=_head,
            action="append",
            default=[],
            metavar="WORKSPACE:NUMBER:DIGEST",
            help="a head from an earlier check or export, which the chain must still pass through",
        )

    def handle(self, *, heads: list[tuple[str, Link]], **_: Any) -> None:
        noted = defaultdict(list)
        for slug, link in heads:
            noted[slug].append(link)
        workspaces = dict(Workspace.objects.order_by("slug").values_list("slug", "pk"))
        breaks = [f"{slug}: there is no such workspace" for slug in noted if slug not in workspaces]
        for slug, workspace_id in workspaces.items():
            end, first_break = verify(workspace_id, noted[slug])
            if first_break:
                breaks.append(f"{slug}: {first_break}")
            else:
                self.stdout.write(f"{slug}:{end.number}:{end.digest}")
        if breaks:
            raise CommandError("The audit trail is broken.\n" + "\n".join(breaks))
        self.stdout.write(f"The audit trail is whole. Workspaces checked: {len(workspaces)}.")
