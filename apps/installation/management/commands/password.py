from argparse import ArgumentParser
from typing import Any

from apps.accounts.links import set_password_link
from apps.accounts.managing import account_of
from apps.core.commands import RuncapCommand


class Command(RuncapCommand):
    help = "Prints a link with which a person sets a new password. It works once, for three days."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **_: Any) -> None:
        self.stdout.write(set_password_link(account_of(email)))
