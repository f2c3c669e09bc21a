"""A run, from waiting for a slot to its finish."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

from runcap_client import threads
from runcap_client.api_client import ApiClient
from runcap_client.batches import Post
from runcap_client.calls import Amounts, Call, Reservation, as_json
from runcap_client.current import Scope
from runcap_client.errors import ApiError, Busy, RuncapError, SetupError, Skipped, Stopped, Unreachable
from runcap_client.forks import PerProcess
from runcap_client.ids import new_id, quote_id
from runcap_client.latch import Latch
from runcap_client.polling import PollTimer
from runcap_client.states import Json, RunState, run_state
from runcap_client.steps import Steps, blocking, pause, run_steps, wait_for

if TYPE_CHECKING:
    from runcap_metering.prompts import History

    from runcap_client.metering.settings import MeterOptions

logger = logging.getLogger(__package__)

Sdk = TypeVar("Sdk")

LEASE_SECONDS = 30
# A queued run keeps waiting through an outage this short. Otherwise a restart would release the whole queue at once.
OUTAGE_GRACE_SECONDS = 60.0
_OUTAGE_POLL_SECONDS = 1
_TIME_TO_STOP = timedelta(minutes=5)  # as the server gives

# The runs that have waited longest have a long poll each. The others learn of a release from the batched heartbeats,
# which are more frequent near the front of a queue, or at once when a long poll passes to them.
_long_polls = threads.Pool("runcap-queue", 8)
_FRONT_POSITIONS = 16
_FRONT_HEARTBEAT_SECONDS = 1


class Run(PerProcess):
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
        self._api = api
        self._path = f"/runs/{quote_id(id)}"
        self._trigger = trigger
        self._timeout = timeout
        self._on_wait = on_wait
        self._lease_seconds = trigger["lease_seconds"] if trigger else LEASE_SECONDS
        self.heartbeat_seconds = min(5, self._lease_seconds / 3)
        self._stop: RunState | None = None
        self._is_finished = False
        self._stopped_in_outage = False
        self._started_by: int | None = None
        self.heartbeat = Post(f"{self._path}/heartbeat", {"with_room": True})
        super().__init__()

    def reset(self) -> None:
        self.open_calls: dict[str, Call] = {}
        self._history: History | None = None
        self._released: Latch | None = None  # while it waits for a slot
        self._wait_error: RuncapError | None = None
        self._turn_lock = threading.Lock()
        self._last_answer_at = time.monotonic()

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

    @property
    def history(self) -> "History":
        from runcap_metering.prompts import History

        self._history = self._history or History()
        return self._history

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
        request = {"id": call.id, "model": call.model, **reservation, "with_room": True}
        try:
            response = self._api.post(f"{self._path}/calls", request)
        except BaseException as error:
            if isinstance(error, Unreachable) and self._api.fails_open():
                self._reserve_in_outage(call, request)
                return
            if not isinstance(error, ApiError | SetupError):
                self._release_later(call)
            raise
        state = self._update_state(response)
        if state.directive == "stop":
            raise Stopped(self._stop or state)
        if state.directive == "go":
            call.output_tokens, call.is_capped = response.get("output_tokens"), state.capped
            if call.is_capped:
                self._api.limits.note_reservation(self.id, request, call.output_tokens)
            call.open()

    def _reserve_in_outage(self, call: Call, request: Json) -> None:
        verdict = self._api.limits.call(self.id, request)
        if verdict.directive == "go":
            call.output_tokens, call.is_capped = verdict.output_tokens, verdict.is_capped
            call.open()
        elif verdict.directive == "stop":
            self._api.add_to_spool(f"{self._path}/calls", request)  # so that the server records the refusal too
            self._release_later(call)
            self.stop_in_outage(verdict.message)
            self.check()
        elif request.get("loose"):  # it is asked again under another id
            self._release_later(call)

    def _release_later(self, call: Call) -> None:
        """The server may reserve although its answer never arrives. The call will not be made."""
        self._api.add_to_spool(f"{self._path}/usage", {"id": call.id, "model": call.model, "tokens": 0})

    def close_call(self, id: str) -> None:
        self.open_calls.pop(id, None)
        self._api.limits.end_reservation(id)

    def report(self, model: str | None = None, *, id: str | None = None, **amounts: Unpack[Amounts]) -> None:
        """Counts usage that was not reserved. It does not raise Stopped: the next call or check does."""
        self.send_usage({**as_json(amounts), "model": model, "id": id or new_id()})

    def send_usage(self, body: Json) -> None:
        if response := self._api.post_or_spool(f"{self._path}/usage", body | {"with_room": True}):
            self._update_state(response)
            return
        if (call := self.open_calls.get(body["id"])) and call.model != body["model"]:
            self._api.limits.note_other_name(call.model, body["model"])
        for verdict in self._api.limits.runs_to_stop([self.id]).values():
            self.stop_in_outage(verdict.message)

    def stop_in_outage(self, message: str) -> None:
        if not (self._stop or self._released):
            deadline = (datetime.now(UTC) + _TIME_TO_STOP).isoformat()
            self._stopped_in_outage = True
            self._stop = self.state._replace(
                status="stopping", directive="stop", reason="stopped_by_limit", message=message, stop_deadline=deadline
            )

    def __enter__(self) -> Self:
        run_steps(self.start())
        self._scope = Scope(self, sys._getframe(1))
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._scope.close()
        self.end(error)

    def start(self) -> Steps[None]:
        if self._is_finished or self._started_by:
            raise RuntimeError("A run can be entered only once.")
        self._started_by = os.getpid()
        try:
            yield from self._begin()
        except GeneratorExit:
            self._api.heartbeats.remove(self)
            raise
        except BaseException as error:
            yield blocking(partial(self._withdraw, unanswered=not isinstance(error, Exception)))
            raise

    def end(self, error: BaseException | None) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.finish()
        else:
            # Only the error's type: whoever can see runs reads this, and its text may hold anything.
            with suppress(RuncapError):
                self.finish(failed=True, message=f"The job raised {type(error).__name__}.")

    def finish(self, *, failed: bool = False, message: str | None = None) -> None:
        """Leaving the `with` block calls this. Only the first call counts, and none in a forked child."""
        if self._is_finished or self._started_by not in (None, os.getpid()):
            return
        self._is_finished = True
        if self._stop and self._stopped_in_outage:
            failed, message = True, self._stop.message
        body = {"outcome": "failed" if failed else "completed", "message": message}
        self._api.heartbeats.remove(self)
        for call in list(self.open_calls.values()):
            call.report_estimate()
        if response := self._api.post_or_spool(f"{self._path}/finish", body, is_final=True):
            self.state = run_state(response)
        else:
            logger.warning("Run %s is kept in %s until Runcap can take it.", self.id, self._api.spool.folder)
        if not self._api.heartbeats:  # a worker of multiprocessing exits without running atexit
            self._api.limits.save()

    def _withdraw(self, *, unanswered: bool) -> None:
        """Takes the run out of the queue. With `unanswered`, the request that creates it may still be in flight."""
        self._api.heartbeats.remove(self)
        with suppress(RuncapError):
            if self.state.status == "new" and unanswered and self._trigger:
                # Repeating the request waits for the first, and raises Conflict if the id is another runner's.
                self._update_state(self._api.transport.request("POST", "/runs", self._trigger, retry_seconds=0).body)
            if self.state.status not in ("new", "skipped"):
                self.finish(failed=True)
        self._is_finished = True

    def _begin(self) -> Steps[None]:
        try:
            yield blocking(self._ask_to_start)
            if self.state.directive == "wait":
                yield from self._wait_for_slot()
        except Unreachable:
            if not self._api.fails_open():
                raise
            yield blocking(self._start_in_outage, undo=lambda _: self._withdraw_unchecked())
        if self.state.directive != "go":
            raise Skipped(self.state)
        self._api.heartbeats.add(self)

    def _ask_to_start(self) -> None:
        api = self._api
        self._update_state(
            api.post("/runs", self._trigger) if self._trigger else api.request("POST", *self.heartbeat).body
        )

    def _start_in_outage(self) -> None:
        if self._trigger and (verdict := self._api.limits.start(self._trigger)).directive == "stop":
            if self.state.status == "on_hold":
                self.finish(failed=True, message=verdict.message)
            self.state = RunState(self.id, "skipped", "stop", "limit_full", verdict.message)
            return
        logger.warning("Run %s goes ahead unchecked. It and its usage are recorded later.", self.id)
        self._api.flush_later()
        self.state = RunState(self.id, "running", "go", unchecked=True)

    def _withdraw_unchecked(self) -> None:
        """The start was spooled after its caller had been cancelled."""
        if self.state.unchecked:
            self._api.add_to_spool(f"{self._path}/finish", {"outcome": "failed"})

    def _wait_for_slot(self) -> Steps[None]:
        timer = PollTimer(self._timeout, longest=3600)
        self._released = released = Latch()
        self._last_answer_at = time.monotonic()
        try:
            self._api.heartbeats.add(self)
            if self._on_wait:
                yield blocking(partial(self._on_wait, self.state))
            _long_polls.submit(self._poll_while_waiting)
            while not released.is_set:
                yield wait_for(released, timer.longest())
        finally:
            with self._turn_lock:
                self._released = None
        if self._wait_error:
            raise copy(self._wait_error)  # all the runs of a batch may be given the same

    def _poll_while_waiting(self) -> None:
        # Half a lease, so that a run which is released just after a poll learns of it before its lease expires.
        seconds = min(self._lease_seconds / 2, 15)
        path = f"{self.heartbeat.path}?wait={seconds:.3f}"
        while (released := self._released) and not released.is_set:
            result: Json | RuncapError
            try:
                result, retry_after = self._api.request("POST", path, {}, wait=seconds)
            except RuncapError as error:
                result, retry_after = error, _OUTAGE_POLL_SECONDS
            self.after_heartbeat(result)
            released.wait(retry_after)

    @property
    def heartbeat_interval(self) -> float:
        if not self._released:
            return self.heartbeat_seconds
        is_near_the_front = (self.state.queue_position or 1) <= _FRONT_POSITIONS
        return _FRONT_HEARTBEAT_SECONDS if is_near_the_front else self.heartbeat_seconds

    def after_heartbeat(self, result: Json | RuncapError) -> None:
        with self._turn_lock:
            if self._released:
                if not self._released.is_set and self._ends_the_wait(result):
                    self._wait_error = result if isinstance(result, RuncapError) else None
                    self._released.set()
                return
        if self._is_finished:
            return
        if isinstance(result, ApiError) and result.status in (401, 403):  # no limit could reach this job any more
            self._stop = self._stop or self.state._replace(directive="stop", message=str(result))
        elif not isinstance(result, RuncapError) and result["started_at"]:  # or it is from before the start
            self._update_state(result)
        for call in list(self.open_calls.values()):
            call.poll()
        if any(call.abandoned_at for call in list(self.open_calls.values())):
            threads.requests.submit(self._report_abandoned_calls)

    def _ends_the_wait(self, result: Json | RuncapError) -> bool:
        if isinstance(result, Unreachable):
            return time.monotonic() - self._last_answer_at > OUTAGE_GRACE_SECONDS and self._api.fails_open()
        self._last_answer_at = time.monotonic()
        if isinstance(result, RuncapError):
            return not isinstance(result, Busy)
        # The next heartbeat undoes an expiry.
        return result["reason"] != "lease_expired" and self._update_state(result).directive != "wait"

    def _report_abandoned_calls(self) -> None:
        with suppress(RuncapError):
            self._check_open_calls()

    def _check_open_calls(self) -> None:
        for call in list(self.open_calls.values()):
            if call.abandoned_at:
                call.report_estimate()
            else:
                call.poll()

    def _update_state(self, response: Json) -> RunState:
        state = run_state(response)
        if not self._is_finished:
            self.state = state
        # A run whose lease ran out is resumed by its next heartbeat or call.
        if state.directive == "stop" and state.reason != "lease_expired":
            self._stop = self._stop or state
        return state
