"""Limits as plain values, and what can be said of them without a database."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import msgspec

from apps.core import money
from apps.core.validation import LARGEST_AMOUNT
from apps.limits.matrix import CALENDAR_PERIODS, Kind, Mode, Period, Scope, Status


class Subject(NamedTuple):
    scope: Scope
    id: int
    path: str | None  # as the API writes it: "core", "core/review", "opus"
    name: str
    project_id: int | None = None

    @property
    def label(self) -> str:
        return f"{'Model' if self.scope == Scope.MODEL else self.scope.label} {self.name}"

    def with_path(self, text: str) -> str:
        """Names can repeat, and paths cannot."""
        return text if self.path is None or self.path in text.lower().split() else f"{text} ({self.path})"

    @property
    def full_label(self) -> str:
        return self.with_path(self.label)


@dataclass(frozen=True, slots=True, eq=False)
class Cap:
    """A limit as the engine sees it. The plan's parallel limit is one too, with no id."""

    id: int | None
    name: str
    kind: Kind
    subject: Subject
    period: Period
    maximum: int  # as it is enforced, so with any temporary increases
    warning_percent: int | None = None
    enabled: bool = True
    mode: Mode = Mode.ENFORCE
    counts_after: int = 0
    increase: int = 0
    lapses: tuple[tuple[datetime, int], ...] = ()  # when each part of `increase` ends, soonest first
    name_after_rename: str = ""  # see `names.py`

    @property
    def shown_name(self) -> str:
        return self.name_after_rename or self.name

    @property
    def label(self) -> str:
        """For wherever its subject is not shown beside it."""
        return self.subject.with_path(self.shown_name)

    @property
    def base_maximum(self) -> int:
        """As it is saved and edited."""
        return self.maximum - self.increase

    @property
    def has_window(self) -> bool:
        return self.period in CALENDAR_PERIODS


def cap_of(row: Any, subject: Subject, increase: int = 0, lapses: Iterable[tuple[datetime, int]] = ()) -> Cap:
    """From the columns of a limit, or of one of its history records."""
    increase = increase and min(increase, largest(row.kind) - row.maximum)
    return Cap(
        row.id,
        row.name,
        Kind(row.kind),
        subject,
        Period(row.period),
        row.maximum + increase,
        row.warning_percent,
        row.enabled,
        Mode(row.mode),
        row.counts_after,
        increase,
        tuple(lapses) if increase else (),
    )


class Spend(NamedTuple):
    """An amount of each spending kind."""

    tokens: int
    cost: int

    def of(self, kind: Kind) -> int:
        amount: int = getattr(self, kind)
        return amount


class Refused(NamedTuple):
    """The calls that did not fit in a limit's current window, although it was not full."""

    first_at: datetime
    calls: int


class Standing(msgspec.Struct, frozen=True):
    """Where a limit stands. `used` is None if it could not be read, and for a per-run limit with no run."""

    cap: Cap
    used: int | None = None
    reserved: int | None = None
    resets_at: datetime | None = None
    unavailable: bool = False
    refused: Refused | None = None  # only a `Reading` looks it up

    @property
    def room(self) -> int:
        return max(self.cap.maximum - (self.used or 0), 0)

    @property
    def is_full(self) -> bool:
        return (self.used or 0) >= self.cap.maximum

    @property
    def status(self) -> Status:
        cap = self.cap
        if not cap.enabled:
            return Status.NOT_ACTIVE
        if self.unavailable:
            return Status.USAGE_UNAVAILABLE
        if self.is_full:
            return Status.AT_LIMIT
        if self.refused:
            return Status.REFUSING_CALLS
        if cap.warning_percent and (self.used or 0) * 100 >= cap.maximum * cap.warning_percent:
            return Status.NEAR_LIMIT
        return Status.UNDER_LIMIT


_UNITS = {Kind.TOKENS: "token", Kind.EXECUTIONS: "execution", Kind.PARALLEL: "run"}


def largest(kind: str) -> int:
    return money.LARGEST_COST if kind == Kind.COST else LARGEST_AMOUNT


def in_api(kind: str, count: int | None) -> int | str | None:
    """Money is a decimal string there, and in the audit trail."""
    return money.as_decimal(count) if kind == Kind.COST and count is not None else count


def figure(kind: str, count: int, *, exact: bool = False) -> str:
    """As in "8,000,000" or "$250.00"."""
    if kind == Kind.COST:
        return money.show_exact(count) if exact else money.show(count)
    return f"{count:,}"


def used_figure(cap: Cap, used: int) -> str:
    """Rounded, but it reads as the maximum only if the limit is full."""
    return money.show_against(used, cap.maximum) if cap.kind == Kind.COST else figure(cap.kind, used)


def amount(kind: Kind, count: int) -> str:
    """As in "8,000,000 tokens" or "$250.00", and always exact."""
    if kind == Kind.COST:
        return money.show_exact(count)
    return f"{count:,} {_UNITS[kind]}{'' if count == 1 else 's'}"


def allowance(cap: Cap) -> str:
    """As in "8,000,000 tokens per month" or "4 runs in parallel"."""
    return f"{amount(cap.kind, cap.maximum)} {cap.period.label.lower()}"


def lapses_of(cap: Cap) -> list[tuple[datetime, str]]:
    return [(until, figure(cap.kind, part, exact=True)) for until, part in cap.lapses]


def default_name(kind: Kind, subject_name: str, period: Period) -> str:
    return f"{subject_name[:150]} {_ending_of_name(kind, period)}"


@cache
def _ending_of_name(kind: Kind, period: Period) -> str:
    return (kind.label if kind == Kind.PARALLEL else f"{kind.label} {period.label}").lower()
