from argparse import ArgumentParser
from typing import Any

from apps.accounts.links import set_password_link
from apps.core.commands import RuncapCommand
from apps.workspaces.models import User
from apps.workspaces.selectors import one


class Command(RuncapCommand):
    help = "Prints a link with which a person sets a new password. It works once, for three days."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **_: Any) -> None:
        people = User.objects.filter(email=email.strip().lower(), is_key=False)
        self.stdout.write(set_password_link(one(people, f"account for {email}")))
