"""Keeps LangChain from going on in a stopped run, and from calling past a metered client. It counts nothing."""

import inspect
import logging
from collections import deque
from typing import Any, Self
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.tracers.context import register_configure_hook

from runcap_client.answers import RunState
from runcap_client.current import current_run
from runcap_client.errors import NotMetered, Stopped
from runcap_client.link import variable
from runcap_client.metering import langchain_models, sdks

logger = logging.getLogger(__package__)

_ASYNC_CODE = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_MOST_CHAINS_REMEMBERED = 10_000


class RuncapCallback(BaseCallbackHandler):
    raise_error = True
    run_inline = True  # on the caller's stack, where `_caller` looks

    def __init__(self) -> None:
        self._fallbacks: WeakValueDictionary[int, Runnable[Any, Any]] = WeakValueDictionary()
        # Bounded, because LangChain does not announce the end of every abandoned stream.
        self._chains_with_fallbacks: deque[UUID] = deque(maxlen=_MOST_CHAINS_REMEMBERED)
        self._stop_of_process: RunState | None = None
        self._warned_about: set[type] = set()

    def get(self) -> Self:
        """LangChain asks this as it sets up each step. In `abatch`, only now is the step on the stack."""
        step, _ = _caller()
        if isinstance(step, RunnableWithFallbacks):
            for fallback in step.fallbacks:
                unbound = vars(fallback).get("bound", fallback)
                self._fallbacks[id(unbound)] = unbound
        return self

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        self._check_run()
        model, is_async = _caller()
        if isinstance(model, BaseLanguageModel):
            self._check_model(model, is_async)

    on_llm_start = on_chat_model_start

    def on_llm_error(self, error: BaseException, **_: Any) -> None:
        # The run of `runcapctl run` is no thread's current run.
        if isinstance(error, Stopped) and error.state.id == variable("RUN"):
            self._stop_of_process = error.state

    def on_chain_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        """Other steps go on, so that an answer which has been paid for is still parsed."""
        step, _is_async = _caller()
        if id(step) in self._fallbacks:
            self._check_run()
        if isinstance(step, RunnableWithFallbacks):
            self._chains_with_fallbacks.append(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        """LangChain raises the first model's error, even if it was a stop that refused the second."""
        if isinstance(error, Exception) and not isinstance(error, Stopped) and run_id in self._chains_with_fallbacks:
            self._check_run()

    def _check_run(self) -> None:
        run = current_run.get()
        stop = run.stopped if run else self._stop_of_process
        if stop and (run or stop.id == variable("RUN")):
            raise sdks.for_frameworks(Stopped)(stop)

    def _check_model(self, model: Any, is_async: bool) -> None:
        kind = type(model)
        if langchain_models.is_half_metered(model, is_async=is_async):
            raise sdks.for_frameworks(NotMetered)(
                f"This {kind.__name__} would make its {'asyncio' if is_async else 'blocking'} calls through a client "
                f"that is not metered, so the call was not sent. Meter the whole model: meter({kind.__name__}(...))."
            )
        run = current_run.get()
        if not run or run.open_calls or kind in self._warned_about or langchain_models.has_metered_client(model):
            return
        # It cannot be counted or refused here, since the program may be about to report it.
        if sdks.packages_of(model) & {"langchain_openai", "langchain_anthropic"}:
            self._warned_about.add(kind)
            message = "A %s that is not metered was called in run %s. Unless you report its usage, use meter(%s(...))."
            logger.warning(message, kind.__name__, run.id, kind.__name__)


def _caller() -> tuple[Runnable[Any, Any] | None, bool]:
    """The step that is starting, and whether under asyncio. LangChain gives a callback only its description."""
    frame = inspect.currentframe()
    while frame:
        code = frame.f_code
        if "self" in code.co_varnames[:1] + code.co_freevars and isinstance(
            step := frame.f_locals.get("self"), Runnable
        ):
            return step, bool(code.co_flags & _ASYNC_CODE)
        frame = frame.f_back
    return None, False


# It stands in for the context variable that holds it, so it applies in every thread and task.
register_configure_hook(RuncapCallback(), inheritable=False)  # type: ignore[arg-type]
