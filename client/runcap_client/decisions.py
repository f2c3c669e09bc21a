"""Asking a policy whether an action may be taken, and saying how it went. None goes ahead unanswered."""

import threading
from contextlib import suppress
from typing import Any, Literal, Self

from runcap_client.answers import DecisionState, Json, decision_state
from runcap_client.errors import Blocked, Busy, RuncapError, Unreachable
from runcap_client.link import Link, in_path
from runcap_client.waiting import Pace

Outcome = Literal["success", "failure", "cancelled", "unknown"]


class Decision:
    """As a context manager it waits for permission, and reports `success` or, after an exception, `unknown`."""

    state: DecisionState

    def __init__(
        self,
        link: Link,
        id: str,
        question: Json | None = None,
        *,
        claim_id: str | None = None,
        timeout: float | None = None,
        one_off: bool = False,
    ) -> None:
        self.id = id
        self._link = link
        self._path = f"/decisions/{in_path(id)}"
        self._question = question
        self._claim_id = claim_id
        self._timeout = timeout
        self._one_off = one_off
        self._reported = False
        self._withdrawn = threading.Event()

    def __enter__(self) -> Self:
        if self._question:
            self.ask()
        if self._claim_id:
            claim = self._link.request("POST", f"{self._path}/claim", {"claim_id": self._claim_id})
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

    def ask(self) -> DecisionState:
        """Waits while an approval is needed. Raises Blocked."""
        self.state = decision_state(self._link.request("POST", "/decisions", self._question).body)
        try:
            self._wait_for_approval()
        finally:
            # Nobody can come back for it, so a later approval would hold capacity for an action that is never taken.
            if self._one_off and self.state.directive == "wait":
                with suppress(RuncapError):
                    self.report("failure")
        if self.state.directive != "go":
            raise Blocked(self.state)
        return self.state

    def _wait_for_approval(self) -> None:
        pace = Pace(self._timeout, longest=15)
        while self.state.directive == "wait" and not self._withdrawn.is_set():
            seconds = pace.longest()
            try:
                reply = self._link.request("GET", f"{self._path}?wait={seconds:.3f}", wait=seconds)
            except (Busy, Unreachable):
                self._withdrawn.wait(pace.turned_away(1))
                continue
            self.state = decision_state(reply.body)
            if reply.retry_after and self.state.directive == "wait":
                self._withdrawn.wait(pace.turned_away(reply.retry_after))

    def withdraw(self) -> None:
        """Ends the wait for an approval."""
        self._withdrawn.set()

    def report(self, outcome: Outcome, attributes: dict[str, Any] | None = None) -> None:
        """`failure` releases what is held, so it is only for an action that certainly did not happen."""
        body: Json = {"outcome": outcome} | ({} if attributes is None else {"attributes": attributes})
        if self._claim_id:
            answer = self._link.tell(f"{self._path}/execution", body | {"claim_id": self._claim_id}, last=True)
        else:
            answer = self._link.tell(f"{self._path}/outcome", body, last=True)
        self._reported = True
        if answer:
            self.state = decision_state(answer)
