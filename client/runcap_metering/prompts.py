"""Bounds the input of a request: by its bytes, and more closely by what earlier calls showed about the same text."""

import itertools
import threading
from collections import Counter, deque
from typing import Any, NamedTuple

from runcap_metering.fields import object_in
from runcap_metering.responses import Response, digest
from runcap_metering.usage import Count, Json

# What a file or a stored conversation is taken to hold if the provider cannot be asked.
UNKNOWN_SIZE_ALLOWANCE = 100_000
# Providers add a prompt of their own that explains tool use, and one for each tool that they define.
TOOLS_PROMPT, _DEFINED_TOOL_PROMPT = 1000, 1500
_TOOLSET_PROMPT = 10_000
_CHAT_TEMPLATE = 16
_START_AND_END_TOKENS = 2
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_LOW_DETAIL_SHARE = 16
_LINKS = ("video_url", "audio_url", "document_url", "input_video")
_FILES = ("file", "input_file", "base64", "url")
# No audio format takes as few bytes for a token.
_AUDIO_BYTES_FOR_A_TOKEN = 32
_NOT_PROMPT = frozenset(("metadata", "stream_options", "user", "safety_identifier", "prompt_cache_key", "model"))
_LONGEST_PLAIN_KEY = 40
_REMEMBERED_CALLS, _COMPARED_CALLS, _REMEMBERED_IDS = 64, 4, 4096
_serial_numbers = itertools.count()


class Bound(NamedTuple):
    tokens: int
    slack: int  # how many of them the provider's own count might take off
    is_sure: bool  # false if the request refers to something whose size is not known


