"""Finds what a provider's response used, in the whole of it or in the events of its stream."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from runcap_metering.fields import is_name, items_in, object_in, objects_in, text_in
from runcap_metering.formats import format_of
from runcap_metering.usage import Json

_USAGE = ("usage", "usageMetadata", "usage_metadata")
_WRAPPERS = ("response", "message", "interaction", "x_groq", "modelOutput", "result", "body")
_MOST_WRAPPERS = 3
_LAST_EVENTS = (
    *("message_stop", "response.completed", "response.incomplete", "response.failed", "response.done"),
    *("interaction.complete", "interaction.completed"),
)
_STREAM_EVENTS = ("message_", "content_block", "ping", "response.", "interaction.", "content.", "step.")
_BEDROCK_EVENTS = ("messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop")
_OUTPUT_LIMIT_REACHED = ("length", "max_tokens", "max_output_tokens", "MAX_TOKENS")
_OUTPUT_FIELDS = {
    "prompt_tokens": "completion_tokens",
    "promptTokenCount": "candidatesTokenCount",
    "prompt_token_count": "candidates_token_count",
}
_OUTPUTS = (*_OUTPUT_FIELDS.values(), "output_tokens", "outputTokens", "total_output_tokens", "responseTokenCount")
_TOTALS = ("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")
_TEXT_FIELDS = (
    *("content", "text", "refusal", "arguments", "partial_json"),
    *("thinking", "reasoning", "reasoning_content", "transcript"),
)
_TOOL_CALLS = {
    "web_search_call": "web_search",
    "file_search_call": "file_search",
    "code_interpreter_call": "code_interpreter",
    "image_generation_call": "image_generation",
}


def response_in(document: Json) -> Json:
    """Events, agents' lines and the lines of a batch's results wrap the response."""
    for _ in range(_MOST_WRAPPERS):
        # Bedrock's last event is called metadata. Elsewhere that field is the caller's own.
        wrappers = ("metadata",) if objects_in(object_in(document, "metadata"), "usage") else _WRAPPERS
        if objects_in(document, *_USAGE) or not (inner := objects_in(document, *wrappers)):
            break
        document = inner[0]
    return document


def id_of(document: Json) -> str | None:
    return text_in(response_in(document), "id", "responseId", "response_id") or text_in(document, "id")


def is_stream_event(document: Json) -> bool:
    return (
        (text_in(document, "type", "event_type") or "").startswith(_STREAM_EVENTS)
        or text_in(document, "object") == "chat.completion.chunk"
        or any("delta" in choice for choice in items_in(document, "choices"))
        or not document.keys().isdisjoint(_BEDROCK_EVENTS)
    )


def digest(text: str) -> bytes:
    return hashlib.sha1(text.encode(errors="surrogatepass"), usedforsecurity=False).digest()


class Response:
    """One response, as far as it has been read. It keeps no text, so its size does not grow with the answer's."""

    def __init__(self, choices: int = 1) -> None:
        self.choices = choices
        self.id: str | None = None
        self.model: str | None = None
        self.ended = False  # the stream's last event has come
        self.is_pending = False  # the provider goes on with it in the background
        self.reached_output_limit = False
        self.text_bytes = self._counted_text_bytes = 0
        self.item_ids: set[str] = set()
        self._usage: Json = {}
        self._usage_by_choice: dict[object, Json] = {}
        self._beside_usage: Json = {}
        self._is_of_a_batch = False
        self._finished_choices = 0
        self._texts: dict[object, Any] = defaultdict(lambda: hashlib.sha1(usedforsecurity=False))

    @property
    def is_whole(self) -> bool:
        """Whether the answer has ended. Its usage may be still to come."""
        return self.ended or self._finished_choices >= self.choices

    @property
    def usage(self) -> Json:
        """With what the response says beside it that bears on the cost, so that the formats need nothing else."""
        usage = self._usage or _of_all_choices(list(self._usage_by_choice.values()))
        return self._beside_usage | usage if usage else {}

    @property
    def is_undercounted(self) -> bool:
        """Whether its usage cannot be all: text came after the last figure for the output, or nothing went in."""
        usage = self.usage
        has_no_input = any(usage.get(name) == 0 for name in _OUTPUT_FIELDS)
        return self.text_bytes > self._counted_text_bytes or (has_no_input and self.text_bytes > 0)

    @property
    def text_digests(self) -> set[bytes]:
        return {text.digest() for text in self._texts.values()}

    def report(self) -> Json:
        """The fields of a usage report."""
        usage = self.usage
        batch = {"batch": True} if self._is_of_a_batch else {}
        return {"format": format_of(usage), "usage": usage, "model": self.model, **batch}

    def report_with_output(self, tokens: int) -> Json:
        """For a response that broke off, whose own figure for its output is too low."""
        usage = self.usage
        name = next((output for input, output in _OUTPUT_FIELDS.items() if input in usage), "output_tokens")
        given = usage.get(name)
        return self.report() | {"usage": usage | {name: max(tokens, given) if isinstance(given, int) else tokens}}

    def read(self, document: Json) -> None:
        """Takes the whole response, or the next event of its stream."""
        response = response_in(document)
        self.id = self.id or id_of(document)
        for holder in (document,) if response is document else (document, response):
            self._read_names(holder)
            for usage in objects_in(holder, *_USAGE):
                _merge(self._usage, usage)
        self._read_answer(document, response)
        if any(map(_counts_output, _usages_in(document, response))):
            self._counted_text_bytes = self.text_bytes
        self.ended |= text_in(document, "type", "event_type") in _LAST_EVENTS
        self._is_of_a_batch |= response is not document and _is_a_batchs_result(document)

    def _read_names(self, holder: Json) -> None:
        metadata = object_in(holder, "response_metadata")  # LangChain's
        model = text_in(holder, "model", "modelVersion", "model_version") or text_in(metadata, "model_name", "model")
        self.model = model if is_name(model) else self.model
        if is_name(tier := text_in(holder, "service_tier") or text_in(metadata, "service_tier")):
            self._beside_usage["service_tier"] = tier
        if status := text_in(holder, "status"):
            self.is_pending = status in ("queued", "in_progress")

    def _read_answer(self, document: Json, response: Json) -> None:
        delta = document.get("delta")
        if isinstance(delta, str):  # Responses, whose last event repeats the text
            self.text_bytes += len(delta.encode(errors="replace"))
        elif isinstance(delta, dict):
            self._read_text(delta, document.get("index"))
            self._read_stop(text_in(delta, "stop_reason"))
        self._read_text(object_in(object_in(document, "contentBlockDelta"), "delta"), None)
        self._read_stop(text_in(object_in(document, "messageStop") or response, "stop_reason", "stopReason"))
        self._read_stop(text_in(object_in(response, "incomplete_details"), "reason"))
        for index, block in enumerate(items_in(response, "content")):
            self._read_text(block, index)
        for choice in items_in(document, "choices") or items_in(response, "choices"):
            self._read_choice(choice)
        for candidate in items_in(response, "candidates"):
            self._read_candidate(candidate)
        if output := items_in(response, "output"):
            self._read_output(response, output)

    def _read_choice(self, choice: Json) -> None:
        index = str(choice.get("index"))
        message = object_in(choice, "delta", "message") or choice
        self._read_text(message, index)
        for place, call in enumerate(items_in(message, "tool_calls")):
            self._read_text(object_in(call, "function"), (index, str(call.get("index", place))))
        for usage in objects_in(choice, "usage"):
            _merge(self._usage_by_choice.setdefault(index, {}), usage)
        self._read_stop(text_in(choice, "finish_reason"))

    def _read_candidate(self, candidate: Json) -> None:
        for part in items_in(object_in(candidate, "content"), "parts"):
            self._read_text(part, candidate.get("index"))
        grounding = object_in(candidate, "groundingMetadata", "grounding_metadata")
        if isinstance(queries := grounding.get("webSearchQueries") or grounding.get("web_search_queries"), list):
            searches = len({query for query in queries if query and isinstance(query, str)})
            self._beside_usage["grounding_tool_count"] = [{"type": "google_search", "count": searches}]
        self._read_stop(text_in(candidate, "finishReason", "finish_reason"))

    def _read_output(self, response: Json, output: list[Json]) -> None:
        """The items of a Responses answer. Its `tool_usage` says what was billed, but may be left out."""
        calls: Counter[str] = Counter()
        for index, item in enumerate(output):
            self.item_ids.add(text_in(item, "id") or "")
            for place, holder in enumerate([item, *items_in(item, "content")]):
                self._read_text(holder, (index, place))
            tool = _TOOL_CALLS.get(text_in(item, "type") or "")
            if tool and text_in(object_in(item, "action"), "type") in (None, "search"):  # opening a page is free
                calls[tool] += 1
        billed = object_in(response, "tool_usage")
        tools = {tool: {"num_requests": count} for tool, count in calls.items()} | billed
        if object_in(billed, "image_gen").get("total_tokens"):
            tools.pop("image_generation", None)
            drawn_by = (
                tool.get("model") for tool in items_in(response, "tools") if tool.get("type") == "image_generation"
            )
            tools["image_gen"] = billed["image_gen"] | {"model": next(drawn_by, None)}
        if tools:
            self._beside_usage["tool_usage"] = tools

    def _read_text(self, holder: Json, place: object) -> None:
        for name in _TEXT_FIELDS if holder else ():
            if isinstance(text := holder.get(name), str) and text:
                encoded = text.encode(errors="surrogatepass")
                self.text_bytes += len(encoded)
                self._texts[name, str(place)].update(encoded)

    def _read_stop(self, reason: str | None) -> None:
        if reason:
            self._finished_choices += 1
            self.reached_output_limit |= reason in _OUTPUT_LIMIT_REACHED


