from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import transaction

from apps.accounts.links import set_password_link
from apps.accounts.services import address_is_unproven, invite, make_admin
from apps.core.commands import RuncapCommand
from apps.core.links import absolute_url
from apps.workspaces.access import Access, command_access
from apps.workspaces.actors import Actor, ActorKind, Via
from apps.workspaces.permissions import ADMINS
from apps.workspaces.selectors import role_by_name, workspace_by_slug
from apps.workspaces.services.workspaces import create_workspace, update_plan


def parallel_limit(text: str) -> int | None:
    return None if text.lower() == "none" else int(text)


class Command(RuncapCommand):
    help = "Creates a workspace, or changes its plan."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="Creates a workspace with its built-in roles.")
        create.add_argument("slug")
        create.add_argument("--name", default="")
        create.add_argument("--timezone", default="UTC", metavar="TZ", help="an IANA name, such as Europe/London")
        create.add_argument("--parallel-limit", type=parallel_limit, metavar="N")
        create.add_argument("--admin", metavar="EMAIL", help="makes this person one of its Admins")
        plan = actions.add_parser("plan", help="Sets how many runs a workspace may have in parallel.")
        plan.add_argument("slug")
        plan.add_argument("--parallel-limit", type=parallel_limit, metavar="N|none", required=True)

    def handle(self, *, action: str, slug: str, parallel_limit: int | None, **options: Any) -> None:
        if action == "create":
            self._create(slug, options["name"], options["timezone"], parallel_limit, options["admin"])
        else:
            access = command_access(workspace_by_slug(slug).pk, "runcap workspace plan")
            update_plan(access, parallel_limit=parallel_limit)
            self.stdout.write(f"The parallel limit of {slug} is now {str(parallel_limit).lower()}.")

    def _create(self, slug: str, name: str, timezone: str, parallel_limit: int | None, admin: str | None) -> None:
        operator = Actor(ActorKind.COMMAND, "runcap workspace create", Via.COMMAND)
        with transaction.atomic():
            workspace = create_workspace(
                operator, slug=slug, name=name, timezone=timezone, parallel_limit=parallel_limit
            )
            next_step = self._add_admin(command_access(workspace.pk, operator.name), admin) if admin else ""
        self.stdout.write(f"Created the workspace {workspace.slug}.{next_step}")

    def _add_admin(self, access: Access, email: str) -> str:
        if address_is_unproven(email):
            _, link = invite(access, email, role_by_name(access, ADMINS))
            return (
                f"\nThe account {email} was made from a copied invitation link, so it may be someone else's."
                f"\nSend its real owner this link, which makes them an admin:\n{link}"
            )
        person = make_admin(access, email)
        if settings.OIDC_ONLY:
            return f"\n{person.email} signs in with {settings.OIDC_NAME} at:\n{absolute_url('/')}"
        if person.has_usable_password():
            return f"\n{person.email} already has a password, and signs in at:\n{absolute_url('/')}"
        return f"\n{person.email} sets a password with this link, within three days:\n{set_password_link(person)}"
