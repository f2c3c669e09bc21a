"""What is removed from each kind of row once the retention period has passed.

No figure is counted from any of it. The ledger stays whole, and so does the row of whatever has counted: that row is
what knows a repeated id, takes a late report, and answers a link.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar

from django.db.models import Case, Exists, Expression, F, Min, Model, OuterRef, Q, QuerySet, TextField, Value, When
from django.db.models.functions import Concat

from apps.alerts.models import Notification
from apps.counters.models import Settlement
from apps.counters.rolling import microseconds
from apps.events.models import Delivery, Event, Webhook
from apps.policies.models import Decision, LargeAttributes
from apps.policies.published import published_at
from apps.retention.selectors import EVENTS
from apps.runs.models import Call, Intervention, LedgerEntry, Payload, Run
from apps.workspaces.locks import first_id, peek

RUN_MESSAGE = "Its payload and message were removed when the retention period ended."
DECISION_NOTE = " Its attributes were removed when the retention period ended."

_LARGEST_ATTRIBUTES = 2**20
_CLOCKS_MAY_DIFFER = timedelta(days=1)


class Kind:
    """One workspace's rows of one table, which are pruned in order of id."""

    name: ClassVar[str]  # stored in Progress
    model: ClassVar[type[Model]]
    time_field: ClassVar[str]
    # About how many bytes pruning a row frees, where that can be a great many.
    size: ClassVar[Expression | F] = Value(0)
    has_stragglers: ClassVar[bool] = False

    def __init__(self, workspace_id: int, now: datetime, period: timedelta) -> None:
        self.workspace_id, self.now, self.cutoff = workspace_id, now, now - period

    def after(self, last_id: int) -> QuerySet[Any]:
        """The range of ids is the workspace's own, so the primary key finds them."""
        start, end = first_id(self.workspace_id), first_id(self.workspace_id + 1)
        return self.model._default_manager.filter(pk__gt=max(last_id, start), pk__lt=end)

    def old_before(self) -> datetime | int:
        """In the terms of `time_field`."""
        return self.cutoff

    def may_pass(self, ids: Sequence[int]) -> Sequence[int]:
        """The first of these old rows, up to one that must hold back the rest."""
        return ids

    def prune(self, ids: Sequence[int]) -> Collection[int]:
        """Under the workspace's lock. Returns the rows that cannot be pruned yet, to be noted as `Straggler`s."""
        self.model._default_manager.filter(pk__in=ids).delete()
        return ()


class Interventions(Kind):
    name, model, time_field = "interventions", Intervention, "at"


class Runs(Kind):
    name, model, time_field = "runs", Run, "created_at"
    size, has_stragglers = F("payload_bytes"), True

    def prune(self, ids: Sequence[int]) -> Collection[int]:
        finished_at = dict(Run.objects.filter(pk__in=ids).values_list("pk", "finished_at"))
        ended = [pk for pk, at in finished_at.items() if at and at < self.cutoff]
        runs = Run.objects.filter(pk__in=ended)
        Payload.objects.filter(pk__in=ended).delete()
        # Skipped or Cancelled, and never counted. Its id is free again, and would count for the first time.
        reports = LedgerEntry.objects.filter(run=OuterRef("pk"), report_id__isnull=False)
        runs.filter(~Exists(reports), started_at=None, unchecked=False).delete()
        runs.exclude(payload_bytes=0, message="").update(message=RUN_MESSAGE)
        return finished_at.keys() - ended


class Calls(Kind):
    name, model, time_field = "calls", Call, "created_at"

    def prune(self, ids: Sequence[int]) -> Collection[int]:
        """One that was counted at its estimate stays, so that a late report can still take the estimate's place."""
        report = LedgerEntry.objects.filter(
            run=OuterRef("run"), report_id=OuterRef("external_id"), kind=LedgerEntry.Kind.REPORT
        )
        Call.objects.filter(Q(estimate=None) | Q(estimate=0) | Exists(report), pk__in=ids).delete()
        return ()


class Decisions(Kind):
    name, model, time_field = "decisions", Decision, "created_at"
    size, has_stragglers = Case(When(attributes="", then=_LARGEST_ATTRIBUTES), default=0), True

    def prune(self, ids: Sequence[int]) -> Collection[int]:
        """A repeated request is known by its fingerprint, and a late outcome counts by its shares. Both stay."""
        lately = Q(answered_at__gte=self.cutoff) | Q(claimed_at__gte=self.cutoff) | Q(reported_at__gte=self.cutoff)
        still_open = Decision.objects.filter(Q(unresolved=True) | Q(due_at__isnull=False) | lately, pk__in=ids)
        stragglers = set(still_open.values_list("pk", flat=True))
        ended = [pk for pk in ids if pk not in stragglers]
        LargeAttributes.objects.filter(pk__in=ended).delete()
        Decision.objects.filter(pk__in=ended).exclude(attributes="{}").update(
            attributes="{}", message=Concat("message", Value(DECISION_NOTE), output_field=TextField())
        )
        return stragglers


class Settlements(Kind):
    name, model, time_field = "settlements", Settlement, "at"

    def old_before(self) -> int:
        """Out of every window for good: a counter whose window is changed starts again from nothing."""
        counters = published_at(peek(self.workspace_id)).counters.values()
        longest = timedelta(seconds=max((counter.definition.window_seconds for counter in counters), default=0))
        return microseconds(min(self.cutoff, self.now - longest - _CLOCKS_MAY_DIFFER))


class Events(Kind):
    name, model, time_field = EVENTS, Event, "at"

    def may_pass(self, ids: Sequence[int]) -> Sequence[int]:
        """A webhook that is on keeps the events that it has yet to be sent."""
        active = Webhook.objects.filter(workspace_id=self.workspace_id, enabled=True, deleted_at=None)
        cursors = dict(active.values_list("pk", "cursor"))
        pending = Delivery.objects.filter(webhook_id__in=cursors, event_id__lte=ids[-1], due_at__isnull=False)
        first_pending = pending.aggregate(first=Min("event_id"))["first"] or ids[-1] + 1
        last = min([first_pending - 1, *cursors.values()])
        return [pk for pk in ids if pk <= last]

    def prune(self, ids: Sequence[int]) -> Collection[int]:
        webhooks = Webhook.objects.filter(workspace_id=self.workspace_id).values("pk")
        Delivery.objects.filter(webhook_id__in=webhooks, event_id__gte=ids[0], event_id__lte=ids[-1]).delete()
        return super().prune(ids)


class AlertDeliveries(Kind):
    name, model, time_field = "alert deliveries", Notification, "created_at"

    def after(self, last_id: int) -> QuerySet[Any]:
        return Notification.objects.filter(workspace_id=self.workspace_id, pk__gt=last_id)

    def prune(self, ids: Sequence[int]) -> Collection[int]:
        Notification.objects.filter(pk__in=ids, due_at=None).delete()
        return ()


# In the order of pruning: an intervention goes before the run that it names.
KINDS = (Interventions, Runs, Calls, Decisions, Settlements, Events, AlertDeliveries)
