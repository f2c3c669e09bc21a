"""What a trigger, a call or a report leads to. Plain values in and out: no database, and no clock."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from enum import Enum, auto
from typing import NamedTuple

from runcap_metering.reservations import CallRates, share_of_output

from apps.limits.matrix import SPENDING_KINDS, Kind, Mode, Period, Scope
from apps.limits.rules import Spend, Standing

DEFAULT_LEASE_SECONDS = 3600
TIME_TO_STOP = timedelta(minutes=5)
RESERVATION_LIFE = timedelta(minutes=15)
# Of one run, since all are counted in the transaction that ends it.
MOST_OPEN_RESERVATIONS = 1000
MOST_WAITING_RUNS = 100_000
MOST_WAITING_BYTES = 2**30
# That one transaction stops, cancels or releases, so that it holds the lock only briefly.
MOST_RUNS_AT_ONCE = 250


class Outcome(Enum):
    GO = auto()
    WAIT = auto()
    REFUSE = auto()
    UNKNOWN = auto()  # a limit could not be checked, and no other refuses


class LimitCheck(NamedTuple):
    outcome: Outcome
    behind: Sequence[Standing] = ()
    # Limits in monitor mode that would have refused, or made it wait.
    monitored: Sequence[Standing] = ()


GO = LimitCheck(Outcome.GO)


class CallSize(NamedTuple):
    """A call that wants `output` tokens of output, and can do with `least`."""

    input: int
    output: int
    least: int
    rates: CallRates

    def spend(self, output: int) -> Spend:
        return Spend(self.input + output, self.rates.cost(output) if self.input + output else 0)

    def output_within(self, kind: Kind, room: int) -> int:
        if kind == Kind.TOKENS:
            return room - self.input
        return self.rates.output_within(room, self.output)


def on_trigger(standings: Sequence[Standing]) -> LimitCheck:
    refusing: list[Standing] = []
    delaying: list[Standing] = []
    for standing in standings:
        if standing.is_full and standing.cap.subject.scope != Scope.MODEL:  # the run may never call that model
            (delaying if standing.cap.kind == Kind.PARALLEL else refusing).append(standing)
    return _check(standings, refusing, delaying)


def on_call(standings: Sequence[Standing], estimates: Spend) -> LimitCheck:
    refusing, delaying = [], []
    for standing in standings:
        estimate = estimates.of(standing.cap.kind)
        room = standing.cap.maximum - (standing.used or 0)
        if standing.is_full or estimate > room:
            refusing.append(standing)
        elif estimate and estimate > room - (standing.reserved or 0):
            delaying.append(standing)
    return _check(standings, refusing, delaying)


def output_to_reserve(standings: Sequence[Standing], size: CallSize) -> int:
    """The output that `on_call` is then to judge. The least if not even that fits, which it refuses."""
    unspent = free = size.output * 2
    for standing in _enforced(standings):
        if not standing.unavailable:
            room = standing.cap.maximum - (standing.used or 0)
            unspent = min(unspent, size.output_within(standing.cap.kind, room))
            free = min(free, size.output_within(standing.cap.kind, room - (standing.reserved or 0)))
    return share_of_output(size.output, size.least, unspent, free)


def on_usage(standings: Sequence[Standing]) -> LimitCheck:
    """A run that is exactly at a per-run maximum may still finish."""
    refusing = [
        standing
        for standing in standings
        if standing.is_full
        and standing.cap.kind in SPENDING_KINDS
        and (standing.cap.period != Period.RUN or standing.used != standing.cap.maximum)
    ]
    return _check(standings, refusing, delaying=[])


def _check(standings: Sequence[Standing], refusing: list[Standing], delaying: list[Standing]) -> LimitCheck:
    unknown = [standing for standing in standings if standing.unavailable]
    if not (refusing or delaying or unknown):
        return GO
    monitored = [standing for standing in (*refusing, *delaying) if standing.cap.mode == Mode.MONITOR]
    for outcome, candidates in (
        (Outcome.REFUSE, refusing),
        (Outcome.WAIT, delaying),
        (Outcome.UNKNOWN, unknown),
    ):
        if behind := _enforced(candidates):
            return LimitCheck(outcome, behind, monitored)
    return LimitCheck(Outcome.GO, (), monitored)


def _enforced(standings: Iterable[Standing]) -> list[Standing]:
    return [standing for standing in standings if standing.cap.mode == Mode.ENFORCE]
