"""Decides starts and calls during an outage: from the room last heard of, less all that waits in the spool."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from runcap_metering.rate_tables import Table, cost_of_total, rates_of_call
from runcap_metering.reservations import AMPLE_OUTPUT, share_of_output

from runcap_client.batches import Post
from runcap_client.forks import PerProcess
from runcap_client.outage_limits.last_heard import LastHeard
from runcap_client.outage_limits.records import Records
from runcap_client.outage_limits.reports import usage_in
from runcap_client.outage_limits.spooled import Charge, SpooledCharges
from runcap_client.spool import Spool
from runcap_client.states import Directive, Json

logger = logging.getLogger(__package__)

_RESERVATION_LIFE = 15 * 60  # as on the server


class Verdict(NamedTuple):
    directive: Directive
    message: str = ""
    output_tokens: int | None = None
    is_capped: bool = False


class _Standing(NamedTuple):
    name: str
    kind: str
    per_run: bool
    maximum: int
    used: int
    reserved: int

    @property
    def room(self) -> int:
        return self.maximum - self.used

    def __str__(self) -> str:
        if self.kind == "cost":
            return f"{self.name}: {_dollars(self.used)} of {_dollars(self.maximum)} used."
        return f"{self.name}: {self.used:,} of {self.maximum:,} {self.kind} used."


class OutageLimits(PerProcess):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._records = Records(spool.folder)
        self._heard = LastHeard(self._records)
        self.update_from, self.save = self._heard.update_from, self._records.save
        super().__init__()

    def reset(self) -> None:
        self._spooled = SpooledCharges(self._spool, self._heard)
        self._reservations: dict[str, Charge] = {}  # by call; the other processes learn of them in an outage

    def start(self, trigger: Json) -> Verdict:
        """If the run may go, its start is spooled."""
        run, workflow = trigger["id"], trigger["workflow"]
        with self._records.up_to_date():
            standings = self._standings(run, self._heard.limits_of_workflow(workflow))
            if full := [each for each in standings if each.room <= 0]:
                return _refusal("Not started: a limit is full.", full)
            self._heard.note_unchecked_start(run, workflow)
            self._spool.add(Post("/runs", trigger | {"unchecked": True}))
        return Verdict("go")

    def call(self, run: str, request: Json) -> Verdict:
        """Answers as POST /runs/ID/calls would, and reserves."""
        with self._records.up_to_date():
            self._share_reservations()
            standings = self._standings(run, _spending(self._heard.limits_of_run(run, request["model"])))
            prices = self._prices_for(request)
            if not prices and any(each.kind == "cost" for each in standings):
                _warn_of_no_price(request["model"])
            output = _output_to_reserve(request, standings, prices)
            most = _most_spent(request, output, prices)
            refusing = [each for each in standings if each.room <= 0 or most[each.kind] > each.room]
            is_ample = (output or 0) >= min(request.get("output_tokens") or 0, AMPLE_OUTPUT)
            if request.get("loose") and (refusing or not is_ample):
                return Verdict("wait")
            if refusing:
                return _refusal("Stopped: the next call does not fit.", refusing)
            if any(most[each.kind] > max(each.room - each.reserved, 0) for each in standings):
                return Verdict("wait")
            if standings:
                self.note_reservation(run, request, output)
                self._share_reservations()
        return Verdict("go", output_tokens=output, is_capped=bool(standings))

    def runs_to_stop(self, runs: Iterable[str]) -> dict[str, Verdict]:
        """Those that have filled a limit. A run that is exactly at a per-run maximum may still finish."""
        verdicts = {}
        with self._records.up_to_date():
            self._share_reservations()
            spooled = self._spooled.read()
            sums = self._sums(spooled)
            models: dict[str, list[str | None]] = defaultdict(list)
            for charge in spooled:
                models[charge.run] += [charge.model] if any(charge.amounts.values()) else []
            for run in runs:
                limits = _spending(self._heard.limits_of_run(run, *models[run]))
                standings = [self._standing(run, limit, sums, Counter()) for limit in limits]
                if full := [each for each in standings if each.room < 0 or not (each.room or each.per_run)]:
                    verdicts[run] = _refusal("Stopped: a limit is full.", full)
        return verdicts

    def note_reservation(self, run: str, request: Json, output: int | None) -> None:
        most = _most_spent(request, output, self._prices_for(request))
        self._reservations[request["id"]] = Charge(run, request["model"], most)

    def end_reservation(self, call_id: str) -> None:
        if self._reservations.pop(call_id, None) and self._records.remove(f"call {call_id}"):
            self._records.save()

    def note_other_name(self, reserved_as: str, reported_as: str) -> None:
        with self._records.up_to_date():
            self._heard.note_other_name(reserved_as, reported_as)

    def _prices_for(self, request: Json) -> list[Table]:
        return self._heard.prices(request["model"], usage_in(request).terms)

    def _share_reservations(self) -> None:
        for call_id, charge in list(self._reservations.items()):
            if not self._records.get(f"call {call_id}"):
                self._records.put(f"call {call_id}", charge, _RESERVATION_LIFE)

    def _standings(self, run: str, limits: list[Json]) -> list[_Standing]:
        if not limits:
            return []
        spooled = self._sums(self._spooled.read())
        calls = {id: Charge(*fields) for id, fields in self._records.starting_with("call ").items()}
        reserved = self._sums(call for id, call in calls.items() if not self._spooled.has_report(call.run, id))
        return [self._standing(run, limit, spooled, reserved) for limit in limits]

    def _standing(self, run: str, limit: Json, spooled: Counter[object], reserved: Counter[object]) -> _Standing:
        key = _sum_key(limit, run)
        used = self._heard.used(limit, run) + spooled[key]
        return _Standing(limit["name"], limit["kind"], limit["per_run"], limit["maximum"], used, reserved[key])

    def _sums(self, charges: Iterable[Charge]) -> Counter[object]:
        sums: Counter[object] = Counter()
        for run, model, amounts in charges:
            for limit in self._heard.limits_of_run(run, model):
                sums[_sum_key(limit, run)] += amounts.get(limit["kind"], 0)
        return sums


def _sum_key(limit: Json, run: str) -> object:
    return (limit["id"], run) if limit["per_run"] else limit["id"]


def _spending(limits: list[Json]) -> list[Json]:
    return [limit for limit in limits if limit["kind"] != "executions"]


def _output_to_reserve(request: Json, standings: list[_Standing], prices: list[Table]) -> int | None:
    input, wanted, least = map(request.get, ("input_tokens", "output_tokens", "min_output_tokens"))
    if input is None or wanted is None:
        return None
    rates = rates_of_call(input, request.get("tool_calls", 0), prices)

    def output_within(rooms: Iterable[tuple[str, int]]) -> int:
        outputs = (room - input if kind == "tokens" else rates.output_within(room, wanted) for kind, room in rooms)
        return int(min(outputs, default=wanted * 2))

    unspent = output_within((each.kind, each.room) for each in standings)
    free = output_within((each.kind, each.room - each.reserved) for each in standings)
    return share_of_output(wanted, wanted if least is None else least, unspent, free)


def _most_spent(request: Json, output: int | None, prices: list[Table]) -> dict[str, int]:
    if output is None:
        tokens = request.get("estimated_tokens") or 0
        return {"tokens": tokens, "cost": cost_of_total(tokens, tokens, prices)}
    input = request["input_tokens"]
    return {"tokens": input + output, "cost": rates_of_call(input, request.get("tool_calls", 0), prices).cost(output)}


def _refusal(what: str, standings: list[_Standing]) -> Verdict:
    figures = " ".join(map(str, standings))
    return Verdict("stop", f"{what} {figures} Runcap is out of reach, so these are the runner's own figures.")


def _dollars(nano_dollars: int) -> str:
    exact = Decimal(nano_dollars).scaleb(-9).normalize()
    return f"${exact:,.2f}" if exact == round(exact, 2) else f"${exact:,f}"


@cache
def _warn_of_no_price(model: str) -> None:
    logger.warning("This machine has not heard the price of %s, so its calls go ahead past any cost limit.", model)
