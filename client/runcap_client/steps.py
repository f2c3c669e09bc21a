"""Lets the same logic serve blocking and asyncio clients, in the sans-I/O style.

The logic is a generator that yields each I/O operation as a `Step`. `run_steps` or `await_steps` performs the step, and
sends its result, or throws its error, back into the generator.
"""

import time
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from runcap_client.latch import Latch
from runcap_client.threads import Pool, in_thread

T = TypeVar("T")

_long_polls = Pool("runcap-long-poll", 4)


class Step(NamedTuple):
    blocking: Callable[[], Any]
    awaitable: Callable[[], Awaitable[Any]]


Steps = Generator[Step, Any, T]


def blocking(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> Step:
    return Step(work, lambda: in_thread(work, undo))


def pause(seconds: float) -> Step:
    def sleep() -> Awaitable[None]:
        import asyncio

        return asyncio.sleep(seconds)

    return Step(lambda: time.sleep(seconds), sleep)


def wait_for(latch: Latch, seconds: float) -> Step:
    return Step(partial(latch.wait, seconds), partial(latch.wait_async, seconds))


def long_poll(poll: Callable[[float], T], seconds: float) -> Step:
    """In asyncio only a few at a time get a thread to wait in. For the others, `poll` is given no time."""

    def in_any_thread() -> Awaitable[T]:
        if _long_polls.is_full:
            return in_thread(partial(poll, 0))
        return in_thread(partial(poll, seconds), pool=_long_polls)

    return Step(partial(poll, seconds), in_any_thread)


def run_steps(steps: Steps[T]) -> T:
    resume, value = steps.send, None
    while True:
        try:
            step = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume, value = steps.send, step.blocking()
        except BaseException as error:
            resume, value = steps.throw, error


async def await_steps(steps: Steps[T]) -> T:
    resume, value = steps.send, None
    while True:
        try:
            step = resume(value)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        try:
            resume, value = steps.send, await step.awaitable()
        except BaseException as error:
            resume, value = steps.throw, error
