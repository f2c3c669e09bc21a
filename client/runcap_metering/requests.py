"""What an LLM request can use at most, and the edits that hold it to what was reserved."""

import json
import re
from typing import Any

from runcap_metering.endpoints import Api
from runcap_metering.fields import items_in, object_in, text_in
from runcap_metering.formats.openai import always_searches
from runcap_metering.prompts import TOOLS_PROMPT, Prompt
from runcap_metering.usage import MOST_TOKENS, Json, Terms

# Wanted for a request that sets no limit, until the provider has said what its model can write.
OUTPUT_WITHOUT_A_LIMIT = 128_000
LEAST_OUTPUT = 1024
# Tools that the provider runs have no bound. This much is reserved for them.
TOOL_CALLS_ALLOWANCE, TOOL_INPUT_ALLOWANCE = 5, 20_000
# How fast a model may think where nobody sees it.
UNSEEN_TOKENS_A_SECOND = 300

_COMPACTION_OUTPUT = 16_000
_SERVER_PROMPT = 256
_OPENAIS_LONGEST_EMBEDDED = 8192  # it refuses a longer input
_LIMIT_FIELDS: dict[Api, tuple[str, ...]] = {
    "chat": ("max_completion_tokens", "max_tokens"),
    "completions": ("max_tokens",),
    "responses": ("max_output_tokens",),
    "messages": ("max_tokens",),
}
_OPENAIS_HOST = re.compile(r"https://[^/]*(?:\.openai\.com|\.azure\.com|\.azure-api\.net)(?:[:/]|$)")
_ANTHROPICS_HOST = "https://api.anthropic.com"
_AZURES_HOST = re.compile(r"https://[^/]*\.azure\.com(?:[:/]|$)")
_SERVER_TOOL = re.compile(
    r"web_search|web_fetch|x_search|file_search|code_interpreter|code_execution|image_generation|mcp|advisor"
    r"|tool_search|programmatic|browser_search"
)
_COUNTED_FIELDS: dict[Api, tuple[str, ...]] = {
    "messages": (
        *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "mcp_servers"),
        *("context_management", "cache_control", "anthropic_version"),
    ),
    "responses": (
        *("model", "input", "instructions", "tools", "tool_choice", "text", "reasoning", "truncation"),
        *("conversation", "previous_response_id", "parallel_tool_calls"),
    ),
}


