"""A run, from waiting for its turn to its finish."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

from runcap_client.answers import Json, RunState, run_state
from runcap_client.calls import Amounts, Call, Reservation, as_json
from runcap_client.current import current_run
from runcap_client.errors import ApiError, Busy, RuncapError, SetupError, Skipped, Stopped, Unreachable
from runcap_client.link import Link, in_path, new_id
from runcap_client.steps import Steps, blocking, pause, run_steps
from runcap_client.waiting import FRONT_OF_LINE, Pace

if TYPE_CHECKING:
    from runcap_metering.prompts import History

    from runcap_client.metering.settings import MeterOptions

logger = logging.getLogger(__package__)

Sdk = TypeVar("Sdk")

LEASE_SECONDS = 30
# A run that was told to wait sits out a restart, or the whole line would go ahead at once.
OUTAGE_GRACE_SECONDS = 60.0


class Run:
    """As a context manager it waits its turn, keeps its lease alive, and finishes."""

    def __init__(
        self,
        link: Link,
        id: str,
        trigger: Json | None = None,
        *,
        timeout: float | None = None,
        on_wait: Callable[[RunState], None] | None = None,
    ) -> None:
        self.id = id
        self.state = RunState(id, "new", "wait")
        self.open_calls: dict[str, Call] = {}
        self._link = link
        self._path = f"/runs/{in_path(id)}"
        self._trigger = trigger
        self._timeout = timeout
        self._on_wait = on_wait
        self._lease_seconds = trigger["lease_seconds"] if trigger else LEASE_SECONDS
        self.heartbeat_seconds = min(5, self._lease_seconds / 3)
        self._stop: RunState | None = None
        self._outer: Run | None = None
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
        self, model: str, estimated_tokens: int | None = None, *, step: str | None = None, **ask: Unpack[Reservation]
    ) -> Call:
        """Reserves, waiting while other reservations are in the way. Raises Stopped."""
        return run_steps(self.reserve(model, {"estimated_tokens": estimated_tokens, **ask}, step))

    def reserve(
        self, model: str, ask: Json, step: str | None, while_waiting: Callable[[], Steps[None]] | None = None
    ) -> Steps[Call]:
        """A `loose` reservation does not wait, and may come back unreserved."""
        call = Call(self, new_id(), model, ask, step)
        seconds = 0.05
        while True:
            yield blocking(partial(self._ask_to_call, call, ask), undo=lambda _: call.release())
            if call.is_reserved or ask.get("loose"):
                return call
            yield pause(seconds)
            seconds = min(2 * seconds, 1)
            if while_waiting:
                yield from while_waiting()

    def _ask_to_call(self, call: Call, ask: Json) -> None:
        self._settle_calls_left_behind()
        self.check()
        named = {"id": call.id, "model": call.model}
        try:
            answer = self._link.ask(f"{self._path}/calls", named | ask)
        except BaseException as error:
            if not (isinstance(error, Unreachable) and self._link.goes_ahead_in_outage()):
                if not isinstance(error, ApiError | SetupError):
                    # The server may have reserved without its answer arriving. The call will not be made.
                    self._link.keep(f"{self._path}/usage", named | {"tokens": 0})
                raise
        else:
            state = self._hear(answer)
            if state.directive == "stop":
                raise Stopped(self._stop or state)
            if state.directive != "go":
                return
            call.output_tokens, call.is_capped = answer.get("output_tokens"), state.capped
        call.open()

    def report(self, model: str | None = None, *, id: str | None = None, **amounts: Unpack[Amounts]) -> None:
        """Counts usage that was not reserved. It does not raise Stopped: the next call or check does."""
        self.send_usage({**as_json(amounts), "model": model, "id": id or new_id()})

    def send_usage(self, body: Json) -> None:
        if answer := self._link.tell(f"{self._path}/usage", body):
            self._hear(answer)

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
        threading.Thread(target=self._keep_alive, name="runcap-heartbeat", daemon=True).start()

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
            call.count_at_estimate()
        body = {"outcome": "failed" if failed else "completed", "message": message}
        if answer := self._link.tell(f"{self._path}/finish", body, last=True):
            self.state = run_state(answer)
        else:
            logger.warning("Run %s is kept in %s until Runcap can take it.", self.id, self._link.spool.folder)

    def withdraw(self, *, unanswered: bool = True) -> None:
        """Takes the run out of the line. With `unanswered`, its trigger may still be on its way."""
        with suppress(RuncapError):
            if self.state.status == "new" and unanswered and self._trigger:
                # Also shows that the id is this runner's to withdraw.
                self._hear(self._link.transport.request("POST", "/runs", self._trigger, patience=0).body)
            if self.state.status not in ("new", "skipped"):
                self.finish(failed=True)
        self._finished.set()

    def _begin(self) -> None:
        try:
            self._hear(self._link.ask("/runs", self._trigger) if self._trigger else self._heartbeat())
            if self.state.directive == "wait":
                self._wait_for_turn()
        except Unreachable:
            if self._finished.is_set() or not self._link.goes_ahead_in_outage():
                raise
            logger.warning("Run %s goes ahead unchecked. It and its usage are recorded later.", self.id)
            if self._trigger:
                self._link.keep("/runs", self._trigger | {"unchecked": True})
            self.state = RunState(self.id, "running", "go", unchecked=True)
        if self.state.directive != "go":
            raise Skipped(self.state)

    def _wait_for_turn(self) -> None:
        if self._on_wait:
            self._on_wait(self.state)
        # Half a lease, so that a run which is released just after asking still has time to hear of it.
        pace = Pace(self._timeout, longest=self._lease_seconds / 2)
        last_heard = time.monotonic()
        while self.state.directive == "wait" and not self._finished.is_set():
            try:
                self._ask_again(pace)
                last_heard = time.monotonic()
            except (Busy, Unreachable) as error:
                if isinstance(error, Busy):
                    last_heard = time.monotonic()
                elif time.monotonic() - last_heard > OUTAGE_GRACE_SECONDS and self._link.goes_ahead_in_outage():
                    raise
                self._finished.wait(min(1, pace.longest()))

    def _ask_again(self, pace: Pace) -> None:
        """By a heartbeat, which also keeps the place in line."""
        position = self.state.queue_position or 1
        if position > FRONT_OF_LINE:
            self._finished.wait(pace.in_line(position))
            self._hear(self._heartbeat())
            return
        seconds = pace.longest()
        reply = self._link.request("POST", f"{self._path}/heartbeat?wait={seconds:.3f}", {}, wait=seconds)
        if reply.body["reason"] != "lease_expired":  # which the next heartbeat undoes
            self._hear(reply.body)
        if reply.retry_after:
            self._finished.wait(pace.turned_away(max(reply.retry_after, position / 2)))

    def _heartbeat(self) -> Json:
        return self._link.request("POST", f"{self._path}/heartbeat", {}).body

    def _keep_alive(self) -> None:
        while not self._finished.wait(self.heartbeat_seconds):
            try:
                self._settle_calls_left_behind()
                self._hear(self._heartbeat())
            except ApiError as error:
                if error.status in (401, 403):  # no limit could reach this job any more
                    self._stop = self._stop or self.state._replace(directive="stop", message=str(error))
            except RuncapError:
                continue  # a late heartbeat resumes the run

    def _settle_calls_left_behind(self) -> None:
        for call in list(self.open_calls.values()):
            if call.given_up_at:
                call.count_at_estimate()
            else:
                call.catch_up()

    def _hear(self, answer: Json) -> RunState:
        state = run_state(answer)
        if not self._finished.is_set():
            self.state = state
        # A run whose lease ran out is resumed by its next heartbeat or call.
        if state.directive == "stop" and state.reason != "lease_expired":
            self._stop = self._stop or state
        return state
