from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from apps.core.commands import RuncapCommand
from apps.installation.backups.restoring import restore


class Command(RuncapCommand):
    help = "Fills an empty installation, on either database, from a backup."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        manifest, warning = restore(file)
        self.stdout.write(f"Restored {manifest.rows:,} rows, as they were at {manifest.made_at:%Y-%m-%d %H:%M:%S} UTC.")
        if warning:
            self.stderr.write(warning)