class Prompt:
    """A request's input, as the pieces of text and media in it. No token is shorter than a byte."""

    def __init__(self, body: Json, image_tokens: int, longest_embedded: int | None = None) -> None:
        """`longest_embedded` is given for embeddings: the most tokens that the provider accepts in one input."""
        self.has_audio = self.has_media = False
        self.cache_lifetimes: set[str] = set()
        self._image_tokens = image_tokens
        self._keys: list[Any] = []
        # The most tokens in each piece, or None if only the provider knows.
        self.sizes: dict[Any, int | None] = {}
        # Tokens that count in full, whatever earlier calls held.
        self.fixed = _CHAT_TEMPLATE
        for name, value in body.items():
            if name == "input" and longest_embedded:
                self._add_embedded(value, longest_embedded)
            elif name not in _NOT_PROMPT and isinstance(value, str | list | dict):
                self._add_field(name, value)
        self._note_cache(body)
        self.pieces = Counter(self._keys)
        del self._keys
        for key in self.pieces.keys() - self.sizes.keys():
            self.sizes[key] = len(key.encode(errors="replace")) + 1

    def _add_field(self, name: str, value: Any) -> None:
        if name == "previous_response_id":
            self._add_unsized("response", value)
        elif name == "thread" and isinstance(value, dict) and "previous_message_id" in value:
            self._add_unsized("response", value["previous_message_id"])
        elif name == "conversation" or (name == "prompt" and isinstance(value, dict)):
            self._add_unsized("stored", next(_serial_numbers))  # it can grow, so an earlier call's size is no bound
            self._add(value)
        elif name == "tools" and isinstance(value, list):
            self._add_tools(value)
        else:
            self._add({name: value})

    def _add_embedded(self, inputs: Any, longest: int) -> None:
        """Each input is a text or a list of token ids, which is what LangChain sends."""
        is_several = isinstance(inputs, list) and inputs and not isinstance(inputs[0], int)
        for each in inputs if is_several else [inputs]:
            if isinstance(each, str):
                self._add_sized(digest(each), min(_bytes_in(each), longest) + _START_AND_END_TOKENS)
            elif isinstance(each, list) and all(type(token) is int for token in each):
                self.fixed += len(each) + _START_AND_END_TOKENS
            else:
                self._add(each)

    def _add_tools(self, tools: list[Any]) -> None:
        self._add_sized(("tools", ""), TOOLS_PROMPT if tools else 0)
        for tool in tools:
            if isinstance(tool, dict):
                self._note_cache(tool)
            kind = str(tool.get("type") or "function") if isinstance(tool, dict) else "function"
            if kind not in ("function", "custom", "namespace"):
                self._add_sized(("tool", kind), _TOOLSET_PROMPT if "toolset" in kind else _DEFINED_TOOL_PROMPT)
            if isinstance(tool, dict) and tool.get("defer_loading"):  # an earlier call may not have loaded it
                self.fixed += len(ascii(tool))
            else:
                self._add(tool, is_plain=True)

    def _add(self, value: Any, is_plain: bool = False) -> None:
        keys, pending = self._keys, [value]
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind is str:
                if len(value) <= _LONGEST_PLAIN_KEY:
                    keys.append(value)
                else:
                    self._add_sized(digest(value), (len(value) if value.isascii() else _bytes_in(value)) + 1)
            elif kind is dict:
                if is_plain or not self._add_special(value):
                    keys += value
                    pending += value.values()
            elif kind is list:
                pending += value
            else:
                keys.append(str(value))

    def _add_special(self, value: Json) -> bool:
        """Media is charged by its pixels, pages or seconds, and a reference by what it refers to."""
        if "cache_control" in value:
            self._note_cache(value)
        kind = value.get("type")
        if kind == "tool_use":  # its arguments are the model's own JSON, which may look like anything
            self._add(value, is_plain=True)
            return True
        if kind in _IMAGES and not value.keys().isdisjoint(("source", "image_url", "file_id")):
            self._add_sized(_identity(value), self._image_tokens // (_LOW_DETAIL_SHARE if _is_low_detail(value) else 1))
        elif kind == "input_audio":
            self.has_audio = True
            self._add_sized(_identity(value), len(str(value)) // _AUDIO_BYTES_FOR_A_TOKEN + 1)
        elif kind in _LINKS or (
            kind in _FILES and not value.keys().isdisjoint(("file", "file_id", "file_data", "file_url", "data", "url"))
        ):
            self._add_unsized("file", _identity(value))
        elif kind == "item_reference" or (kind == "reasoning" and "id" in value and not value.get("encrypted_content")):
            self._add_unsized("item", value.get("id"))
        else:
            return False
        self.has_media = True
        return True

    def _note_cache(self, holder: Json) -> None:
        if isinstance(cache := holder.get("cache_control"), dict):
            self.cache_lifetimes.add(str(cache.get("ttl", "5m")))

    def _add_sized(self, key: object, size: int | None) -> None:
        self._keys.append(key)
        self.sizes[key] = size

    def _add_unsized(self, kind: str, name: object) -> None:
        self._add_sized((kind, str(name)), None)


def _is_low_detail(image: Json) -> bool:
    return "low" in (image.get("detail"), object_in(image, "image_url").get("detail"))


def _bytes_in(text: str) -> int:
    return len(text.encode(errors="replace"))


def _identity(media: Json) -> tuple[str, bytes]:
    return "media", digest(repr([value for name, value in media.items() if name != "cache_control"]))


class _EarlierCall(NamedTuple):
    model: str
    pieces: Counter[Any]
    input_tokens: int
    answer: set[bytes]  # the digests of its texts
    output_tokens: int


class History:
    """What the calls of one run have shown about the size of their conversations. Threads may share it."""

    def __init__(self) -> None:
        self._calls: deque[_EarlierCall] = deque(maxlen=_REMEMBERED_CALLS)
        self._sizes: dict[tuple[str, str], int] = {}
        self._lock = threading.Lock()

    def remember(self, model: str, prompt: Prompt, response: Response, count: Count) -> None:
        input, output = count.input_tokens, count.output_tokens or 0
        if not input:
            return
        with self._lock:
            self._calls.appendleft(_EarlierCall(model, prompt.pieces, input, response.text_digests, output))
            self._sizes |= {("item", item_id): _with_margin(output) for item_id in response.item_ids}
            self._sizes["response", response.id or ""] = input + _with_margin(output)
            while len(self._sizes) > _REMEMBERED_IDS:
                del self._sizes[next(iter(self._sizes))]

    def bound(self, model: str, prompt: Prompt, unseen: int = 0) -> Bound:
        """`unseen` is what the server may add to any prompt, which an earlier call's figure holds already."""
        with self._lock:
            earlier = [call for call in self._calls if call.model == model]
            unsized = {key: self._sizes.get(key) for key, size in prompt.sizes.items() if size is None}
        sizes = prompt.sizes | unsized
        if len(earlier) > _COMPARED_CALLS:  # the conversations that go side by side differ in their longest texts
            longest = sorted(sizes, key=lambda key: sizes[key] or 0)[-8:]
            earlier.sort(key=lambda call: -sum(sizes[key] or 0 for key in longest if key in call.pieces))
        nothing = _EarlierCall(model, Counter(), unseen, set(), 0)
        bounds = [_given(call, prompt, sizes) for call in (nothing, *earlier[:_COMPARED_CALLS])]
        return min(bounds, key=lambda bound: (not bound.is_sure, bound.tokens))


def _given(call: _EarlierCall, prompt: Prompt, sizes: dict[Any, int | None]) -> Bound:
    """What the earlier call's input held takes no more tokens than that did, and the same goes for its answer."""
    new, answer, is_sure = prompt.fixed, 0, True
    seen = call.pieces.get
    for key, times in prompt.pieces.items():
        if (times := times - seen(key, 0)) > 0:
            if (size := sizes[key]) is None:
                size, is_sure = UNKNOWN_SIZE_ALLOWANCE, False
            if key in call.answer:
                answer += size
                times -= 1
            new += size * times
    new += min(answer, _with_margin(call.output_tokens))
    # The earlier input may have held much that this one does not.
    has_dropped = not call.pieces.keys() <= prompt.pieces.keys()
    return Bound(call.input_tokens + new, new + call.input_tokens * has_dropped, is_sure)


def counted(tokens: int) -> Bound:
    """From the provider's own count, which it calls an estimate."""
    return Bound(_with_margin(tokens), 0, True)


def _with_margin(tokens: int) -> int:
    return tokens + tokens // 50 + 32
