"""The client for asyncio. Each class has the methods of its blocking counterpart, and none blocks the loop."""

import math
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self, Unpack

from runcap_client.calls import Amounts, Call, Reservation
from runcap_client.client import Runcap, is_long_poll
from runcap_client.current import Scope
from runcap_client.decisions import Decision, Outcome
from runcap_client.runs import LEASE_SECONDS, Run
from runcap_client.states import DecisionState, Json, RunState
from runcap_client.steps import await_steps
from runcap_client.threads import Pool, in_thread, requests

# The caller's own long polls have a thread each, so that they hold up no run.
_slow_requests = Pool("runcap-slow-request", math.inf)


class AsyncCall:
    def __init__(self, call: Call) -> None:
        self._call = call
        self.id, self.output_tokens = call.id, call.output_tokens

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._call.abandon()

    async def report(self, model: str | None = None, **amounts: Unpack[Amounts]) -> None:
        await in_thread(partial(self._call.report, model, **amounts))

    async def release(self) -> None:
        await in_thread(self._call.release)


class AsyncRun:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.id, self.check, self.meter = run.id, run.check, run.meter

    @property
    def state(self) -> RunState:
        return self._run.state

    @property
    def stopped(self) -> RunState | None:
        return self._run.stopped

    async def __aenter__(self) -> Self:
        await await_steps(self._run.start())
        self._scope = Scope(self._run, sys._getframe(1))
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        await in_thread(partial(self._run.end, error))

    async def call(
        self,
        model: str,
        estimated_tokens: int | None = None,
        *,
        step: str | None = None,
        **reservation: Unpack[Reservation],
    ) -> AsyncCall:
        return AsyncCall(
            await await_steps(self._run.reserve(model, {"estimated_tokens": estimated_tokens, **reservation}, step))
        )

    async def report(self, model: str | None = None, *, id: str | None = None, **amounts: Unpack[Amounts]) -> None:
        await in_thread(partial(self._run.report, model, id=id, **amounts))

    async def finish(self, *, failed: bool = False, message: str | None = None) -> None:
        await in_thread(partial(self._run.finish, failed=failed, message=message))


class AsyncDecision:
    def __init__(self, decision: Decision) -> None:
        self._decision = decision
        self.id = decision.id

    @property
    def state(self) -> DecisionState:
        return self._decision.state

    async def __aenter__(self) -> Self:
        await await_steps(self._decision.enter())
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await in_thread(partial(self._decision.__exit__, None, error, None))

    async def report(self, outcome: Outcome, attributes: Json | None = None) -> None:
        await in_thread(partial(self._decision.report, outcome, attributes))


class AsyncRuncap:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        on_outage: Literal["allow", "refuse"] | None = None,
        state_dir: str | Path | None = None,
    ) -> None:
        self._client = Runcap(url, key, on_outage=on_outage, state_dir=state_dir)
        self.meter = self._client.meter

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def run(
        self,
        workflow: str,
        *,
        id: str | None = None,
        payload: Any = None,
        timeout: float | None = None,
        lease_seconds: int = LEASE_SECONDS,
        on_wait: Callable[[RunState], None] | None = None,
    ) -> AsyncRun:
        return AsyncRun(
            self._client.run(
                workflow, id=id, payload=payload, timeout=timeout, lease_seconds=lease_seconds, on_wait=on_wait
            )
        )

    def attach(self, id: str | None = None) -> AsyncRun:
        return AsyncRun(self._client.attach(id))

    def decide(
        self, action: str, attributes: Json | None = None, *, id: str | None = None, timeout: float | None = None
    ) -> AsyncDecision:
        return AsyncDecision(self._client.decide(action, attributes, id=id, timeout=timeout))

    async def authorize(
        self,
        action: str,
        attributes: Json | None = None,
        *,
        id: str | None = None,
        timeout: float | None = None,
        expires_in_seconds: int | None = None,
    ) -> DecisionState:
        return await await_steps(self._client.authorization(action, attributes, id, timeout, expires_in_seconds))

    def execute(self, decision_id: str) -> AsyncDecision:
        return AsyncDecision(self._client.execute(decision_id))

    async def limits(self, **filters: str) -> list[Json]:
        return await in_thread(lambda: list(self._client.limits(**filters)))

    async def runs(self, most: int = 100, **filters: str) -> list[Json]:
        return await in_thread(lambda: list(islice(self._client.runs(**filters), most)))

    async def request(self, method: str, path: str, body: Json | None = None, *, wait: float = 0) -> Json:
        pool = _slow_requests if wait or is_long_poll(path) else requests
        return await in_thread(partial(self._client.request, method, path, body, wait=wait), pool=pool)

    async def flush(self) -> int:
        return await in_thread(self._client.flush)
