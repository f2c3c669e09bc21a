"""Notices limits that need an alert, and writes it under the workspace's lock, with its event and its deliveries."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from django.db import transaction
from django.dispatch import receiver

from apps.alerts import rules
from apps.alerts.models import Alert, Notification, Recipient, Threshold
from apps.alerts.rules import Finding
from apps.core.clock import TOLERANCE, Step
from apps.core.errors import UsageUnavailable
from apps.counters.models import Total
from apps.counters.totals import touching_totals
from apps.events.models import EventType
from apps.events.outbox import Outbox
from apps.limits.configuration import Configuration
from apps.limits.matrix import CALENDAR_PERIODS, Period
from apps.limits.meter import Meter, Reading
from apps.limits.rules import Cap, Standing
from apps.limits.signals import calls_refused, usage_rose
from apps.runs.messages import snapshot
from apps.usage.forecast import forecasts
from apps.workspaces.locks import Lock, held_lock, locked
from apps.workspaces.signals import clock_stepped, configuration_changed

# Kept as long as the compiled configuration is, so that a report which crosses nothing reads nothing.
_thresholds: WeakKeyDictionary[Configuration, dict[int | None, list[int]]] = WeakKeyDictionary()


@receiver(usage_rose)
def _after_usage(
    lock: Lock, meter: Meter, outbox: Outbox, standings: Sequence[Standing], rises: Mapping[int | None, int], **_: Any
) -> None:
    crossed = [
        Finding(standing, percent)
        for standing in standings
        if rules.is_watched(cap := standing.cap) and (reached := _reached(meter, cap, standing.used or 0))
        for percent in sorted(reached - _reached(meter, cap, (standing.used or 0) - rises[cap.id]))
    ]
    if crossed:
        _write(lock, meter, outbox, _news(meter, crossed, rules.is_news_as_crossing))


@receiver(calls_refused)
def _after_refusals(lock: Lock, meter: Meter, outbox: Outbox, standings: Sequence[Standing], **_: Any) -> None:
    _write(lock, meter, outbox, _news(meter, [Finding(standing, refusal=True) for standing in standings]))


@receiver(configuration_changed)
def _after_edit(workspace_id: int, **_: Any) -> None:
    """A lower maximum or a new threshold may have been reached already. A void is an edit too."""
    lock = held_lock(workspace_id)
    with suppress(UsageUnavailable), transaction.atomic():  # `look_ahead` makes up for it
        with touching_totals():
            anything_used = Total.objects.filter(workspace_id=workspace_id, ends_at__gt=lock.now).exists()
        # A limit can refuse a call, and alert, before anything is used.
        if anything_used or Alert.objects.filter(workspace_id=workspace_id).exists():
            _mark_outdated(meter := Meter(lock))
            _announce(lock, meter, _overdue(meter))


@receiver(clock_stepped)
def _after_clock_step(lock: Lock, step: Step, **_: Any) -> None:
    """An alert about a window that had not really begun must not silence that window's own."""
    if step.undoes:
        Alert.objects.filter(workspace_id=lock.workspace_id, at__gt=lock.now + TOLERANCE).update(outdated=True)


def look_ahead(workspace_id: int) -> None:
    """Forecasts, and what neither a report nor an edit brought about. It takes the lock only if there is news."""
    reading = Reading(workspace_id)
    # A day's forecast would come every night, and too late to plan by.
    standings = [standing for standing in _standings(reading) if standing.cap.period != Period.DAY]
    filling = [
        Finding(forecast.standing, fills_on=forecast.fills_on)
        for forecast in forecasts(reading, standings).values()
        if forecast.fills_on
    ]
    if not (_news(reading, filling) or _overdue(reading)):
        return
    with locked(workspace_id) as lock:
        meter = Meter(lock)
        # After an edit or a reset in the meantime, the forecast waits for the next look.
        unchanged = meter.configuration.version == reading.configuration.version
        still_true = [each for each in filling if unchanged and _same_window(meter, reading, each)]
        _announce(lock, meter, [*_overdue(meter), *_news(meter, still_true)])


def _reached(meter: Meter, cap: Cap, used: int) -> set[int]:
    configuration = meter.configuration
    if (further := _thresholds.get(configuration)) is None:
        further = {}
        for row in Threshold.objects.filter(workspace_id=configuration.workspace_id):
            further.setdefault(row.limit_id, []).append(row.percent)
        _thresholds[configuration] = further
    return rules.percents_reached(cap, (*further.get(None, ()), *further.get(cap.id, ())), used)


