import signal
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from apps.core.commands import RuncapCommand
from apps.installation.backups.making import back_up


class Command(RuncapCommand):
    help = "Writes a consistent copy of the installation to a new file. Runcap may go on serving."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that the draft is removed
        manifest = back_up(file)
        self.stdout.write(f"Backed up {manifest.rows:,} rows to {file}. It holds secrets: keep it private.")
