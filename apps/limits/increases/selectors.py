from collections.abc import Callable

from django.db.models import Q, QuerySet

from apps.core import clock
from apps.core.errors import Forbidden
from apps.limits import selectors
from apps.limits.models import Increase
from apps.limits.rules import Cap
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import one

# Whether the actor can see a run that the limit refused. Runs lie above limits, so they add the answer here.
refusal_checks: list[Callable[[Access, Cap], bool]] = []


def may_request(access: Access, cap: Cap) -> bool:
    return selectors.may_see(access, cap.subject) or any(
        sees_a_refusal(access, cap) for sees_a_refusal in refusal_checks
    )


def require_standing_to_request(access: Access, cap: Cap) -> None:
    if not may_request(access, cap):
        raise Forbidden("This takes the usageLimit.read permission, or sight of a run that the limit refused.")


def is_own_request(access: Access, increase: Increase) -> bool:
    return increase.requester_id is not None and increase.requester_id == access.actor.user_id


def visible(access: Access) -> Q:
    """Those of the limits that the actor can see, and their own requests."""
    if access.has(Permission.LIMIT_READ) or access.has(Permission.LIMIT_EDIT):
        return Q()
    return selectors.visible(access, "limit_id") | Q(requester_id=access.actor.user_id or 0)


def find_increases(access: Access, *, limit_id: int | None = None, status: str | None = None) -> QuerySet[Increase]:
    rows = Increase.objects.filter(visible(access), workspace_id=access.workspace_id).select_related("limit")
    if limit_id is not None:
        rows = rows.filter(limit_id=limit_id)
    if status == Increase.Status.LAPSED:
        return rows.filter(Q(status=status) | Q(status__in=Increase.OPEN, until__lte=clock.now()))
    if status in Increase.OPEN:
        rows = rows.filter(until__gt=clock.now())
    return rows.filter(status=status) if status else rows


def increase_by_id(access: Access, increase_id: int) -> Increase:
    return one(find_increases(access).filter(pk=increase_id), f"increase {increase_id}")


def count_awaiting(access: Access) -> int:
    """The requests that the actor could answer."""
    if not access.has_anywhere(Permission.LIMIT_EDIT):
        return 0
    answerable = access.rows_with(Permission.LIMIT_EDIT, "limit__workflow__project_id")
    requests = Increase.objects.filter(answerable, status=Increase.Status.REQUESTED, until__gt=clock.now())
    return requests.exclude(requester_id=access.actor.user_id or 0).count()
