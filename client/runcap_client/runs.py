"""A run, from waiting for a slot to its finish."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

from runcap_client.api_client import ApiClient
from runcap_client.calls import Amounts, Call, Reservation, as_json
from runcap_client.current import MeteredRun, current_run
from runcap_client.errors import ApiError, Busy, RuncapError, SetupError, Skipped, Stopped, Unreachable
from runcap_client.ids import new_id, quote_id
from runcap_client.polling import LONG_POLL_POSITIONS, PollTimer
from runcap_client.states import Json, RunState, run_state
from runcap_client.steps import Steps, blocking, pause, run_steps

if TYPE_CHECKING:
    from runcap_metering.prompts import History

    from runcap_client.metering.settings import MeterOptions

logger = logging.getLogger(__package__)

Sdk = TypeVar("Sdk")

LEASE_SECONDS = 30
# A queued run keeps waiting through an outage this short. Otherwise a restart would release the whole queue at once.
OUTAGE_GRACE_SECONDS = 60.0
_OUTAGE_POLL_SECONDS = 1


class Run:
    """As a context manager it waits for a slot, keeps its lease alive, and finishes."""

    def __init__(
        self,
        api: ApiClient,
        id: str,
        trigger: Json | None = None,
        *,
        timeout: float | None = None,
        on_wait: Callable[[RunState], None] | None = None,
    ) -> None:
        self.id = id
        self.state = RunState(id, "new", "wait")
        self.open_calls: dict[str, Call] = {}
        self._api = api
        self._path = f"/runs/{quote_id(id)}"
        self._trigger = trigger
        self._timeout = timeout
        self._on_wait = on_wait
        self._lease_seconds = trigger["lease_seconds"] if trigger else LEASE_SECONDS
        self.heartbeat_seconds = min(5, self._lease_seconds / 3)
        self._stop: RunState | None = None
        self._outer: MeteredRun | None = None
        self._finished = threading.Event()

    @property
    def stopped(self) -> RunState | None:
        """Why the run must end, once it must."""
        return self._stop

    def check(self) -> None:
        """Raises Stopped if the run must end. It makes no request, so a loop may call it freely."""
        if self._stop:
            raise Stopped(self._stop)

    def meter(self, client: Sdk, **options: Unpack["MeterOptions"]) -> Sdk:
        """A copy of an OpenAI or Anthropic client that reserves before each call and reports after it."""
        from runcap_client.metering.meter import metered
        from runcap_client.metering.settings import Meter

        return metered(client, Meter(lambda: self, **options))

    @cached_property
    def history(self) -> "History":
        from runcap_metering.prompts import History

        return History()

    def call(
        self,
        model: str,
        estimated_tokens: int | None = None,
        *,
        step: str | None = None,
        **reservation: Unpack[Reservation],
    ) -> Call:
        """Reserves, waiting while other reservations are in the way. Raises Stopped."""
        return run_steps(self.reserve(model, {"estimated_tokens": estimated_tokens, **reservation}, step))

    def reserve(
        self, model: str, reservation: Json, step: str | None, while_waiting: Callable[[], Steps[None]] | None = None
    ) -> Steps[Call]:
        """A `loose` reservation is tried only once, so the call may come back with `is_reserved` false."""
        call = Call(self, new_id(), model, reservation, step)
        seconds = 0.05
        while True:
            yield blocking(partial(self._request_reservation, call, reservation), undo=lambda _: call.release())
            if call.is_reserved or reservation.get("loose"):
                return call
            yield pause(seconds)
            seconds = min(2 * seconds, 1)
            if while_waiting:
                yield from while_waiting()

    def _request_reservation(self, call: Call, reservation: Json) -> None:
        self._check_open_calls()
        self.check()
        identity = {"id": call.id, "model": call.model}
        try:
            response = self._api.post(f"{self._path}/calls", identity | reservation)
        except BaseException as error:
            if not (isinstance(error, Unreachable) and self._api.fails_open()):
                if not isinstance(error, ApiError | SetupError):
                    # The server may have reserved although its response never arrived. The call will not be made.
                    self._api.add_to_spool(f"{self._path}/usage", identity | {"tokens": 0})
                raise
        else:
            state = self._update_state(response)
            if state.directive == "stop":
                raise Stopped(self._stop or state)
            if state.directive != "go":
                return
            call.output_tokens, call.is_capped = response.get("output_tokens"), state.capped
        call.open()

    def report(self, model: str | None = None, *, id: str | None = None, **amounts: Unpack[Amounts]) -> None:
        """Counts usage that was not reserved. It does not raise Stopped: the next call or check does."""
        self.send_usage({**as_json(amounts), "model": model, "id": id or new_id()})

    def send_usage(self, body: Json) -> None:
        if response := self._api.post_or_spool(f"{self._path}/usage", body):
            self._update_state(response)

    def __enter__(self) -> Self:
        self.start()
        self._outer = current_run.get()
        current_run.set(self)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        current_run.set(self._outer)
        self.end(error)

    def start(self) -> None:
        if self._finished.is_set() or self.state.status != "new":
            raise RuntimeError("A run can be entered only once.")
        try:
            self._begin()
        except BaseException as error:
            self.withdraw(unanswered=not isinstance(error, Exception))
            raise
        threading.Thread(target=self._send_heartbeats, name="runcap-heartbeat", daemon=True).start()

    def end(self, error: BaseException | None) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.finish()
        else:
            # Only the error's type: whoever can see runs reads this, and its text may hold anything.
            with suppress(RuncapError):
                self.finish(failed=True, message=f"The job raised {type(error).__name__}.")

    def finish(self, *, failed: bool = False, message: str | None = None) -> None:
        """Leaving the `with` block calls this. Only the first call counts."""
        if self._finished.is_set():
            return
        self._finished.set()
        for call in list(self.open_calls.values()):
            call.report_estimate()
        body = {"outcome": "failed" if failed else "completed", "message": message}
        if response := self._api.post_or_spool(f"{self._path}/finish", body, is_final=True):
            self.state = run_state(response)
        else:
            logger.warning("Run %s is kept in %s until Runcap can take it.", self.id, self._api.spool.folder)

    def withdraw(self, *, unanswered: bool = True) -> None:
        """Takes the run out of the queue. With `unanswered`, the request that creates it may still be in flight."""
        with suppress(RuncapError):
            if self.state.status == "new" and unanswered and self._trigger:
                # Repeating the request waits for the first, and raises Conflict if the id is another runner's.
                self._update_state(self._api.transport.request("POST", "/runs", self._trigger, retry_seconds=0).body)
            if self.state.status not in ("new", "skipped"):
                self.finish(failed=True)
        self._finished.set()

    def _begin(self) -> None:
        try:
            self._update_state(self._api.post("/runs", self._trigger) if self._trigger else self._heartbeat())
            if self.state.directive == "wait":
                self._wait_for_slot()
        except Unreachable:
            if self._finished.is_set() or not self._api.fails_open():
                raise
            logger.warning("Run %s goes ahead unchecked. It and its usage are recorded later.", self.id)
            if self._trigger:
                self._api.add_to_spool("/runs", self._trigger | {"unchecked": True})
            self.state = RunState(self.id, "running", "go", unchecked=True)
        if self.state.directive != "go":
            raise Skipped(self.state)

    def _wait_for_slot(self) -> None:
        if self._on_wait:
            self._on_wait(self.state)
        # Half a lease, so that a run which is released just after a poll learns of it before its lease expires.
        timer = PollTimer(self._timeout, longest=self._lease_seconds / 2)
        last_response_at = time.monotonic()
        while self.state.directive == "wait" and not self._finished.is_set():
            try:
                self._poll(timer)
                last_response_at = time.monotonic()
            except (Busy, Unreachable) as error:
                if isinstance(error, Busy):
                    last_response_at = time.monotonic()
                elif time.monotonic() - last_response_at > OUTAGE_GRACE_SECONDS and self._api.fails_open():
                    raise
                self._finished.wait(min(_OUTAGE_POLL_SECONDS, timer.longest()))

    def _poll(self, timer: PollTimer) -> None:
        """With a heartbeat, which also keeps the run's place in the queue."""
        position = self.state.queue_position or 1
        if position > LONG_POLL_POSITIONS:
            self._finished.wait(timer.interval_at(position))
            self._update_state(self._heartbeat())
            return
        seconds = timer.longest()
        response = self._api.request("POST", f"{self._path}/heartbeat?wait={seconds:.3f}", {}, wait=seconds)
        if response.body["reason"] != "lease_expired":  # which the next heartbeat undoes
            self._update_state(response.body)
        if response.retry_after:
            self._finished.wait(timer.interval_after_rejection(max(response.retry_after, position / 2)))

    def _heartbeat(self) -> Json:
        return self._api.request("POST", f"{self._path}/heartbeat", {}).body

    def _send_heartbeats(self) -> None:
        while not self._finished.wait(self.heartbeat_seconds):
            try:
                self._check_open_calls()
                self._update_state(self._heartbeat())
            except ApiError as error:
                if error.status in (401, 403):  # no limit could reach this job any more
                    self._stop = self._stop or self.state._replace(directive="stop", message=str(error))
            except RuncapError:
                continue  # a late heartbeat resumes the run

    def _check_open_calls(self) -> None:
        for call in list(self.open_calls.values()):
            if call.abandoned_at:
                call.report_estimate()
            else:
                call.poll()

    def _update_state(self, response: Json) -> RunState:
        state = run_state(response)
        if not self._finished.is_set():
            self.state = state
        # A run whose lease ran out is resumed by its next heartbeat or call.
        if state.directive == "stop" and state.reason != "lease_expired":
            self._stop = self._stop or state
        return state
