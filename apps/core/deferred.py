"""Lets a synchronous view wait without holding a thread."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

T_co = TypeVar("T_co", covariant=True)


class Pending(Protocol[T_co]):
    """Something to wait for."""

    # Whether the view reads the database afterwards. If not, it goes on on the event loop.
    resumes_in_thread: bool

    def result(self) -> T_co: ...

    async def aresult(self) -> T_co: ...


class DeferredResponse(NamedTuple):
    """What a view returns in order to wait. Each function gives the response, which may be deferred again."""

    pending: Pending[Any]
    on_result: Callable[[Any], Any]
    on_error: Callable[[Exception], Any]

    def render(self) -> Any:
        """Django's own handlers, such as the test client's, call this. It waits in their thread."""
        try:
            result = self.pending.result()
        except Exception as error:
            response = self.on_error(error)
        else:
            response = self.on_result(result)
        return response.render() if hasattr(response, "render") else response


class MoveToThread:
    """No wait: for a view that is on the event loop, and finds that it has to read the database."""

    resumes_in_thread = True

    def result(self) -> None:
        pass

    async def aresult(self) -> None:
        pass
