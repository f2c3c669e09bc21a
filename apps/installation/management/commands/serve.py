import os
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.accounts.links import first_admin_link
from apps.core.links import DEFAULT_BIND, remember_served_url
from apps.demo import catalogue
from apps.demo.history import make_history
from apps.installation.long_running import LongRunningCommand
from config import server

_DEMO_GREETING = """This is a sample installation. It is deleted, with all your changes, when you stop it.

Sign in as: {people.ADMIN}
Password:   {credentials.password}
API key:    {credentials.key}

To see less, sign in with the same password as {people.LEAD} or {people.AUDITOR}.
{people.OPERATOR} manages plans and people under /admin/."""


def _address(text: str) -> server.Address:
    try:
        return server.Address.parse(text)
    except ValueError:
        raise ArgumentTypeError(f"write it as HOST:PORT, such as {DEFAULT_BIND}, not {text!r}") from None


def _positive(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"give a whole number of at least 1, not {text!r}")
    return int(text)


class Command(LongRunningCommand):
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
        either = parser.add_mutually_exclusive_group()
        either.add_argument("--no-jobs", action="store_true", help="leaves Celery to other machines")
        either.add_argument("--demo", action="store_true", help="serves a separate, sample installation")

    def handle(self, *, bind: server.Address, workers: int, no_jobs: bool, demo: bool, **_: Any) -> None:
        try:
            bind.check_free()
        except OSError as error:
            raise CommandError(f"Cannot listen on {bind}: {error.strerror}. Choose another with --bind.") from None
        if not settings.PUBLIC_URL:
            settings.PUBLIC_URL = f"http://{bind.reachable()}"
            settings.ALLOWED_HOSTS.append(bind.reachable().host_in_url)
            remember_served_url(settings.PUBLIC_URL)

        greeting = [f"Runcap is serving at {settings.PUBLIC_URL}", f"Data directory: {settings.DATA_DIR}"]
        if demo:
            print("Making a month of sample history...", flush=True)
            greeting.append(_DEMO_GREETING.format(people=catalogue, credentials=make_history()))
        elif link := first_admin_link():
            greeting.append(f"Create the first admin at this link, which works once:\n{link}")
        server.serve(bind, workers, jobs=not no_jobs, on_ready=lambda: print("\n".join(greeting), flush=True))
