"""Meters a LangChain model, which holds separate SDK clients for its blocking and its asyncio calls."""

from typing import Any, NoReturn

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableGenerator, RunnableLambda
from langchain_core.runnables.configurable import RunnableConfigurableAlternatives
from pydantic import BaseModel

from runcap_client.metering import sdks
from runcap_client.metering.settings import Meter

# ChatAnthropic has only private names for its clients, so the extra in pyproject.toml bounds its version.
_SYNC_CLIENTS = ("client", "root_client", "_client")
_ASYNC_CLIENTS = ("async_client", "root_async_client", "_async_client")
_CLIENTS = _SYNC_CLIENTS + _ASYNC_CLIENTS
# ChatAnthropic makes each client when it is first used, unless it was given one, from the HTTP client beside it.
_MADE_FROM = {"_client": ("client", "http_client"), "_async_client": ("async_client", "http_async_client")}


def metered(runnable: Any, meter: Meter) -> Any:
    copy = _with_models_metered(runnable, meter)
    if copy is runnable:
        _refuse(runnable, "it finds no model there")
    return copy


def has_metered_client(model: Any, names: tuple[str, ...] = _CLIENTS) -> bool:
    return any(_held(model, names))


def is_half_metered(model: Any, *, is_async: bool) -> bool:
    """Whether the model was given a metered client, and yet a call of this kind would go through another."""
    names = _ASYNC_CLIENTS if is_async else _SYNC_CLIENTS
    if not any(name in vars(model) for name in names):  # it has no such pair of clients
        return False
    return has_metered_client(model) and not all(_held(model, names) or [False])


def _held(model: Any, names: tuple[str, ...]) -> list[bool]:
    """Whether each client that the model holds is metered. It runs no property, which might make a connection."""
    held = [vars(model).get(name) for name in names]
    sent_by = [vars(model).get(_MADE_FROM[name][1]) for name in names if name in _MADE_FROM]
    found = [sdks.is_metered(sdks.http_client_of(sdk)) for sdk in map(_sdk_of, held) if sdk is not None]
    return found or [True for http in sent_by if sdks.is_metered(http)]


def _sdk_of(client: Any) -> Any:
    """A model holds either an SDK's client or a part of one, such as `chat.completions`."""
    owner = getattr(client, "_client", None)
    return owner if sdks.package_of(owner) else client


def _with_models_metered(value: Any, meter: Meter) -> Any:
    """Returns the value itself if there is no model in it."""
    if type(value) in (list, tuple):
        items = [_with_models_metered(item, meter) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    if type(value) is dict:
        changes = _changes(value, meter)
        return value | changes if changes else value
    if not isinstance(value, Runnable | Embeddings) or isinstance(value, RunnableGenerator):
        return value
    if isinstance(value, RunnableLambda):
        if _changes(dict(enumerate(value.deps)), meter):
            _refuse(value, "its function calls a model")
        return value
    if isinstance(value, BaseRetriever) or not isinstance(value, BaseModel):
        _refuse(value, "it cannot reach the models there")
    if isinstance(value, BaseLanguageModel | Embeddings) or hasattr(type(value), "_client"):
        return _metered_model(value, meter)
    if isinstance(value, RunnableConfigurableAlternatives) and any(map(callable, value.alternatives.values())):
        _refuse(value, "a function makes one of its alternatives")
    changes = _changes({name: getattr(value, name) for name in type(value).model_fields}, meter)
    return value.model_copy(update=changes) if changes else value


def _changes(parts: dict[Any, Any], meter: Meter) -> dict[Any, Any]:
    return {name: new for name, old in parts.items() if (new := _with_models_metered(old, meter)) is not old}


def _metered_model(model: Any, meter: Meter) -> Any:
    clients = {name: client for name in _CLIENTS if (client := getattr(model, name, None)) is not None}
    if not clients or not all(sdks.package_of(_sdk_of(client)) for client in clients.values()):
        _refuse_model(model)
    changes = {name: _metered_client(client, meter) for name, client in clients.items()}
    for name, (given, http) in _MADE_FROM.items():
        if name in changes and given not in changes and http in vars(model):
            changes[http] = sdks.http_client_of(changes[name])  # configurable_fields copies only the fields
    copy = model.model_copy()
    vars(copy).update(changes)
    if any(getattr(copy, name) is not client for name, client in changes.items()):  # a property makes its own
        _refuse_model(model)
    return copy


def _metered_client(client: Any, meter: Meter) -> Any:
    sdk = _sdk_of(client)
    copy = sdks.metered(sdk, meter)
    return copy if sdk is client else type(client)(copy)


def _refuse(value: Any, reason: str) -> NoReturn:
    raise TypeError(
        f"meter() cannot meter a {type(value).__name__}: {reason}. "
        "Give each model to meter() first, and build this from the copies."
    )


def _refuse_model(model: Any) -> NoReturn:
    raise TypeError(
        f"meter() cannot meter a {type(model).__name__}: it holds no OpenAI or Anthropic client that can be replaced. "
        "Leave it out of meter(), and count its calls with run.call()."
    )
