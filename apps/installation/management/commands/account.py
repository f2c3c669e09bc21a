from argparse import ArgumentParser
from typing import Any

from apps.accounts.managing import account_of, make_operator, reset_two_factor, unlink_single_sign_on
from apps.core.commands import RuncapCommand


class Command(RuncapCommand):
    help = "Makes someone an operator, or helps someone who cannot sign in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("make-operator", help="Lets them manage the installation.").add_argument("email")
        actions.add_parser("reset-two-factor", help="Turns off their two-factor sign-in.").add_argument("email")
        actions.add_parser("unlink-sso", help="Forgets their identity at the provider.").add_argument("email")

    def handle(self, *, action: str, email: str, **_: Any) -> None:
        person = account_of(email)
        if action == "make-operator":
            make_operator(person)
            self.stdout.write(f"{person} is an operator: they see and may change everything, in every workspace.")
        elif action == "reset-two-factor":
            reset_two_factor(person)
            self.stdout.write(f"{person} now signs in without a second factor, and can set up a new one.")
        else:
            unlink_single_sign_on(person)
            self.stdout.write(f"{person} will be linked again, by address, at their next single sign-on.")
