from runcap_client.states import DecisionState, RunState


class RuncapError(Exception):
    def __reduce__(self) -> tuple[type, tuple[object, ...], dict[str, object]]:
        """A metered client raises a subclass that is made at run time, which another process could not import."""
        kind = type(self)
        return globals()[kind.__name__] if kind.__module__ == __name__ else kind, self.args, vars(self)


class SetupError(RuncapError):
    """The URL, the key or the server's certificate is wrong."""


class Unreachable(RuncapError):
    """There is no connection to Runcap, or it has none to its database."""


class Busy(RuncapError):
    """Runcap stayed too busy to answer. That is no outage, so nothing goes ahead unchecked."""


class NoRun(RuncapError):
    """A client that follows the current run was called outside any."""


class NotMetered(RuncapError):
    """A metered client was asked for something whose usage it cannot count."""


class BadFile(RuncapError):
    """A configuration file cannot be read, or the server refused something in it."""


class WaitTimeout(RuncapError):
    """The wait for a slot or an approval was longer than the caller's `timeout`."""


class ApiError(RuncapError):
    def __init__(self, message: str, status: int = 0, code: str = "", attr: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.attr = status, code, attr


class Conflict(ApiError):
    """The id belongs to another runner or to other content, or another claimer won."""


class _RunRefused(RuncapError):
    def __init__(self, state: RunState) -> None:
        super().__init__(state)
        self.state = state

    def __str__(self) -> str:
        return self.state.message or f"The run is {self.state.status}."


class Skipped(_RunRefused):
    """The run did not start: a limit is full, or it was cancelled while it waited."""


class Stopped(_RunRefused):
    """The run must end: a token limit or a person stopped it."""


class Blocked(RuncapError):
    """A policy or an approver refused the action."""

    def __init__(self, state: DecisionState) -> None:
        super().__init__(state)
        self.state = state

    def __str__(self) -> str:
        return self.state.message or f"The decision is {self.state.state}."
