"""The limits, their use and the prices that this machine last heard of, from the `room` in the server's answers."""

import json
import time
from datetime import datetime
from typing import Any

from runcap_metering.rate_tables import Table
from runcap_metering.usage import Terms

from runcap_client.outage_limits.records import Records
from runcap_client.outage_limits.reports import usage_in
from runcap_client.states import Json

_DAY = 86_400
_LIFE = 400 * _DAY
_RUN_LIFE = 7 * _DAY  # for one whose finish this machine never sees


class LastHeard:
    def __init__(self, records: Records) -> None:
        self._records = records

    def update_from(self, request: Json, answer: Json, asked_at: float) -> None:
        """Takes any answer about a run."""
        run, room = f"run {answer['id']}", answer.get("room")

        def put(key: str, value: Any, life: float = _LIFE, used: int = 0) -> None:
            self._records.put(key, value, life, asked_at, used)

        def ids_of(limits: list[Json]) -> list[int]:
            for limit in limits:
                shared = limit | {"used": 0} if limit["per_run"] else limit
                put(f"limit {limit['id']}", shared, used=shared["used"])
            return [limit["id"] for limit in limits]

        if room:
            limits = ids_of(room["limits"])
            if "workflow" in request:  # only a start tells: a per-run limit does not cover the runs from before it
                put(f"workflow {request['workflow']}", limits)
            if limits or self._records.get(run):
                used = {limit["kind"]: limit["used"] for limit in room["limits"] if limit["per_run"]}
                put(run, {"limits": limits, "used": used}, _RUN_LIFE, answer["tokens"])
            for name, model in room["models"].items():
                put(f"model {name}", ids_of(model["limits"]))
                if model["prices"]:
                    prices = {_key(usage_in(request).terms): model["prices"]}
                    put(f"prices {name}", self._records.get(f"prices {name}", {}) | prices)
        if answer["finished_at"] and answer["reason"] != "lease_expired":
            self._records.remove(run)
        self._records.save(only_if_due=True)

    def note_unchecked_start(self, run: str, workflow: str) -> None:
        if limits := self._records.get(f"workflow {workflow}"):
            self._records.put(f"run {run}", {"limits": limits, "used": {}}, _RUN_LIFE)

    def note_other_name(self, reserved_as: str, reported_as: str) -> None:
        """A provider answers under a dated name, of which the server may not have told yet."""
        for kind in ("model", "prices"):
            known = self._records.get(f"{kind} {reserved_as}")
            if known and self._records.get(f"{kind} {reported_as}") is None:
                self._records.put(f"{kind} {reported_as}", known, _RUN_LIFE)

    def limits_of_workflow(self, workflow: str) -> list[Json]:
        return self._limits(self._records.get(f"workflow {workflow}", []))

    def limits_of_run(self, run: str, *models: str | None) -> list[Json]:
        """With those of the models."""
        of_models = (id for model in models for id in self._records.get(f"model {model}", ()))
        return self._limits([*self._records.get(f"run {run}", {}).get("limits", ()), *of_models])

    def used(self, limit: Json, run: str) -> int:
        if limit["per_run"]:
            return int(self._records.get(f"run {run}", {}).get("used", {}).get(limit["kind"], 0))
        has_reset = limit["resets_at"] and datetime.fromisoformat(limit["resets_at"]).timestamp() <= time.time()
        return 0 if has_reset else int(limit["used"])

    def prices(self, model: str | None, terms: Terms) -> list[Table]:
        """On terms that it has not heard of, all that it has for the model, of which the dearest then holds."""
        known = self._records.get(f"prices {model}", {})
        return list(known.get(_key(terms)) or (table for tables in known.values() for table in tables))

    def _limits(self, ids: list[int]) -> list[Json]:
        return [limit for id in dict.fromkeys(ids) if (limit := self._records.get(f"limit {id}"))]


def _key(terms: Terms) -> str:
    return json.dumps(terms.as_json())