def _standings(meter: Meter) -> list[Standing]:
    caps = list(filter(rules.is_watched, meter.configuration.caps.values()))
    meter.load_caps(caps)
    return [meter.standing(cap) for cap in caps]


def _overdue(meter: Meter) -> list[Finding]:
    """Only the highest threshold of each limit, since the lower ones would say nothing more."""
    highest = [
        Finding(standing, max(reached))
        for standing in _standings(meter)
        if (reached := _reached(meter, standing.cap, standing.used or 0))
    ]
    return _news(meter, highest, rules.is_news_without_usage)


def _mark_outdated(meter: Meter) -> None:
    configuration = meter.configuration
    windows = {configuration.calendar.window(period, meter.now).label for period in CALENDAR_PERIODS}
    standing = Alert.objects.filter(workspace_id=configuration.workspace_id, window__in=windows, outdated=False)
    limit_ids = set(standing.values_list("limit_id", flat=True))
    caps = [cap for cap in configuration.caps.values() if cap.id in limit_ids and cap.has_window]
    meter.load_caps(caps)
    outdated = [
        alert.pk
        for cap, alerts in _earlier(meter, caps).items()
        for alert in alerts
        if not alert.outdated and meter.counters.available and rules.is_outdated(alert, meter.standing(cap))
    ]
    if outdated:
        Alert.objects.filter(pk__in=outdated).update(outdated=True)


def _window(meter: Meter, cap: Cap) -> str:
    return meter.configuration.calendar.window(cap.period, meter.now).label


def _same_window(meter: Meter, other: Meter, finding: Finding) -> bool:
    return _window(meter, finding.standing.cap) == _window(other, finding.standing.cap)


def _earlier(meter: Meter, caps: Iterable[Cap]) -> dict[Cap, list[Alert]]:
    """Each limit's alerts of its current window."""
    wanted = {(cap.id or 0, _window(meter, cap)): cap for cap in caps}
    limit_ids, windows = {limit_id for limit_id, _ in wanted}, {window for _, window in wanted}
    earlier = defaultdict(list)
    for alert in Alert.objects.filter(limit_id__in=limit_ids, window__in=windows):
        if cap := wanted.get((alert.limit_id, alert.window)):
            earlier[cap].append(alert)
    return earlier


def _news(
    meter: Meter, findings: Sequence[Finding], is_news: Callable[[Finding, Sequence[Alert]], bool] = rules.is_news
) -> list[Finding]:
    earlier = _earlier(meter, [each.standing.cap for each in findings])
    return [each for each in findings if is_news(each, earlier[each.standing.cap])]


def _announce(lock: Lock, meter: Meter, findings: Sequence[Finding]) -> None:
    outbox = Outbox(lock)
    _write(lock, meter, outbox, findings)
    outbox.flush()


def _write(lock: Lock, meter: Meter, outbox: Outbox, findings: Sequence[Finding]) -> None:
    if not findings:
        return
    alerts = []
    for finding in findings:
        standing, cap = finding.standing, finding.standing.cap
        assert cap.id is not None
        told = {
            "reason": finding.reason.value,
            "percent": finding.percent,
            "title": rules.title(finding),
            "message": rules.message(finding, meter.configuration.calendar.zone),
        }
        data = told | {"fills_on": finding.fills_on, "limit": snapshot(standing)}
        outbox.add(EventType.LIMIT_THRESHOLD, data, cap.subject.project_id)
        alerts.append(
            Alert(
                id=lock.last_id,
                workspace_id=lock.workspace_id,
                at=lock.now,
                limit_id=cap.id,
                project_id=cap.subject.project_id,
                window=_window(meter, cap),
                used=standing.used or 0,
                maximum=cap.maximum,
                **told,
            )
        )
    Alert.objects.bulk_create(alerts)
    # A report that passes several thresholds at once makes one message to people: that of the highest, which is last.
    to_send = {(alert.limit_id, alert.percent is None and alert.reason): alert for alert in alerts}.values()
    recipients = list(Recipient.objects.filter(workspace_id=lock.workspace_id, deleted_at=None))
    Notification.objects.bulk_create(
        Notification(workspace_id=lock.workspace_id, recipient=recipient, alert=alert, due_at=lock.now)
        for alert in to_send
        for recipient in rules.recipients_of(alert, recipients)
    )
