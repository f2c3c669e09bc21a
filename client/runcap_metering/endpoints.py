"""Which of a provider's endpoints can be counted, which are free, and which spend in a way that cannot be counted."""

import re
from typing import Literal, NamedTuple
from urllib.parse import unquote

Api = Literal["chat", "completions", "responses", "compaction", "embeddings", "messages"]

# Azure, Vertex and Bedrock name the model in the path.
_DEPLOYMENT = r"(?:/deployments/(?P<model>[^/]+))?"
_COUNTED: dict[Api, re.Pattern[str]] = {
    "chat": re.compile(rf"{_DEPLOYMENT}/chat/completions$"),
    "completions": re.compile(rf"{_DEPLOYMENT}/completions$"),
    "embeddings": re.compile(rf"{_DEPLOYMENT}/embeddings$"),
    "responses": re.compile(r"/responses$"),
    "compaction": re.compile(r"/responses/compact$"),
    "messages": re.compile(
        r"(?:/v1|^)/messages$"
        r"|/models?/(?!count-tokens)(?P<model>.+)(?::(?:streamR|r)awPredict|/invoke(?:-with-response-stream)?)$"
    ),
}
_STORED_RESPONSE = re.compile(r"/responses/(?P<id>(?!input_tokens$|compact$)[^/]+)(?:/cancel)?$")
# Ending or counting something is free whatever it is.
_FREE_ENDING = re.compile(
    r"/(?:cancel|archive|pause|hangup|reject|count[_-]tokens(?::rawPredict)?|input_tokens|token|chat/completions/[^/]+)$"
)
# Each has the name by which a caller can allow it.
_SPENDING = re.compile(
    r"/(?:(?P<realtime>realtime|live)|(?P<batches>batches)|(?P<images>images)|(?P<audio>audio)|(?P<videos>videos)"
    r"|(?P<sessions>sessions|automations|dreams|deployments/[^/]+/(?:run|unpause)$|deployments$)|(?P<runs>runs)"
    r"|(?P<fine_tuning>fine_tuning)|(?P<decisions>decisions))(?=/|$)"
)
_FREE = re.compile(
    r"/(?:agents|assistants|compliance|containers|deployments(?=/[^/]+$)|content_provenance_checks|conversations|environments|evals|files|memory_stores|moderations"
    r"|organizations?|projects/[^/]+/(?:groups|roles|users)|skills|threads|tunnels|uploads|user_profiles|vaults"
    r"|vector_stores|webhook_endpoints)(?=/|$)"
)


class Counted(NamedTuple):
    api: Api
    model: str | None


class Uncounted(NamedTuple):
    name: str


class StoredResponse(NamedTuple):
    """Fetches or cancels a response, which is how the usage of a background one arrives."""

    id: str


def root_of(path: str) -> str:
    """The start of a path, which some hosts need to tell whose model it is. The rest may be private."""
    return "/".join(path.split("/")[: 6 if path.startswith("/client/v4/") else 2])  # Cloudflare's holds the account


def classify(method: str, path: str) -> Counted | Uncounted | StoredResponse | None:
    """None if the request is free. An endpoint that is not known is not taken to be free."""
    if method in ("GET", "POST") and (stored := _STORED_RESPONSE.search(path)):
        return StoredResponse(unquote(stored["id"]))
    if method != "POST":
        return None
    for api, pattern in _COUNTED.items():
        if match := pattern.search(path):
            model = match.groupdict().get("model")
            return Counted(api, model and unquote(model))
    if _FREE_ENDING.search(path):
        return None
    if spending := _SPENDING.search(path):
        return Uncounted(spending.lastgroup or "")
    return None if _FREE.search(path) else Uncounted(path.rstrip("/").rpartition("/")[2])
