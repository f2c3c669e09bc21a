import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack
from urllib.parse import parse_qs, urlencode, urlsplit

from runcap_client.api_client import api_client
from runcap_client.current import current_run, process_runs
from runcap_client.decisions import Decision
from runcap_client.environment import env_setting
from runcap_client.errors import NoRun, SetupError
from runcap_client.ids import new_id
from runcap_client.runs import LEASE_SECONDS, Run, Sdk
from runcap_client.states import DecisionState, Json, RunState
from runcap_client.steps import Steps, run_steps

if TYPE_CHECKING:
    from runcap_client.metering.settings import MeterOptions

_LONGEST_POLL_SECONDS = 30


def is_long_poll(path: str) -> bool:
    return "wait" in parse_qs(urlsplit(path).query)


class Runcap:
    """One workspace of one server. Threads may share it. Each argument defaults to its RUNCAP_* variable."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        on_outage: Literal["allow", "refuse"] | None = None,
        state_dir: str | Path | None = None,
    ) -> None:
        self._api = api_client(url, key, on_outage, state_dir)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.limits.save()
        self._api.transport.close()

    def run(
        self,
        workflow: str,
        *,
        id: str | None = None,
        payload: Any = None,
        timeout: float | None = None,
        lease_seconds: int = LEASE_SECONDS,
        on_wait: Callable[[RunState], None] | None = None,
    ) -> Run:
        """For a `with` statement, which waits while the run is On Hold and raises Skipped."""
        id = id or new_id()
        trigger = {"workflow": workflow, "id": id, "payload": payload, "lease_seconds": lease_seconds}
        trigger |= {"runner": new_id(), "attended": True, "with_room": True}
        return Run(self._api, id, trigger, timeout=timeout, on_wait=on_wait)

    def attach(self, id: str | None = None) -> Run:
        """A run that something else triggered: by default RUNCAP_RUN. Use `with` only to take over finishing it."""
        if not (id := id or env_setting("RUN")):
            raise SetupError("There is no run: RUNCAP_RUN is not set. Start this program with `runcapctl run`.")
        return Run(self._api, id)

    def meter(self, client: Sdk, **options: Unpack["MeterOptions"]) -> Sdk:
        """Like `Run.meter`, for whichever run the calling thread or task is in. Outside any, a call raises NoRun."""
        from runcap_client.metering.meter import metered
        from runcap_client.metering.settings import Meter

        return metered(client, Meter(lambda: current_run() or self._run_of_process, **options))

    @cached_property
    def _run_of_process(self) -> Run:
        if not env_setting("RUN"):
            raise NoRun(
                "This metered client was called outside any run. Call it inside `with runcap.run(...)`. "
                "A thread that you start is in no run: give its work to contextvars.copy_context().run. "
                "Nor is a forked process: use `run.meter` there."
            )
        process_runs.add(run := self.attach())
        return run

    def decide(
        self, action: str, attributes: Json | None = None, *, id: str | None = None, timeout: float | None = None
    ) -> Decision:
        """For a `with` statement, which waits for any approval and raises Blocked."""
        return self._decision(action, attributes, id, timeout)

    def authorize(
        self,
        action: str,
        attributes: Json | None = None,
        *,
        id: str | None = None,
        timeout: float | None = None,
        expires_in_seconds: int | None = None,
    ) -> DecisionState:
        """Asks for a managed decision, whose id one caller of `execute` may then use. Raises Blocked."""
        return run_steps(self.authorization(action, attributes, id, timeout, expires_in_seconds))

    def authorization(
        self, action: str, attributes: Json | None, id: str | None, timeout: float | None, expires_in: int | None
    ) -> Steps[DecisionState]:
        return self._decision(action, attributes, id, timeout, managed=True, expires_in_seconds=expires_in).request()

    def execute(self, decision_id: str) -> Decision:
        """For a `with` statement, which claims the authorization and raises Conflict if it cannot."""
        return Decision(self._api, decision_id, claim_id=new_id())

    def limits(self, **filters: str) -> Iterator[Json]:
        return self._list("/limits", {"page_size": "1000", **filters})

    def runs(self, **filters: str) -> Iterator[Json]:
        """Newest first."""
        return self._list("/runs", filters)

    def request(self, method: str, path: str, body: Json | None = None, *, wait: float = 0) -> Json:
        """Any other call of the API, with `path` below /api/v1. A slow one may take `wait` seconds longer.

        If the server has no room for a `?wait=` long poll, this sleeps for its Retry-After, so a loop cannot spin.
        """
        poll_seconds = _LONGEST_POLL_SECONDS if is_long_poll(path) else 0
        response = self._api.request(method, path, body, wait=max(wait, poll_seconds))
        time.sleep(min(response.retry_after, poll_seconds))
        return response.body

    def flush(self) -> int:
        """Delivers what an outage left on this machine, and returns how many requests are still spooled."""
        self._api.flush()
        return len(self._api.spool.names())

    def _decision(
        self, action: str, attributes: Json | None, id: str | None, timeout: float | None, **more: Any
    ) -> Decision:
        one_off = not id and not more  # a managed one expires by itself
        id = id or new_id()
        body = {"action": action, "attributes": attributes or {}, "id": id, **more}
        return Decision(self._api, id, body, timeout=timeout, one_off=one_off)

    def _list(self, path: str, filters: dict[str, str]) -> Iterator[Json]:
        query = urlencode(filters)
        while True:
            page = self.request("GET", f"{path}?{query}")
            yield from page["results"]
            if not page["next"]:
                return
            query = urlsplit(page["next"]).query  # its host is the public one, which may not be ours
