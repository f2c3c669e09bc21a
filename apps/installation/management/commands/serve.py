import os
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.core.commands import RuncapCommand
from apps.core.links import DEFAULT_BIND, remember_served_url
from apps.workspaces.models import Workspace
from config import server


def _address(text: str) -> server.Address:
    try:
        return server.Address.parse(text)
    except ValueError:
        raise ArgumentTypeError(f"write it as HOST:PORT, such as {DEFAULT_BIND}, not {text!r}") from None


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"give a whole number of at least 1, not {text!r}")
    return int(text)


class Command(RuncapCommand):
    help = "Migrates, then runs the web server and the Celery worker and schedule."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--bind", type=_address, default=DEFAULT_BIND, metavar="HOST:PORT")
        parser.add_argument(
            "--workers",
            type=_positive,
            default=min(os.cpu_count() or 1, 4),
            metavar="N",
            help="web processes",
        )
        parser.add_argument("--no-jobs", action="store_true", help="leaves Celery to other machines")

    def handle(self, *, bind: server.Address, workers: int, no_jobs: bool, **_: Any) -> None:
        try:
            bind.check_free()
        except OSError as error:
            raise CommandError(f"Cannot listen on {bind}: {error.strerror}. Choose another with --bind.") from None
        if not settings.PUBLIC_URL:
            settings.PUBLIC_URL = f"http://{bind.reachable()}"
            settings.ALLOWED_HOSTS.append(bind.reachable().host_in_url)
            remember_served_url(settings.PUBLIC_URL)

        greeting = [f"Runcap is serving at {settings.PUBLIC_URL}", f"Data directory: {settings.DATA_DIR}"]
        if not Workspace.objects.exists():
            greeting.append("There is no workspace yet. Create one with: runcap workspace create SLUG")
        server.serve(bind, workers, jobs=not no_jobs, on_ready=lambda: print("\n".join(greeting), flush=True))
