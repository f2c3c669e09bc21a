"""Turns a quote into the tables from which a client prices usage during an outage."""

from collections import Counter
from functools import lru_cache

from runcap_metering.rate_tables import Table, Tier
from runcap_metering.usage import Count

from apps.prices.quotes import Quote
from apps.prices.rules import UnitRates


@lru_cache(maxsize=256)
def tables_of(quote: Quote) -> list[Table]:
    own = [Tier(above=above, rates=_flat(rates)) for above, rates in quote.tiers]
    if quote.extras is None:
        return [own]
    plain = quote.extras.plain
    # The extras are what the list charges for the call, less what it charges for the plain tokens.
    base = Counter(own[0]["rates"])
    base.subtract({name: plain.added.get(name, 0) for name in (*Count._fields, "requests")})
    base.subtract({"dearest_input": plain.basic.input, "dearest_output": plain.basic.output})
    with_extras = []
    for above, rates in quote.extras.as_called.tiers:
        total = base.copy()
        total.update(_flat(rates) | {"tokens": 0})
        with_extras.append(Tier(above=above, rates=dict(total)))
    return [own, with_extras]


def _flat(rates: UnitRates) -> dict[str, int]:
    empty = rates.of_call(0, 0, None)
    return rates.added | {
        "tokens": max(rates.basic),
        "dearest_input": rates.of_call(1, 0, None).fixed - empty.fixed,
        "dearest_output": empty.output,
        "tool_calls": rates.of_call(0, 1, None).fixed - empty.fixed,
    }
