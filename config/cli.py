"""The `runcap` command, and manage.py, which adds Django's commands to it for developers."""

import gc
import os
import signal
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.metadata import version
from tempfile import TemporaryDirectory

from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, ManagementUtility, get_commands

from config import environment

_NOT_ON_WINDOWS = (
    "runcap: The server needs Linux or macOS. On Windows, run it in WSL 2 or in a container. "
    "The Python client needs neither."
)


class _AllCommands(ManagementUtility):
    def fetch_command(self, subcommand: str) -> BaseCommand:
        """Django's `migrate` takes no backup and accepts a newer database. It keeps its name for `call_command`."""
        if subcommand != "migrate":
            return super().fetch_command(subcommand)
        from apps.core.commands import MigrateCommand

        return MigrateCommand()


class _OwnCommands(_AllCommands):
    """Django's others, such as `flush` and `loaddata`, would change data behind the back of the audit trail."""

    def names(self) -> list[str]:
        return sorted({"check", "migrate", *(name for name, app in get_commands().items() if app.startswith("apps."))})

    def fetch_command(self, subcommand: str) -> BaseCommand:
        if subcommand not in self.names():
            sys.exit(f"runcap: There is no command {subcommand!r}. The commands are {', '.join(self.names())}.")
        return super().fetch_command(subcommand)

    def main_help_text(self, commands_only: bool = False) -> str:
        if commands_only:
            return "\n".join(self.names())
        lines = (f"  {name:<11}{self.fetch_command(name).help}" for name in self.names())
        return "\n".join(["usage: runcap COMMAND [--help]", "", *lines])


def main() -> None:
    if sys.argv[1:] in (["version"], ["--version"]):  # Django would give its own
        print(version("runcap"))
    else:
        _run(_OwnCommands(), may_create=_sets_up_an_installation(sys.argv[1:]))


def manage() -> None:
    _run(_AllCommands(), may_create=True)


def _run(commands: ManagementUtility, *, may_create: bool) -> None:
    if sys.platform == "win32":  # it has no fork and no flock
        sys.exit(_NOT_ON_WINDOWS)
    gc.set_threshold(5000)  # Python's 700 would spend a quarter of the start, and a part of each batch, in collecting
    # Not setdefault: a value left in the shell by another Django project must not apply here.
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    environment.may_create_installation = may_create
    with _sample_installation() if _asks_for_demo(sys.argv[1:]) else nullcontext():
        try:
            import config.settings  # noqa: F401
        except ImproperlyConfigured as error:
            sys.exit(f"runcap: {error}")
        commands.execute()


def _sets_up_an_installation(arguments: list[str]) -> bool:
    """Any other command would take a mistyped data directory for an empty installation, and find nothing wrong."""
    match arguments:
        case ["serve" | "work" | "migrate" | "restore", *options] | ["workspace", "create", *options]:
            return not {"-h", "--help"} & set(options)
    return False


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
