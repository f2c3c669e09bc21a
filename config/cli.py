"""The `runcap` command."""

import gc
import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from tempfile import TemporaryDirectory

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, ManagementUtility


class _Commands(ManagementUtility):
    def fetch_command(self, subcommand: str) -> BaseCommand:
        """Django's `migrate` takes no backup and accepts a newer database. It keeps its name for `call_command`."""
        if subcommand != "migrate":
            return super().fetch_command(subcommand)
        from apps.core.commands import MigrateCommand

        return MigrateCommand()


def main() -> None:
    gc.set_threshold(5000)  # Python's 700 would spend a quarter of the start, and a part of each batch, in collecting
    # Not setdefault: a value left in the shell by another Django project must not apply here.
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    with _sample_installation() if _asks_for_demo(sys.argv[1:]) else nullcontext():
        try:
            import config.settings  # noqa: F401
        except ImproperlyConfigured as error:
            sys.exit(f"runcap: {error}")
        _Commands().execute()


def _asks_for_demo(arguments: list[str]) -> bool:
    parser = ArgumentParser(prog="runcap serve", add_help=False)
    parser.add_argument("--demo", action="store_true")
    return arguments[:1] == ["serve"] and parser.parse_known_args(arguments)[0].demo


@contextmanager
def _sample_installation() -> Iterator[None]:
    """Points the settings, before they are read, at a new folder and at nothing of the real installation."""
    for name in list(os.environ):
        if name.startswith("RUNCAP_"):
            del os.environ[name]
    for number in (signal.SIGTERM, signal.SIGINT):  # so that the folder goes even if the server never starts
        signal.signal(number, lambda *_: sys.exit())
    with TemporaryDirectory(prefix="runcap-demo-") as folder:
        os.environ["RUNCAP_DATA_DIR"] = os.environ["RUNCAP_DEMO_DIR"] = folder
        yield
