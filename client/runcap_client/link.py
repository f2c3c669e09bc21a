"""The server as runs and decisions use it: asked when it answers, and caught up when it comes back."""

import hashlib
import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from runcap_client.answers import Json
from runcap_client.errors import ApiError, Busy, RuncapError, SetupError, Unreachable
from runcap_client.spool import Spool

if TYPE_CHECKING:
    from runcap_client.transport import Reply

logger = logging.getLogger(__package__)

_PATIENCE_SECONDS = 120
# What can be kept for later is not worth holding up the job for.
_SHORT_PATIENCE_SECONDS = 5
_CATCH_UP_SECONDS = 2


def variable(name: str) -> str:
    return os.environ.get(f"RUNCAP_{name}", "").strip()


def in_path(id: str) -> str:
    """HTTP libraries resolve "." and ".." in a path, so the server takes these two with a "~" in front."""
    return f"~{id}" if id in (".", "..") else quote(id, safe=":")


def new_id() -> str:
    """Begins with the time, so that the server's newest rows lie together."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


class Link:
    def __init__(self, url: str | None, key: str | None, on_outage: str | None, state_dir: str | Path | None) -> None:
        # Imported here, so that importing the package costs next to nothing.
        import platformdirs

        from runcap_client.transport import Transport

        key = (key or variable("KEY")).strip()
        self.transport = Transport((url or variable("URL")).strip(), key)
        self._on_outage = (on_outage or variable("ON_OUTAGE")).lower()
        if self._on_outage not in ("", "allow", "refuse"):
            raise SetupError(f"RUNCAP_ON_OUTAGE must be allow or refuse, not {self._on_outage!r}.")
        root = Path(state_dir or variable("STATE_DIR") or platformdirs.user_state_dir("runcap-client"))
        # By key, since that is what tells one workspace from another.
        name = hashlib.sha256(f"{self.transport.url} {key}".encode()).hexdigest()[:24]
        self.spool = Spool(root.expanduser().absolute() / name)
        self._outage: Unreachable | None = None
        self._next_try = 0.0
        self._courier = threading.Lock()

    def request(self, method: str, path: str, body: Json | None = None, *, wait: float = 0) -> "Reply":
        """For what has no meaning without an answer."""
        return self._exchange(method, path, body, _PATIENCE_SECONDS, wait)

    def ask(self, path: str, body: Json) -> Json:
        """For a step of a run. Just after an outage was seen, it raises Unreachable without trying."""
        return self._post_unless_down(path, body, _PATIENCE_SECONDS)

    def tell(self, path: str, body: Json, *, last: bool = False) -> Json | None:
        """For what has happened already. If the server cannot take it now, it is kept, and the answer is None.

        After the `last` word the process may end, so the server is tried even if it was away a moment ago.
        """
        if last:
            self._next_try = 0
        try:
            return self._post_unless_down(path, body, _SHORT_PATIENCE_SECONDS)
        except ApiError as error:
            if error.status < 500:
                raise
            self.keep(path, body)
        except (Busy, Unreachable, SetupError):
            self.keep(path, body)
        except (KeyboardInterrupt, SystemExit):
            self.keep(path, body)
            raise
        return None

    def keep(self, path: str, body: Json) -> None:
        self.spool.add(path, body)
        if self._courier.acquire(blocking=False):
            threading.Thread(target=self._catch_up, name="runcap-courier", daemon=True).start()

    def goes_ahead_in_outage(self) -> bool:
        return self._on_outage != "refuse" and (self.spool.on_check_failure() or self._on_outage) == "allow"

    def deliver(self, patience: float = _PATIENCE_SECONDS) -> None:
        """Sends what was kept, in order. A run whose request cannot go now holds up no other run."""
        held_up = set()
        for name, path, body in self.spool.requests():
            subject = path.split("/")[2] if path.count("/") > 1 else body["id"]
            if subject in held_up:
                continue
            try:
                self.transport.request("POST", path, body, patience=patience)
            except ApiError as error:
                if error.status == 401:
                    raise
                if error.status == 403 or error.status >= 500:
                    held_up.add(subject)
                else:
                    self.spool.set_aside(name, str(error))
            else:
                self.spool.remove(name)

    def _post_unless_down(self, path: str, body: Json, patience: float) -> Json:
        if (outage := self._outage) and time.monotonic() < self._next_try:
            raise Unreachable(*outage.args)
        return self._exchange("POST", path, body, patience).body

    def _exchange(self, method: str, path: str, body: Json | None, patience: float, wait: float = 0) -> "Reply":
        began = time.monotonic()
        try:
            self.deliver(patience)
            reply = self.transport.request(method, path, body, patience=patience, wait=wait)
        except Unreachable as outage:
            if self._outage is None and self.spool.on_check_failure():
                logger.warning("%s", outage)
            # A job spends at most a quarter of its time finding out that the server is still away.
            self._outage, self._next_try = outage, time.monotonic() + min(3 * (time.monotonic() - began), 15)
            raise
        self._outage = None
        if setting := reply.body.get("on_check_failure"):
            self.spool.remember(setting)
        return reply

    def _catch_up(self) -> None:
        try:
            while self.spool.names():
                time.sleep(_CATCH_UP_SECONDS)
                with suppress(RuncapError):
                    self.deliver(patience=0)
                    self._outage = None
        finally:
            self._courier.release()
