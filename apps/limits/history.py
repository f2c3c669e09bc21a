"""Limits as they stood at an earlier moment, from their history records and those of their increases."""

from bisect import bisect_right
from collections import defaultdict
from datetime import datetime
from operator import attrgetter
from typing import Any

from apps.limits.configuration import Configuration
from apps.limits.models import Increase, Limit
from apps.limits.rules import Cap, cap_of

_REMOVED = "-"


class LimitHistory:
    def __init__(self, configuration: Configuration, limit_id: int | None = None) -> None:
        """Of one limit, or of all that the workspace ever had."""
        self._configuration = configuration
        limits, increases = (
            model.history.filter(workspace_id=configuration.workspace_id).order_by("history_id")
            for model in (Limit, Increase)
        )
        if limit_id is not None:
            limits, increases = limits.filter(id=limit_id), increases.filter(limit_id=limit_id)

        self._records: dict[int, list[Any]] = defaultdict(list)
        for record in limits:
            self._records[record.id].append(record)
        # By limit and increase: its amount, and when it began and ended.
        self._increases: dict[int, dict[int, tuple[int, datetime, datetime]]] = defaultdict(dict)
        for record in increases:
            spans = self._increases[record.limit_id]
            if record.id in spans:
                amount, began, ended = spans[record.id]
                spans[record.id] = amount, began, min(ended, record.history_date)
            elif record.status == Increase.Status.GRANTED:
                spans[record.id] = record.amount, record.history_date, record.until

    def at_their_lowest(self) -> list[Cap]:
        """Each limit with the lowest maximum that it ever had."""
        return [self._cap(min(records, key=attrgetter("maximum"))) for records in self._records.values()]

    def cap_at(self, limit_id: int, moment: datetime) -> Cap | None:
        """None if the limit did not exist then, or was off."""
        records = self._records.get(limit_id, [])
        index = bisect_right(records, moment, key=attrgetter("history_date"))
        if not index or (record := records[index - 1]).history_type == _REMOVED or not record.enabled:
            return None
        increases = self._increases[limit_id].values()
        return self._cap(record, sum(amount for amount, began, ended in increases if began <= moment < ended))

    def _cap(self, record: Any, increase: int = 0) -> Cap:
        return cap_of(record, self._configuration.subject_of(record), increase)
