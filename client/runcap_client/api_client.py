"""Requests to the server, with outage handling: a circuit breaker, and a spool for what must be delivered later."""

import hashlib
import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from runcap_client.environment import env_setting
from runcap_client.errors import ApiError, Busy, RuncapError, SetupError, Unreachable
from runcap_client.spool import Spool
from runcap_client.states import Json

if TYPE_CHECKING:
    from runcap_client.transport import ApiResponse

logger = logging.getLogger(__package__)

_RETRY_SECONDS = 120
# A request that can be spooled is not worth holding up the job for.
_SPOOLABLE_RETRY_SECONDS = 5
_FLUSH_INTERVAL_SECONDS = 2


class ApiClient:
    def __init__(self, url: str | None, key: str | None, on_outage: str | None, state_dir: str | Path | None) -> None:
        # Imported here, so that importing the package stays quick.
        import platformdirs

        from runcap_client.transport import Transport

        key = (key or env_setting("KEY")).strip()
        self.transport = Transport((url or env_setting("URL")).strip(), key)
        self._on_outage = (on_outage or env_setting("ON_OUTAGE")).lower()
        if self._on_outage not in ("", "allow", "refuse"):
            raise SetupError(f"RUNCAP_ON_OUTAGE must be allow or refuse, not {self._on_outage!r}.")
        root = Path(state_dir or env_setting("STATE_DIR") or platformdirs.user_state_dir("runcap-client"))
        # Each key has a spool of its own, since only the key tells one workspace from another.
        name = hashlib.sha256(f"{self.transport.url} {key}".encode()).hexdigest()[:24]
        self.spool = Spool(root.expanduser().absolute() / name)
        self._outage: Unreachable | None = None
        self._next_try = 0.0
        self._flusher_lock = threading.Lock()  # held while the background thread runs

    def request(self, method: str, path: str, body: Json | None = None, *, wait: float = 0) -> "ApiResponse":
        """Always tries the server, even during an outage."""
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
            return self._post_unless_down(path, body, _SPOOLABLE_RETRY_SECONDS)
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
        self.spool.add(path, body)
        if self._flusher_lock.acquire(blocking=False):
            threading.Thread(target=self._flush_until_empty, name="runcap-flush", daemon=True).start()

    def fails_open(self) -> bool:
        """Whether runs and calls go ahead unchecked during an outage."""
        return self._on_outage != "refuse" and (self.spool.on_check_failure() or self._on_outage) == "allow"

    def flush_spool(self, retry_seconds: float = _RETRY_SECONDS) -> None:
        """Sends the spool's entries in order. One that fails blocks only the later ones of its run or decision."""
        blocked = set()
        for name, path, body in self.spool.entries():
            subject = path.split("/")[2] if path.count("/") > 1 else body["id"]
            if subject in blocked:
                continue
            try:
                self.transport.request("POST", path, body, retry_seconds=retry_seconds)
            except ApiError as error:
                if error.status == 401:
                    raise
                if error.status == 403 or error.status >= 500:
                    blocked.add(subject)
                else:
                    self.spool.mark_refused(name, str(error))
            else:
                self.spool.remove(name)

    def _post_unless_down(self, path: str, body: Json, retry_seconds: float) -> Json:
        if (outage := self._outage) and time.monotonic() < self._next_try:
            raise Unreachable(*outage.args)
        return self._send("POST", path, body, retry_seconds).body

    def _send(self, method: str, path: str, body: Json | None, retry_seconds: float, wait: float = 0) -> "ApiResponse":
        began = time.monotonic()
        try:
            self.flush_spool(retry_seconds)
            response = self.transport.request(method, path, body, retry_seconds=retry_seconds, wait=wait)
        except Unreachable as outage:
            if self._outage is None and self.spool.on_check_failure():
                logger.warning("%s", outage)
            # A job spends at most a quarter of its time finding out that the server is still down.
            self._outage, self._next_try = outage, time.monotonic() + min(3 * (time.monotonic() - began), 15)
            raise
        self._outage = None
        if setting := response.body.get("on_check_failure"):
            self.spool.save_on_check_failure(setting)
        return response

    def _flush_until_empty(self) -> None:
        try:
            while self.spool.names():
                time.sleep(_FLUSH_INTERVAL_SECONDS)
                with suppress(RuncapError):
                    self.flush_spool(retry_seconds=0)
                    self._outage = None
        finally:
            self._flusher_lock.release()
