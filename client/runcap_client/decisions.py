"""Requests a policy's decision on an action, and reports the outcome. In an outage, no action goes ahead."""

import os
from contextlib import suppress
from typing import Any, Literal, Self

from runcap_client.api_client import ApiClient
from runcap_client.errors import Blocked, Busy, RuncapError, Unreachable
from runcap_client.ids import quote_id
from runcap_client.polling import PollTimer
from runcap_client.states import DecisionState, Json, decision_state
from runcap_client.steps import Steps, blocking, long_poll, pause, run_steps

Outcome = Literal["success", "failure", "cancelled", "unknown"]


class Decision:
    """As a context manager it waits for permission, and reports `success` or, after an exception, `unknown`."""

    state: DecisionState

    def __init__(
        self,
        api: ApiClient,
        id: str,
        request_body: Json | None = None,
        *,
        claim_id: str | None = None,
        timeout: float | None = None,
        one_off: bool = False,
    ) -> None:
        self.id = id
        self._api = api
        self._path = f"/decisions/{quote_id(id)}"
        self._request_body = request_body
        self._claim_id = claim_id
        self._timeout = timeout
        self._one_off = one_off
        self._reported = False
        self._entered_by: int | None = None

    def __enter__(self) -> Self:
        run_steps(self.enter())
        return self

    def enter(self) -> Steps[None]:
        self._entered_by = os.getpid()
        if self._request_body:
            yield from self.request()
        if self._claim_id:
            yield from self._post(f"{self._path}/claim", {"claim_id": self._claim_id})
            if self.state.directive != "go":
                raise Blocked(self.state)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._reported or self._entered_by != os.getpid():  # a forked child leaves it to its parent
            return
        if error is None:
            self.report("success")
        else:
            # An exception does not show that the action failed: a timeout may have hidden its success.
            with suppress(RuncapError):
                self.report("unknown")

    def request(self) -> Steps[DecisionState]:
        """Waits while an approval is needed. Raises Blocked."""
        yield from self._post("/decisions", self._request_body)
        try:
            yield from self._wait_for_approval()
        except GeneratorExit:
            raise
        except BaseException:
            yield blocking(self._give_up)
            raise
        if self.state.directive != "go":
            raise Blocked(self.state)
        return self.state

    def _post(self, path: str, body: Json | None) -> Steps[None]:
        def post() -> None:
            self.state = decision_state(self._api.request("POST", path, body).body)

        yield blocking(post, undo=lambda _: self._give_up())

    def _give_up(self) -> None:
        """Frees what is held for an action that will not be taken, unless someone has its id to retry with."""
        directive = self.state.directive
        if (directive == "go" and self._entered_by) or (directive == "wait" and self._one_off):
            with suppress(RuncapError):
                self.report("failure")

    def _wait_for_approval(self) -> Steps[None]:
        timer = PollTimer(self._timeout, longest=15)
        while self.state.directive == "wait":
            state, retry_after = yield long_poll(self._poll, timer.longest())
            self.state = state
            if retry_after and state.directive == "wait":
                yield pause(timer.interval_after_rejection(retry_after))

    def _poll(self, seconds: float) -> tuple[DecisionState, float]:
        """The state, and how long to leave before the next poll."""
        try:
            response = self._api.request("GET", f"{self._path}?wait={seconds:.3f}", wait=seconds)
        except (Busy, Unreachable):
            return self.state, 1
        return decision_state(response.body), response.retry_after if seconds else 1

    def report(self, outcome: Outcome, attributes: dict[str, Any] | None = None) -> None:
        """`failure` releases what is held, so it is only for an action that certainly did not happen."""
        body: Json = {"outcome": outcome} | ({} if attributes is None else {"attributes": attributes})
        if self._claim_id:
            response = self._api.post_or_spool(
                f"{self._path}/execution", body | {"claim_id": self._claim_id}, is_final=True
            )
        else:
            response = self._api.post_or_spool(f"{self._path}/outcome", body, is_final=True)
        self._reported = True
        if response:
            self.state = decision_state(response)
