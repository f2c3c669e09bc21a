from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from apps.accounts.links import set_password_link
from apps.accounts.managing import account_of
from apps.core.commands import RuncapCommand
from config import environment


class Command(RuncapCommand):
    help = "Prints a link with which a person sets a new password. It works once, for three days."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **_: Any) -> None:
        if not environment.has_secret_key(settings.DATA_DIR):
            raise CommandError(
                f"The link must be signed with the server's secret key, and {settings.DATA_DIR} holds none. "
                "Check RUNCAP_DATA_DIR and RUNCAP_SECRET_KEY."
            )
        self.stdout.write(set_password_link(account_of(email)))
