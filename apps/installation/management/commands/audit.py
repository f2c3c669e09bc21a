from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from apps.audit.chain import first_break
from apps.core.commands import RuncapCommand
from apps.workspaces.models import Workspace


class Command(RuncapCommand):
    help = "Checks the audit trail."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("verify", help="Checks each workspace's hash chain; exits 1 on a break.")

    def handle(self, **_: Any) -> None:
        workspaces = list(Workspace.objects.order_by("slug"))
        breaks = [f"{each.slug}: {found}" for each in workspaces if (found := first_break(each.pk))]
        if breaks:
            raise CommandError("The audit trail is broken.\n" + "\n".join(breaks))
        self.stdout.write(f"The audit trail is whole. Workspaces checked: {len(workspaces)}.")
