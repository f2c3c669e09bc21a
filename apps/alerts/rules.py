"""Which alerts a limit's standing calls for, and their words."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apps.alerts.models import Alert, Recipient
from apps.limits.matrix import Kind, Mode, Scope
from apps.limits.rules import Cap, Standing, amount
from apps.runs.messages import positions

FULL = 100
# An estimate can cross a threshold and be corrected back under it many times over. One repeat is enough.
_MOST_CROSSINGS = 2


class Finding(NamedTuple):
    standing: Standing
    percent: int | None = None
    fills_on: date | None = None
    refusal: bool = False

    @property
    def reason(self) -> Alert.Reason:
        if self.percent is None:
            return Alert.Reason.REFUSAL if self.refusal else Alert.Reason.FORECAST
        return Alert.Reason.MAXIMUM if self.percent == FULL else Alert.Reason.THRESHOLD


def is_watched(cap: Cap) -> bool:
    """A maximum of 0 is a deliberate stop, and would otherwise be news in every window."""
    return cap.enabled and cap.has_window and cap.maximum > 0


def percents_reached(cap: Cap, further: Collection[int], used: int) -> set[int]:
    return {each for each in (cap.warning_percent, *further, FULL) if each and _has_reached(cap, used, each)}


def _has_reached(cap: Cap, used: int, percent: int) -> bool:
    return used * 100 >= cap.maximum * percent


def is_outdated(alert: Alert, standing: Standing) -> bool:
    """Usage is back under its threshold or, if it has none, the maximum has been raised."""
    if alert.percent is None:
        return standing.cap.maximum > alert.maximum
    return not _has_reached(standing.cap, standing.used or 0, alert.percent)


def _times_told(finding: Finding, earlier: Sequence[Alert]) -> int:
    same = (alert for alert in earlier if (alert.reason, alert.percent) == (finding.reason, finding.percent))
    return sum(not alert.outdated and alert.maximum >= finding.standing.cap.maximum for alert in same)


def is_news(finding: Finding, earlier: Sequence[Alert]) -> bool:
    """Once, and again only under a higher maximum. An outdated alert does not count."""
    return not _times_told(finding, earlier)


def is_news_as_crossing(finding: Finding, earlier: Sequence[Alert]) -> bool:
    """Usage has just passed the threshold, so if that was told before, an estimate has been corrected since."""
    return _times_told(finding, earlier) < _MOST_CROSSINGS


def is_news_without_usage(finding: Finding, earlier: Sequence[Alert]) -> bool:
    """After an edit. Nothing was crossed, so a warning is not repeated merely because the maximum went up a little."""
    maximum = finding.standing.cap.maximum
    if not is_news(finding, earlier):
        return False
    if finding.percent == FULL:
        return all(alert.outdated or alert.used < maximum for alert in earlier if alert.percent == FULL)
    # Coming down from a higher threshold is no news. Coming back to one that was left behind is.
    is_back = any(alert.outdated and alert.percent == finding.percent for alert in earlier)
    return all((is_back and alert.outdated) or (alert.percent or 0) < (finding.percent or 0) for alert in earlier)


def recipients_of(alert: Alert, recipients: Sequence[Recipient]) -> list[Recipient]:
    """One for each address. The workspace's comes first, since a project's lead could remove theirs before it sends."""
    by_address: dict[str, Recipient] = {}
    for each in sorted(recipients, key=lambda each: each.project_id is not None):
        if each.project_id in (None, alert.project_id) and (each.forecasts or alert.reason != Alert.Reason.FORECAST):
            is_email = each.channel == Recipient.Channel.EMAIL
            by_address.setdefault(each.address.lower() if is_email else each.address, each)
    return list(by_address.values())


def title(finding: Finding) -> str:
    name = finding.standing.cap.name
    if finding.refusal:
        return f"{name} is refusing calls"
    if finding.fills_on:
        return f"{name} is forecast to fill on {finding.fills_on}"
    return f"{name} is full" if finding.percent == FULL else f"{name} has reached {finding.percent}%"


def message(finding: Finding, zone: ZoneInfo) -> str:
    cap = finding.standing.cap
    if finding.refusal:
        room = amount(cap.kind, finding.standing.room)
        effect = (
            f"A call did not fit in the {room} left, so its run was stopped. "
            "Until the limit resets or is raised, only smaller calls go ahead."
        )
    elif cap.mode == Mode.MONITOR:
        effect = "The limit is in monitor mode, so it stops nothing."
    else:
        affected = "new runs are skipped and running ones are stopped"
        if cap.subject.scope == Scope.MODEL:
            affected = "runs that use this model are stopped"
        elif cap.kind == Kind.EXECUTIONS:
            affected = "new runs are skipped"
        effect = f"{'Until it resets or is raised' if finding.standing.is_full else 'Once it is full'}, {affected}."
    return f"{positions([finding.standing], zone)} {effect}"
