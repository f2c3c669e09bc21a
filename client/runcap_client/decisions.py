"""Requests a policy's decision on an action, and reports the outcome. In an outage, no action goes ahead."""

import threading
from contextlib import suppress
from typing import Any, Literal, Self

from runcap_client.api_client import ApiClient
from runcap_client.errors import Blocked, Busy, RuncapError, Unreachable
from runcap_client.ids import quote_id
from runcap_client.polling import PollTimer
from runcap_client.states import DecisionState, Json, decision_state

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
        self._wait_cancelled = threading.Event()

    def __enter__(self) -> Self:
        if self._request_body:
            self.request()
        if self._claim_id:
            claim = self._api.request("POST", f"{self._path}/claim", {"claim_id": self._claim_id})
            self.state = decision_state(claim.body)
            if self.state.directive != "go":
                raise Blocked(self.state)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._reported:
            return
        if error is None:
            self.report("success")
        else:
            # An exception does not show that the action failed: a timeout may have hidden its success.
            with suppress(RuncapError):
                self.report("unknown")

    def request(self) -> DecisionState:
        """Waits while an approval is needed. Raises Blocked."""
        self.state = decision_state(self._api.request("POST", "/decisions", self._request_body).body)
        try:
            self._wait_for_approval()
        finally:
            # Nobody has its id to retry with, so a later approval would hold capacity for an action never taken.
            if self._one_off and self.state.directive == "wait":
                with suppress(RuncapError):
                    self.report("failure")
        if self.state.directive != "go":
            raise Blocked(self.state)
        return self.state

    def _wait_for_approval(self) -> None:
        timer = PollTimer(self._timeout, longest=15)
        while self.state.directive == "wait" and not self._wait_cancelled.is_set():
            seconds = timer.longest()
            try:
                response = self._api.request("GET", f"{self._path}?wait={seconds:.3f}", wait=seconds)
            except (Busy, Unreachable):
                self._wait_cancelled.wait(timer.interval_after_rejection(1))
                continue
            self.state = decision_state(response.body)
            if response.retry_after and self.state.directive == "wait":
                self._wait_cancelled.wait(timer.interval_after_rejection(response.retry_after))

    def cancel_wait(self) -> None:
        """Ends the wait for an approval."""
        self._wait_cancelled.set()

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
