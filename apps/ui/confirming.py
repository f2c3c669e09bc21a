"""A change that has warnings, or that stops runs, is undone and shown, and saved only once that is confirmed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from django import forms

from apps.core.errors import Conflict
from apps.workspaces.locks import locked

# Its value is the digest of the warnings, a colon, and the number of runs.
CONFIRMED = "confirmed"
# A digest of what a form asked about, as it was shown.
FACTS = "shown_facts"
FACTS_CHANGED = "This has changed since you opened it, so nothing was done. Read it again before you go on."

# Called with a workspace's id before an edit. What each returns is called after it, and says how many runs it stops.
stop_counters: list[Callable[[int], Callable[[], int]]] = []


class Unconfirmed(Conflict):
    code = "unconfirmed"
    detail = "Nothing has been saved yet."


class WouldStopRuns(Unconfirmed):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count


class ConfirmingForm(forms.BaseForm):
    """Pass `confirm` to the service as its `warn`."""

    warnings: list[str] | None = None

    def confirm(self, warnings: list[str]) -> None:
        self.warnings = warnings
        if warnings and self.data.get(CONFIRMED, "").partition(":")[0] != self.confirmation:
            raise Unconfirmed

    @property
    def confirmation(self) -> str:
        """It stands for these warnings alone, so that a form which was changed meanwhile asks again."""
        return digest(self.warnings or [])


def digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()


@contextmanager
def counting_stops(workspace_id: int, counts: list[int]) -> Iterator[None]:
    """Only the engine knows which runs an edit stops. So the edit is made, and they are counted."""
    with locked(workspace_id):
        counters = [begin(workspace_id) for begin in stop_counters]
        yield
        counts += [count() for count in counters]


def require_confirmed_stops(counts: list[int], data: Mapping[str, Any]) -> None:
    """Call it inside the edit's transaction, which its error undoes. Fewer runs than were confirmed may stop."""
    confirmed = str(data.get(CONFIRMED, "")).partition(":")[2]
    if sum(counts) > (int(confirmed) if confirmed.isdecimal() and len(confirmed) < 10 else 0):
        raise WouldStopRuns(sum(counts))
