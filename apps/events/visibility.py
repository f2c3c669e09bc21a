"""Who may read which events, from the feed or through a webhook."""

from functools import reduce
from operator import or_

from django.db.models import Q

from apps.events.models import EventType
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

_SEE_PAYLOADS = (Permission.RUN_EXECUTE, Permission.RUN_MANAGE)
# By the part of an event's type before the dot. Any one of the permissions is enough.
_READERS = {
    "run": (Permission.RUN_READ, *_SEE_PAYLOADS),
    "decision": (Permission.POLICY_READ, Permission.DECISION_APPROVE),
    "limit": (Permission.LIMIT_READ,),
}


def visible_to(access: Access) -> Q:
    def about(subject: str) -> Q:
        return Q(type__in=[kind for kind in EventType.values if kind.startswith(f"{subject}.")])

    allowed = [about(subject) & access.rows_with(one) for subject, readers in _READERS.items() for one in readers]
    if access.has(Permission.DECISION_REQUEST):
        allowed.append(about("decision") & Q(requester_id=access.actor.user_id or 0))
    if access.has_anywhere(Permission.LIMIT_READ):  # a project's reader sees the limits above it
        allowed.append(about("limit") & Q(project_id__isnull=True))
    return reduce(or_, allowed)


def sees_any(access: Access) -> bool:
    return any(access.has_anywhere(one) for readers in _READERS.values() for one in readers)


def may_see_payloads(access: Access, project_id: int | None) -> bool:
    return any(access.has(permission, project_id) for permission in _SEE_PAYLOADS)


def missing_for_webhook(access: Access, event_type: str) -> str | None:
    """A webhook gets every such event in full, so this names a permission that is needed on the whole workspace."""
    readers = _SEE_PAYLOADS if event_type == EventType.RUN_RELEASED else _READERS[event_type.partition(".")[0]]
    return None if any(map(access.has, readers)) else " or ".join(permission.value for permission in readers)