class Request:
    def __init__(self, api: Api, body: Json, origin: str, model_in_path: str | None = None) -> None:
        """`origin` is the provider's URL, which tells whose prices apply."""
        self.api, self.body, self.origin = api, body, origin
        self.model = text_in(body, "model") or model_in_path or "unnamed"
        self.is_priced_by_its_id = "bedrock-runtime" in origin and not self.model.startswith("arn:")
        longest = _OPENAIS_LONGEST_EMBEDDED if _is_openais_embedding(origin, self.model) else MOST_TOKENS
        self.prompt = Prompt(body, _image_tokens(api, self.model), longest if api == "embeddings" else None)
        self.choices = _number(body, "n", 1) * _prompts(api, body)
        # How many answers the provider writes. With `best_of` it returns fewer.
        self._answers = max(self.choices, _number(body, "best_of", 1) * _prompts(api, body))
        self._limits = [name for name in _LIMIT_FIELDS.get(api, ()) if _number(body, name, -1) >= 0]

    @property
    def terms(self) -> Terms:
        tier = "fast" if self.body.get("speed") == "fast" else text_in(self.body, "service_tier")
        return Terms(self.origin, None if tier == "auto" else tier, False, text_in(self.body, "inference_geo"))

    @property
    def possible_terms(self) -> Terms:
        """Until an answer shows them, the account's defaults may be dearer than the standard ones."""
        return Terms(
            service_tier="auto" if _OPENAIS_HOST.match(self.origin) else None,
            inference_geo="auto" if self.origin.startswith(_ANTHROPICS_HOST) else None,
        )

    def is_answered_by(self, model: str) -> bool:
        """Whether every such request is answered by this model. A gateway's fallback or a router may change."""
        return model.startswith(self.model) or bool(_AZURES_HOST.match(self.origin) and "router" not in self.model)

    def unfinished_usage(self, input: int, output: int) -> Json:
        """In OpenAI's format, for a call that reported nothing. It may have written all of its input to the cache."""
        features = self.features
        lifetime = "ephemeral_1h_input_tokens" if self.api == "messages" else "ttl_12h_tokens"
        details: Json = {"cache_write_tokens": input} if "cache_write" in features else {}
        if "long_cache_write" in features:
            details["cache_write_tokens_details"] = {lifetime: input}
        return {"prompt_tokens": input, "completion_tokens": output, "prompt_tokens_details": details}

    @property
    def features(self) -> list[str]:
        """What it uses that has a dearer rate."""
        lifetimes = {*self.prompt.cache_lifetimes}
        if self.api != "messages":  # OpenAI caches without being asked
            lifetimes.add(str(object_in(self.body, "prompt_cache_options").get("ttl", "5m")))
        uses = {
            "cache_write": bool(lifetimes),
            "long_cache_write": any(lifetime.endswith("h") for lifetime in lifetimes),
            "audio": self.prompt.has_audio or bool(self.body.get("audio")),
        }
        return [feature for feature, is_used in uses.items() if is_used]

    @property
    def runs_tools(self) -> bool:
        """Whether the provider may do more for it than run the model once."""
        body = self.body
        return bool(
            any(map(_is_server_tool, items_in(body, "tools")))
            or any(body.get(name) for name in ("mcp_servers", "fallbacks"))
            or "web_search_options" in body
            or always_searches(self.model)
            or self.api == "compaction"
            or self._edits_context("compact")
        )

    @property
    def server_prompt(self) -> int:
        """An allowance for the system prompt that an open model's chat template may add."""
        is_first_party = _OPENAIS_HOST.match(self.origin) or self.origin.startswith(_ANTHROPICS_HOST)
        return 0 if is_first_party or self.api == "embeddings" else _SERVER_PROMPT

    @property
    def shows_its_size(self) -> bool:
        """False if the provider may leave some of the input out, and so count less than a later call will."""
        return not (self.body.get("truncation") == "auto" or self._edits_context("compact", "clear_tool"))

    def _edits_context(self, *kinds: str) -> bool:
        edits = items_in(self.body, "context_management") or items_in(
            object_in(self.body, "context_management"), "edits"
        )
        return any(str(edit.get("type")).startswith(kinds) for edit in edits)

    @property
    def sets_no_limit(self) -> bool:
        return self.api in _LIMIT_FIELDS and not self._limits

    def wanted_output(self, models_most: int | None = None) -> int:
        """`models_most` is what the model is known to write at most."""
        if self._limits:
            return int(max(self.body[name] for name in self._limits)) * self._answers
        if self.api not in _LIMIT_FIELDS:
            return _COMPACTION_OUTPUT if self.api == "compaction" else 0
        default = 16 if self.api == "completions" and _OPENAIS_HOST.match(self.origin) else OUTPUT_WITHOUT_A_LIMIT
        return min(default, models_most or default) * self._answers

    def least_output(self, wanted: int) -> int:
        if self.api not in _LIMIT_FIELDS:
            return wanted
        return min(LEAST_OUTPUT * (2 if self._thinking_budget else 1) * self._answers, wanted)

    @property
    def _thinking_budget(self) -> int:
        return _number(object_in(self.body, "thinking"), "budget_tokens", 0)

    def stays_within(self, output: int, models_most: int | None) -> bool:
        if self.sets_no_limit:
            return models_most is not None and models_most * self._answers <= output
        return self.wanted_output() <= output

    def held_to(self, output: int, *, newer_field: bool = False) -> Json:
        """The fields to change, so that it writes no more than this."""
        limit = output // self._answers
        if self.sets_no_limit:
            # OpenAI's newer models refuse the older field, and many compatible servers ignore the newer one.
            is_openais = newer_field or _OPENAIS_HOST.match(self.origin)
            return {_LIMIT_FIELDS[self.api][0 if is_openais else -1]: limit}
        changes: Json = {name: limit for name in self._limits if self.body[name] > limit}
        # The budget must stay under the limit, unless thinking is interleaved. A new budget misses the cache.
        if changes and limit <= self._thinking_budget < self.wanted_output():
            changes["thinking"] = self.body["thinking"] | {"budget_tokens": limit - LEAST_OUTPUT}
        return changes

    def asking_for_usage(self) -> Json:
        """The fields to change, since a Chat Completions stream has no usage unless it is asked for."""
        options = object_in(self.body, "stream_options")
        if self.api in ("chat", "completions") and self.body.get("stream") and not options.get("include_usage"):
            return {"stream_options": options | {"include_usage": True}}
        return {}

    @property
    def may_be_counted(self) -> bool:
        return self.api in _COUNTED_FIELDS or (self.api == "chat" and not self.prompt.has_audio)

    def token_count_request(self, path: str) -> tuple[str, Json] | None:
        """The path and body that ask the provider how long the input is, if it may have a way."""
        body = {name: self.body[name] for name in _COUNTED_FIELDS.get(self.api, ()) if self.body.get(name) is not None}
        if self.api == "responses":
            return None if self.body.get("prompt") else (f"{path}/input_tokens", body)
        if self.api == "messages" and path.endswith("/messages"):
            return None if object_in(self.body, "thread").get("type") == "continue" else (f"{path}/count_tokens", body)
        if self.api == "messages" and path.endswith("awPredict"):
            return f"{path.rpartition('/')[0]}/count-tokens:rawPredict", body | {"model": self.model}
        if self.api == "chat":
            # It has no count of its own. Its JSON, as text, is longer than what the model reads.
            fields = ("tools", "functions", "response_format")
            media: list[Json] = []
            messages = [_without_media(message, media) for message in items_in(self.body, "messages")]
            text = json.dumps([messages, *(self.body.get(name) for name in fields)], ensure_ascii=False)
            content = [{"type": "input_text", "text": text}, *media]
            root = path.removesuffix("/chat/completions")
            count_request = {"model": self.model, "input": [{"role": "user", "content": content}]}
            return f"{root}/responses/input_tokens", count_request
        return None

    @property
    def uncounted_input(self) -> int:
        """What the provider's count leaves out."""
        return TOOLS_PROMPT if self.api == "chat" and self.body.get("tools") else 0


