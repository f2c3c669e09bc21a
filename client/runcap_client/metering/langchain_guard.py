"""Keeps LangChain from going on in a stopped run, and from calling past a metered client. It counts nothing."""

import functools
import inspect
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, Self
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableWithFallbacks
from langchain_core.tracers.context import register_configure_hook

from runcap_client.current import current_run, process_runs
from runcap_client.environment import env_setting
from runcap_client.errors import NotMetered, Stopped
from runcap_client.metering import langchain_models, sdks

logger = logging.getLogger(__package__)

_ASYNC_CODE = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_EMBEDDING_METHODS = ("embed_documents", "embed_query", "aembed_documents", "aembed_query")
_MOST_CHAINS_REMEMBERED = 10_000

_warned_about: set[type] = set()


@functools.cache
def install() -> None:
    # LangChain expects a context variable that holds a handler. This has the same `get`, in every thread and task.
    # LangChain does not promise to accept that, so the extra in pyproject.toml bounds its version.
    register_configure_hook(RuncapCallback(), inheritable=False)  # type: ignore[arg-type]

    # Embeddings have no callbacks, so their methods are wrapped, in the classes that exist and in any to come.
    def init_subclass(kind: type[Embeddings], /, **options: Any) -> None:
        super(Embeddings, kind).__init_subclass__(**options)
        _guard_embeddings(kind)

    Embeddings.__init_subclass__ = classmethod(init_subclass)  # type: ignore[assignment]
    for kind in Embeddings.__subclasses__():
        _guard_embeddings(kind)


class RuncapCallback(BaseCallbackHandler):
    raise_error = True
    run_inline = True  # on the caller's stack, where `_starting_step` looks

    def __init__(self) -> None:
        self._fallbacks: WeakValueDictionary[int, Runnable[Any, Any]] = WeakValueDictionary()
        # Bounded, because LangChain does not announce the end of every abandoned stream.
        self._chains_with_fallbacks: deque[UUID] = deque(maxlen=_MOST_CHAINS_REMEMBERED)

    def get(self) -> Self | None:
        """LangChain calls this as it sets up each step, and adds the handler that it returns to that step.

        A model is checked here and gets no handler. Under asyncio, `on_llm_start` runs in another task, where the model
        is not on the stack, and an error in it would leave other handlers' coroutines unawaited.
        """
        step, is_async = _starting_step()
        if isinstance(step, BaseLanguageModel):
            _check_model(step, is_async=is_async)
            return None
        if isinstance(step, RunnableWithFallbacks):
            for fallback in step.fallbacks:
                unbound = vars(fallback).get("bound", fallback)
                self._fallbacks[id(unbound)] = unbound
        return self

    def on_chain_start(self, *_: Any, run_id: UUID, **__: Any) -> None:
        """Only a fallback is stopped. Other steps go on, so that an answer which has been paid for is still parsed."""
        step, _is_async = _starting_step()
        if id(step) in self._fallbacks:
            _check_run()
        if isinstance(step, RunnableWithFallbacks):
            self._chains_with_fallbacks.append(run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        """LangChain raises the first model's error, even if it was a stop that refused the second."""
        if isinstance(error, Exception) and not isinstance(error, Stopped) and run_id in self._chains_with_fallbacks:
            _check_run()


def _guard_embeddings(kind: type[Embeddings]) -> None:
    """Guards this class and those below it, if they have one client for blocking calls and another for asyncio."""
    if any("async_client" in inspect.get_annotations(base) for base in kind.__mro__):
        for name in _EMBEDDING_METHODS:
            if inspect.isfunction(method := vars(kind).get(name)):
                setattr(kind, name, _guarded(method))
    for subclass in kind.__subclasses__():
        _guard_embeddings(subclass)


def _guarded(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        _check_model(self, is_async=False)
        return method(self, *arguments, **options)

    async def call_async(self: Any, *arguments: Any, **options: Any) -> Any:
        _check_model(self, is_async=True)
        return await method(self, *arguments, **options)

    return functools.wraps(method)(call_async if inspect.iscoroutinefunction(method) else call)


def _check_run() -> None:
    run = current_run()
    for each in [run] if run else [each for each in list(process_runs) if each.id == env_setting("RUN")]:
        if each.stopped:
            raise sdks.for_frameworks(Stopped)(each.stopped)


def _check_model(model: Any, *, is_async: bool) -> None:
    _check_run()
    kind = type(model)
    if langchain_models.is_half_metered(model, is_async=is_async):
        raise sdks.for_frameworks(NotMetered)(
            f"This {kind.__name__} would make its {'asyncio' if is_async else 'blocking'} calls through a client "
            f"that is not metered, so the call was not sent. Meter the whole model: meter({kind.__name__}(...))."
        )
    run = current_run()
    if not run or run.open_calls or kind in _warned_about or langchain_models.has_metered_client(model):
        return
    # It cannot be counted or refused here, since the program may be about to report it.
    _warned_about.add(kind)
    can_be_metered = sdks.packages_of(model) & {"langchain_openai", "langchain_anthropic"}
    advice = f"Unless you report its usage, use meter({kind.__name__}(...))." if can_be_metered else "Report its usage."
    logger.warning("A %s that is not metered was called in run %s. %s", kind.__name__, run.id, advice)


def _starting_step() -> tuple[Runnable[Any, Any] | None, bool]:
    """The step that is starting, and whether under asyncio. LangChain gives a callback only its description."""
    frame = inspect.currentframe()
    while frame:
        code = frame.f_code
        has_self = "self" in code.co_varnames[:1] + code.co_freevars
        is_comprehension = code.co_name.startswith("<")  # whose frame is not that of a coroutine, even inside one
        if has_self and not is_comprehension and isinstance(step := frame.f_locals.get("self"), Runnable):
            return step, bool(code.co_flags & _ASYNC_CODE)
        frame = frame.f_back
    return None, False
