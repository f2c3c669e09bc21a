from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from apps.core.commands import RuncapCommand
from apps.core.database import snapshot
from apps.policies.enforcement.recount import recount_decisions
from apps.runs.enforcement.recount import differences, rebuild_counters
from apps.workspaces.locks import locked, peek
from apps.workspaces.models import Workspace


class Command(RuncapCommand):
    help = "Checks the running totals against the ledger, or rebuilds them from it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("verify", help="Recounts every figure from the ledger; exits 1 on a difference.")
        actions.add_parser("rebuild", help="Replaces the totals of limits and counters with that recount.")

    def handle(self, *, action: str, **_: Any) -> None:
        workspaces = list(Workspace.objects.order_by("slug"))
        wrong = 0
        for workspace in workspaces:
            if action == "rebuild":
                with locked(workspace.pk) as lock:
                    rebuild_counters(lock, recount_decisions)
            with snapshot():
                state = peek(workspace.pk)
                found = differences(state, recount_decisions(state))
            wrong += len(found)
            for difference in found:
                self.stdout.write(f"{workspace.slug}: {difference}")
        if wrong:
            raise CommandError(f"Figures that differ from the ledger: {wrong}.")
        self.stdout.write(f"Every figure agrees with the ledger. Workspaces checked: {len(workspaces)}.")