def edited(content: bytes, body: Json, changes: Json) -> bytes:
    """`content` is the JSON of `body`. New fields are appended, which is far quicker than writing it all again."""
    if body and body.keys().isdisjoint(changes):
        return b"%b,%b" % (content.rstrip()[:-1], _json(changes)[1:])
    return _json(body | changes)


def _json(value: Json) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _without_media(message: Json, media: list[Json]) -> Json:
    """Moves a chat message's images and files to `media`, in the form that the Responses API gives them."""
    rest = []
    for part in items_in(message, "content"):
        if image := object_in(part, "image_url"):
            media.append({"type": "input_image", "image_url": image.get("url"), "detail": image.get("detail", "auto")})
        elif file := object_in(part, "file"):
            media.append({"type": "input_file", **file})
        elif str(part.get("type")).endswith("_url"):
            media.append(part)  # for the provider to count, or to refuse
        else:
            rest.append(part)
    return message | {"content": rest} if isinstance(message.get("content"), list) else message


def _is_server_tool(tool: Json) -> bool:
    kind = str(tool.get("type"))
    if kind == "shell":
        return str(object_in(tool, "environment").get("type")).startswith("container")
    return bool(_SERVER_TOOL.match(kind)) and tool.get("execution") != "client"


def _is_openais_embedding(origin: str, model: str) -> bool:
    """Azure also hosts other makers' models, which take longer inputs."""
    return bool(_OPENAIS_HOST.match(origin)) and model.startswith("text-embedding-")


def _image_tokens(api: Api, model: str) -> int:
    """The most for one image, which providers scale down to a size of their own."""
    if api == "messages":
        return 6000
    return 50_000 if "4o-mini" in model else 12_000


def _number(body: Json, name: str, least: int) -> int:
    value = body.get(name)
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return max(int(value), least) if is_whole else least  # type: ignore[arg-type]


def _prompts(api: Api, body: Json) -> int:
    """The older Completions API takes several prompts, each a text or a list of tokens."""
    prompts: Any = body.get("prompt") if api == "completions" else None
    return len(prompts) if isinstance(prompts, list) and prompts and not isinstance(prompts[0], int) else 1
