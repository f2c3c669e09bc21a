from argparse import ArgumentParser
from typing import Any

from apps.accounts.managing import account_of, reset_two_factor, unlink_single_sign_on
from apps.core.commands import RuncapCommand


class Command(RuncapCommand):
    help = "Helps someone who cannot sign in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("reset-two-factor", help="Turns off their two-factor sign-in.").add_argument("email")
        actions.add_parser("unlink-sso", help="Forgets their identity at the provider.").add_argument("email")

    def handle(self, *, action: str, email: str, **_: Any) -> None:
        person = account_of(email)
        if action == "reset-two-factor":
            reset_two_factor(person)
            self.stdout.write(f"{person} now signs in without a second factor, and can set up a new one.")
        else:
            unlink_single_sign_on(person)
            self.stdout.write(f"{person} will be linked again, by address, at their next single sign-on.")
