from argparse import ArgumentParser
from typing import Any

from apps.core.commands import RuncapCommand
from apps.projects.selectors import project_by_slug
from apps.workspaces.access import command_access
from apps.workspaces.selectors import role_by_name, workspace_by_slug
from apps.workspaces.services.keys import create_key


class Command(RuncapCommand):
    help = "Creates an API key."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="Prints a new key, which cannot be shown again.")
        create.add_argument("--workspace", required=True, metavar="SLUG")
        create.add_argument("--role", required=True, help="Admins, Services, Auditors, Members, or one of your own")
        create.add_argument("--name", required=True)
        create.add_argument(
            "--project",
            action="append",
            default=[],
            metavar="SLUG",
            help="confines it to a project; may be repeated",
        )

    def handle(self, *, workspace: str, role: str, name: str, project: list[str], **_: Any) -> None:
        access = command_access(workspace_by_slug(workspace).pk, "runcap key create")
        projects = [project_by_slug(access, slug) for slug in project]
        _key, secret = create_key(access, name=name, role=role_by_name(access, role), projects=projects)
        self.stdout.write(secret)
