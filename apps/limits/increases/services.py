"""Temporary increases. Each belongs to one limit, so it never loosens one above."""

from datetime import date, datetime, timedelta

from apps.core.errors import Conflict, Forbidden, Invalid
from apps.core.validation import validate_and_save
from apps.limits.increases.selectors import increase_by_id, is_own_request, require_standing_to_request
from apps.limits.meter import Reading
from apps.limits.models import Increase
from apps.limits.rules import Cap, figure, largest
from apps.limits.selectors import cap_by_id, editable_cap
from apps.limits.services import load_subjects
from apps.workspaces import bulk
from apps.workspaces.access import Access, command_access
from apps.workspaces.editing import editing

Status = Increase.Status

LONGEST = timedelta(days=366)
MOST_OPEN_REQUESTS = 5  # by one requester, for one limit
MOST_LAPSES_AT_ONCE = 250


def add_increase(access: Access, limit_id: int, *, amount: int, until: date | datetime, reason: str = "") -> Increase:
    """Until a moment, or to the end of a day in the workspace's timezone."""
    with editing(access) as access:
        reading = Reading(access.workspace_id)
        cap = editable_cap(access, reading.configuration, limit_id)
        increase = _new(reading, cap, amount, until, reason)
        increase.status, increase.answered_by = Status.GRANTED, access.actor.name
        return validate_and_save(increase)


def request_increase(access: Access, limit_id: int, *, amount: int, until: date | datetime, reason: str) -> Increase:
    with editing(access) as access:
        reading = Reading(access.workspace_id)
        cap = cap_by_id(reading.configuration, limit_id)
        require_standing_to_request(access, cap)
        if not reason.strip():
            raise Invalid("Say why more is needed.", attr="reason", code="required")
        increase = _new(reading, cap, amount, until, reason)
        mine = Increase.objects.filter(limit_id=limit_id, requester_id=access.actor.user_id, until__gt=reading.now)
        if mine.filter(status=Status.REQUESTED).count() >= MOST_OPEN_REQUESTS:
            raise Conflict(f"You have {MOST_OPEN_REQUESTS} requests waiting for this limit. Withdraw one first.")
        increase.status = Status.REQUESTED
        increase.requested_by, increase.requester_id = access.actor.name, access.actor.user_id
        return validate_and_save(increase)


def answer_request(access: Access, increase_id: int, *, approve: bool, note: str = "") -> Increase:
    with editing(access) as access:
        increase = increase_by_id(access, increase_id)
        if is_own_request(access, increase):
            raise Forbidden("Someone else has to answer your request.", code="self_approval")
        cap = editable_cap(access, Reading(access.workspace_id).configuration, increase.limit_id)
        answer = Status.GRANTED if approve else Status.DECLINED
        if increase.current_status == answer:
            return increase
        if increase.current_status != Status.REQUESTED:
            raise Conflict(f"This no longer waits for an answer. Its status is {increase.current_status.label}.")
        if approve:
            _require_room(cap, increase.amount)
        increase.status, increase.answered_by, increase.note = answer, access.actor.name, note.strip()
        return validate_and_save(increase)


def end_increase(access: Access, increase_id: int) -> Increase:
    """Withdraws one's own request, or ends a granted increase before its time."""
    with editing(access) as access:
        increase = increase_by_id(access, increase_id)
        if increase.current_status == Status.REQUESTED:
            if not is_own_request(access, increase):
                raise Forbidden("Only whoever made a request can withdraw it. Decline it instead.")
            increase.status = Status.WITHDRAWN
        elif increase.current_status == Status.GRANTED:
            editable_cap(access, Reading(access.workspace_id).configuration, increase.limit_id)
            increase.status = Status.ENDED
        else:
            return increase
        return validate_and_save(increase)


def workspaces_with_lapses(until: datetime) -> set[int]:
    due = Increase.objects.filter(status__in=Increase.OPEN, until__lte=until)
    return set(due.values_list("workspace_id", flat=True))


def record_lapses(workspace_id: int, until: datetime) -> None:
    """They have already stopped counting. This edit audits that and, like any other, stops runs over a limit.

    What it leaves is for the next sweep.
    """
    with editing(command_access(workspace_id, "schedule")):
        due = Increase.objects.filter(workspace_id=workspace_id, status__in=Increase.OPEN, until__lte=until)
        some = due.select_related("limit").order_by("until", "pk")[:MOST_LAPSES_AT_ONCE]
        load_subjects([increase.limit for increase in some])
        lapsed = [(increase, increase.audit_values()) for increase in some]
        for increase in some:
            increase.status = Status.LAPSED
        bulk.save_all(lapsed)


def _new(reading: Reading, cap: Cap, amount: int, until: date | datetime, reason: str) -> Increase:
    if not isinstance(until, datetime):
        # The calendar has no day after its last, and none before its first.
        day = min(max(until, date(1970, 1, 1)), date(9000, 1, 1))
        until = reading.configuration.calendar.end_of(day)
    if until <= reading.now:
        raise Invalid("This is in the past.", attr="until")
    if until > reading.now + LONGEST:
        raise Invalid("An increase lasts a year at most. For longer, raise the maximum.", attr="until")
    _require_room(cap, amount)
    workspace_id = reading.configuration.workspace_id
    return Increase(workspace_id=workspace_id, limit_id=cap.id or 0, amount=amount, until=until, reason=reason.strip())


def _require_room(cap: Cap, amount: int) -> None:
    if cap.maximum + amount > largest(cap.kind):
        raise Invalid(f"With this the limit would pass {figure(cap.kind, largest(cap.kind))}.", attr="amount")
