"""Reads events in order."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime

import msgspec
from django.db.models import OuterRef, Q, QuerySet, Subquery

from apps.core.errors import Invalid
from apps.events.models import Event, EventType
from apps.events.visibility import may_see_payloads, visible_to
from apps.workspaces.access import Access
from apps.workspaces.locks import first_id
from apps.workspaces.models import Workspace

_ROWS_AT_ONCE = 25
_ENOUGH_BYTES = 8 * 2**20

# Each gives the JSON of the payloads with these ids. Runs, which lie above this app, add theirs.
payload_sources: list[Callable[[Collection[int]], Mapping[int, str]]] = []
# Each gives the id up to which it has removed this workspace's events, or 0. Retention adds its own.
horizons: list[Callable[[int], int]] = []


class EventAnswer(msgspec.Struct):
    id: str  # a string, since it can be beyond what a JSON number holds exactly
    type: EventType
    timestamp: datetime
    data: msgspec.Raw


class EventPage(msgspec.Struct):
    results: list[EventAnswer]
    cursor: str
    next: str | None = None


def events_after(workspace_id: int, cursor: int) -> QuerySet[Event]:
    """The range of ids is the workspace's own, so the primary key finds them."""
    return Event.objects.filter(pk__gt=max(cursor, first_id(workspace_id)), pk__lt=first_id(workspace_id + 1))


def newest_id(workspace_id: int) -> int:
    return newest_ids([workspace_id]).get(workspace_id) or _horizon(workspace_id)


def newest_ids(workspace_ids: Collection[int]) -> dict[int, int]:
    """Of each workspace that has events, in one query."""
    first = OuterRef("pk") * first_id(1)
    newest = Event.objects.filter(pk__gt=first, pk__lt=first + first_id(1)).order_by("-pk").values("pk")[:1]
    rows = Workspace.objects.filter(pk__in=workspace_ids).values_list("pk", Subquery(newest))
    return {workspace_id: event_id for workspace_id, event_id in rows if event_id}


def _horizon(workspace_id: int) -> int:
    """The cursor just before the oldest event that is kept."""
    return max([first_id(workspace_id), *(horizon(workspace_id) for horizon in horizons)])


def read(access: Access, after: int, most: int) -> tuple[EventPage, bool]:
    """A page, and whether more follow. Its cursor also passes over events that the reader may not see."""
    newest = newest_id(access.workspace_id)
    if after and not first_id(access.workspace_id) <= after < first_id(access.workspace_id + 1):
        raise Invalid("This is not a cursor of this workspace's events. Start again without it.", attr="after")
    # Every cursor past the horizon is the id of an event, unless a restore has undone that event.
    if (
        after not in (0, newest)
        and not Event.objects.filter(pk=after).exists()
        and after > _horizon(access.workspace_id)
    ):
        raise Invalid(
            "This workspace has no such event. If Runcap gave you this cursor, it has since been restored from an "
            "earlier backup. Check your runs, and start again without it.",
            attr="after",
            code="cursor_expired",
        )
    given, after = after, after or first_id(access.workspace_id)
    visible = visible_to(access) & Q(pk__lte=newest)
    answers: list[EventAnswer] = []
    size = 0
    while after < newest and len(answers) < most and size < _ENOUGH_BYTES:
        wanted = min(_ROWS_AT_ONCE, most - len(answers))
        events = list(events_after(access.workspace_id, after).filter(visible).order_by("pk")[:wanted])
        batch = present(events, lambda event: may_see_payloads(access, event.project_id))
        answers += batch
        size += sum(len(answer.data) for answer in batch)
        after = events[-1].pk if len(events) == wanted else newest
    # Asked last, so that events removed during the reading are missed too.
    if given and given < _horizon(access.workspace_id):
        raise Invalid(
            "Events after this cursor were removed when the retention period ended. "
            "Start again without it, at the oldest event that is kept.",
            attr="after",
            code="cursor_expired",
        )
    return EventPage(answers, str(after)), after < newest


def present(events: Sequence[Event], with_payload: Callable[[Event], bool]) -> list[EventAnswer]:
    shown = {event.pk: event.payload_id for event in events if event.payload_id and with_payload(event)}
    payloads = {pk: text for source in payload_sources if shown for pk, text in source(shown.values()).items()}
    answers = []
    for event in events:
        data = event.data
        if payload_id := shown.get(event.pk):  # joined as text, so that it is exactly as it was sent
            data = f'{data[:-1]},"payload":{payloads.get(payload_id, "null")}}}'
        answers.append(EventAnswer(str(event.pk), EventType(event.type), event.at, msgspec.Raw(data.encode())))
    return answers
