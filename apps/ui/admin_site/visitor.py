"""The person behind a request to the admin, and what they may do in each of their workspaces."""

from django.http import HttpRequest
from django.utils.functional import cached_property

from apps.core.errors import NotFound
from apps.ui.people import workspaces_of
from apps.workspaces.access import Access, person_access
from apps.workspaces.actors import Via
from apps.workspaces.models import User, Workspace


class Visitor:
    def __init__(self, person: User) -> None:
        self.person = person
        self.is_operator = person.is_superuser

    @cached_property
    def workspaces(self) -> dict[int, Workspace]:
        return {workspace.pk: workspace for workspace in workspaces_of(self.person)}

    @cached_property
    def accesses(self) -> dict[int, Access]:
        return {pk: person_access(self.person, pk, Via.ADMIN) for pk in self.workspaces}

    def access_to(self, workspace_id: int | None) -> Access:
        """With None, to what belongs to no workspace, which only the operator has."""
        if workspace_id is None and self.is_operator:
            return person_access(self.person, 0, Via.ADMIN)
        if workspace_id not in self.accesses:
            raise NotFound
        return self.accesses[workspace_id]


def visitor_of(request: HttpRequest) -> Visitor:
    assert isinstance(request.user, User)
    visitor: Visitor = request.__dict__.setdefault("_admin_visitor", Visitor(request.user))
    return visitor
