"""What the requests in the spool will add to the limits once they are delivered, whichever process made them."""

from collections import Counter, defaultdict
from typing import NamedTuple

from runcap_metering.rate_tables import cost_of

from runcap_client.batches import Post
from runcap_client.outage_limits.last_heard import LastHeard
from runcap_client.outage_limits.reports import is_running_total, usage_in
from runcap_client.spool import Spool


class Charge(NamedTuple):
    run: str
    model: str | None
    amounts: dict[str, int]  # by the kind of limit: tokens, cost in nano-dollars, and executions


class SpooledCharges:
    def __init__(self, spool: Spool, heard: LastHeard) -> None:
        self._spool, self._heard = spool, heard
        self._forget()

    def _forget(self) -> None:
        self._names: set[str] = set()
        self._by_report: dict[tuple[str, str], list[Charge]] = {}
        self._sums: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)

    def has_report(self, run: str, id: str) -> bool:
        return (run, id) in self._by_report

    def read(self) -> list[Charge]:
        """One for each run and model. It reads each file only once, until some are delivered."""
        names = self._spool.names()
        if not names >= self._names:
            self._forget()
        for _, post in self._spool.entries(names - self._names):
            if post.operation in ("start", "usage") and not is_running_total(post.body):
                key = post.subject[1], post.body["id"] if post.operation == "usage" else ""
                for run, model, amounts in self._by_report.get(key, ()):  # a repeat, or an estimate that is replaced
                    self._sums[run, model].subtract(amounts)
                self._by_report[key] = self._charges_of(post)
                for run, model, amounts in self._by_report[key]:
                    self._sums[run, model].update(amounts)
        self._names = names
        return [Charge(run, model, amounts) for (run, model), amounts in self._sums.items()]

    def _charges_of(self, post: Post) -> list[Charge]:
        run = post.subject[1]
        if post.operation == "start":
            return [Charge(run, None, {"executions": 1})]
        parts, terms = usage_in(post.body)
        charges = []
        for part in parts:
            cost = cost_of(part, self._heard.prices(part.model, terms))
            charges.append(Charge(run, part.model, {"tokens": part.tokens.tokens, "cost": cost}))
        return charges
