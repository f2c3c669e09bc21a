"""People with roles, for tests of pages."""

from django.test import Client

from apps.accounts.services import grant_in
from apps.workspaces.selectors import role_by_name
from apps.workspaces.services.members import add_member
from tests.factories import RoleFactory, UserFactory, operator


def member(workspace, role="Admins", *, permissions=None, projects=(), **fields):
    """A new person with a named role, or with exactly these permissions."""
    access, person = operator(workspace), UserFactory(**fields)
    add_member(access, person.email)
    if permissions is None:
        role = role_by_name(access, role)
    else:
        role = RoleFactory(workspace=workspace, permissions=permissions)
    grant_in(access, person, role, projects)
    return person


def signed_in(person):
    client = Client()
    client.force_login(person)
    return client
