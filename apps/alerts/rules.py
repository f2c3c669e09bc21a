"""Which alerts a limit's standing calls for, and their words."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

from apps.alerts.models import Alert
from apps.limits.matrix import Kind, Mode, Scope
from apps.limits.rules import Cap, Standing
from apps.runs.messages import positions

FULL = 100


class Finding(NamedTuple):
    standing: Standing
    percent: int | None = None
    fills_on: date | None = None

    @property
    def reason(self) -> Alert.Reason:
        if self.percent is None:
            return Alert.Reason.FORECAST
        return Alert.Reason.MAXIMUM if self.percent == FULL else Alert.Reason.THRESHOLD


def is_watched(cap: Cap) -> bool:
    """A maximum of 0 is a deliberate stop, and would otherwise be news in every window."""
    return cap.enabled and cap.has_window and cap.maximum > 0


def percents_reached(cap: Cap, further: Collection[int], used: int) -> set[int]:
    return {each for each in (cap.warning_percent, *further, FULL) if each and used * 100 >= cap.maximum * each}


def is_news(finding: Finding, earlier: Sequence[Alert]) -> bool:
    """Once in a window, and again only under a higher maximum."""
    return all(alert.maximum < finding.standing.cap.maximum for alert in earlier if alert.percent == finding.percent)


def is_news_without_usage(finding: Finding, earlier: Sequence[Alert]) -> bool:
    """After an edit. Nothing was crossed, so a warning is not repeated merely because the maximum went up a little."""
    maximum = finding.standing.cap.maximum
    if finding.percent == FULL:
        return all(alert.used < maximum for alert in earlier if alert.percent == FULL)
    return all((alert.percent or 0) < (finding.percent or 0) for alert in earlier)


def title(finding: Finding) -> str:
    name = finding.standing.cap.name
    if finding.fills_on:
        return f"{name} is forecast to fill on {finding.fills_on}"
    return f"{name} is full" if finding.percent == FULL else f"{name} has reached {finding.percent}%"


def message(finding: Finding, zone: ZoneInfo) -> str:
    cap = finding.standing.cap
    if cap.mode == Mode.MONITOR:
        effect = "The limit is in monitor mode, so it stops nothing."
    else:
        affected = "new runs are skipped and running ones are stopped"
        if cap.subject.scope == Scope.MODEL:
            affected = "runs that use this model are stopped"
        elif cap.kind == Kind.EXECUTIONS:
            affected = "new runs are skipped"
        effect = f"{'Until it resets or is raised' if finding.standing.is_full else 'Once it is full'}, {affected}."
    return f"{positions([finding.standing], zone)} {effect}"