def _usages_in(document: Json, response: Json) -> Iterator[Json]:
    for holder in (document, response, *items_in(document, "choices")):
        yield from objects_in(holder, *_USAGE)


def _counts_output(usage: Json) -> bool:
    """A total may stand for the output, but not one that is only the input."""
    inputs = sum(filter(None, (n for name in (*_OUTPUT_FIELDS, "input_tokens") if type(n := usage.get(name)) is int)))
    return any(
        type(value) in (int, float) and value > (inputs if name in _TOTALS else 0)
        for name, value in usage.items()
        if name in _TOTALS or name in _OUTPUTS
    )


def _is_a_batchs_result(line: Json) -> bool:
    """By the whole of each provider's shape, since a program's own log may wrap a response too."""
    response = object_in(line, "response")
    if "usageMetadata" in response:  # the Gemini API's, or Vertex's
        return line.keys() == {"key", "response"} or line.keys() >= {"request", "processed_time"}
    if "custom_id" in line:  # OpenAI's, or Anthropic's
        return response.keys() >= {"status_code", "body"} or object_in(line, "result").get("type") == "succeeded"
    return line.keys() >= {"modelInput", "modelOutput"}  # Bedrock's


def _merge(usage: Json, later: Json) -> None:
    """A stream repeats growing figures, and sends null or zero for those that have not changed."""
    for name, value in later.items():
        if isinstance(value, dict) and isinstance(usage.get(name), dict):
            usage[name] = usage[name] | {key: each for key, each in value.items() if each}
        elif value or (value is not None and name not in usage):
            usage[name] = value


def _of_all_choices(usages: list[Json]) -> Json:
    """Some servers give each choice its own usage. They share the prompt."""
    outputs = [usage.get("completion_tokens") for usage in usages]
    if len(usages) > 1 and all(isinstance(output, int) for output in outputs):
        return usages[0] | {"completion_tokens": sum(filter(None, outputs)), "total_tokens": None}
    return usages[0] if usages else {}
