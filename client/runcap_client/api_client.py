"""Requests to the server, with outage handling: a circuit breaker, and a spool for what must be delivered later."""

import hashlib
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from runcap_client.batches import Post
from runcap_client.environment import env_setting
from runcap_client.errors import ApiError, Busy, RuncapError, SetupError, Unreachable
from runcap_client.forks import PerProcess
from runcap_client.heartbeats import Heartbeats
from runcap_client.outage_limits.limits import OutageLimits
from runcap_client.replay import Replay
from runcap_client.spool import Spool
from runcap_client.states import Json
from runcap_client.threads import Pool

if TYPE_CHECKING:
    from runcap_client.transport import ApiResponse, Transport

logger = logging.getLogger(__package__)

_RETRY_SECONDS = 120
# A request that can be spooled is not worth holding up the job for.
_SPOOLABLE_RETRY_SECONDS = 5
# A job that ends waits longer for a delivery that is under way, so as to leave nothing behind.
_FINAL_WAIT_SECONDS = 30
_FLUSH_INTERVAL_SECONDS = 2
_SHORTEST_PAUSE_SECONDS = 0.05

_shared: "WeakValueDictionary[tuple[Path, str], ApiClient]" = WeakValueDictionary()


def api_client(url: str | None, key: str | None, on_outage: str | None, state_dir: str | Path | None) -> "ApiClient":
    """Clients with the same settings share one, so a program that makes a client for each run has no more threads."""
    # Imported here, so that importing the package stays quick.
    import platformdirs

    from runcap_client.transport import Transport

    key = (key or env_setting("KEY")).strip()
    transport = Transport((url or env_setting("URL")).strip(), key)
    on_outage = (on_outage or env_setting("ON_OUTAGE")).lower()
    if on_outage not in ("", "allow", "refuse"):
        raise SetupError(f"RUNCAP_ON_OUTAGE must be allow or refuse, not {on_outage!r}.")
    root = Path(state_dir or env_setting("STATE_DIR") or platformdirs.user_state_dir("runcap-client"))
    # Each key has a spool of its own, since only the key tells one workspace from another.
    folder = root.expanduser().absolute() / hashlib.sha256(f"{transport.url} {key}".encode()).hexdigest()[:24]
    settings = folder, on_outage
    return _shared.get(settings) or _shared.setdefault(settings, ApiClient(transport, *settings))


class ApiClient(PerProcess):
    def __init__(self, transport: "Transport", folder: Path, on_outage: str) -> None:
        self.transport, self._on_outage = transport, on_outage
        self.spool = Spool(folder)
        self.limits = OutageLimits(self.spool)
        self.heartbeats = Heartbeats(self._send_all, self.limits, self._flush_if_needed)
        self._replay = Replay(self.spool, self._send_all, self.heartbeats.send_now)
        self._flusher = Pool("runcap-flush", 1)
        super().__init__()

    def reset(self) -> None:
        self._outage: Unreachable | None = None
        self._next_try = 0.0
        self._is_flush_planned = False

    def request(self, method: str, path: str, body: Json | None = None, *, wait: float = 0) -> "ApiResponse":
        """Always tries the server, even during an outage."""
        self._replay.catch_up(_RETRY_SECONDS)
        return self._send(method, path, body, _RETRY_SECONDS, wait)

    def post(self, path: str, body: Json) -> Json:
        """Just after an outage was seen, it raises Unreachable without trying the server."""
        return self._post_unless_down(path, body, _RETRY_SECONDS)

    def post_or_spool(self, path: str, body: Json, *, is_final: bool = False) -> Json | None:
        """For a record of what has happened. If the server cannot take it now, it is spooled, and None is returned.

        The process may exit after a final request, so the server is tried even if it was down a moment ago.
        """
        if is_final:
            self._next_try = 0
        try:
            return self._post_unless_down(path, body, _SPOOLABLE_RETRY_SECONDS, _FINAL_WAIT_SECONDS * is_final)
        except ApiError as error:
            if error.status < 500:
                raise
            self.add_to_spool(path, body)
        except (Busy, Unreachable, SetupError):
            self.add_to_spool(path, body)
        except (KeyboardInterrupt, SystemExit):
            self.add_to_spool(path, body)
            raise
        return None

    def add_to_spool(self, path: str, body: Json) -> None:
        self.spool.add(Post(path, body))
        self.flush_later()

    def fails_open(self) -> bool:
        """Whether runs and calls go ahead unchecked during an outage."""
        return self._on_outage != "refuse" and (self.spool.on_check_failure() or self._on_outage) == "allow"

    def flush(self) -> None:
        self._replay.catch_up(_RETRY_SECONDS, with_held_back=True)

    def flush_later(self) -> None:
        if not self._is_flush_planned:
            self._is_flush_planned = True
            with suppress(RuntimeError):  # no thread can start while Python exits
                self._flusher.submit(self._flush_in_background)

    def _flush_in_background(self) -> None:
        time.sleep(_FLUSH_INTERVAL_SECONDS)
        self._is_flush_planned = False
        with suppress(RuncapError):
            self._replay.catch_up(retry_seconds=0, with_held_back=True)
        self._flush_if_needed()

    def _flush_if_needed(self) -> None:
        """Also after heartbeats, for what a process that has ended has left."""
        if self.spool.names():
            self.flush_later()

    def _post_unless_down(self, path: str, body: Json, retry_seconds: float, wait_seconds: float = 0) -> Json:
        if (outage := self._outage) and time.monotonic() < self._next_try:
            raise Unreachable(*outage.args)
        self._replay.catch_up(retry_seconds, wait_seconds)
        return self._send("POST", path, body, retry_seconds).body

    def _send_all(self, posts: Sequence[Post], retry_seconds: float) -> list[Json | RuncapError]:
        """One batch, or one request that no batch takes. It does not wait for the spool."""
        if posts and not posts[0].operation:
            return [self._send("POST", *posts[0], retry_seconds).body]
        asked_at = time.time()
        batch = self._send("POST", "/batch", {"commands": [post.as_command() for post in posts]}, retry_seconds)
        results: list[Json | RuncapError] = []
        for post, result in zip(posts, batch.body["results"], strict=True):
            if result["status"] < 300:
                self._record_answer(post.body, result["body"], asked_at)
                results.append(result["body"])
            else:
                results.append(self.transport.error_for(result["status"], result["body"]))
        self.limits.save()  # before what was delivered leaves the spool
        return results

    def _send(self, method: str, path: str, body: Json | None, retry_seconds: float, wait: float = 0) -> "ApiResponse":
        began, asked_at, is_up = time.monotonic(), time.time(), self._outage is None
        try:
            response = self.transport.request(
                method, path, body, retry_seconds=retry_seconds, wait=wait, reconnect=is_up
            )
        except Unreachable as outage:
            if self._outage is None and self.spool.on_check_failure():
                logger.warning("%s", outage)
            # A job spends at most a quarter of its time finding out that the server is still down. A refused
            # connection takes no time, so a server that has restarted is asked again at once.
            pause = 0 if wait or is_up else min(max(3 * (time.monotonic() - began), _SHORTEST_PAUSE_SECONDS), 15)
            self._outage, self._next_try = outage, max(self._next_try, time.monotonic() + pause)
            raise
        self._outage = None
        self._record_answer(body or {}, response.body, asked_at)
        return response

    def _record_answer(self, request: Json, answer: Json, asked_at: float) -> None:
        if setting := answer.get("on_check_failure"):
            self.spool.save_on_check_failure(setting)
            if "directive" in answer:  # a run, and not the workspace itself
                self.limits.update_from(request, answer, asked_at)
