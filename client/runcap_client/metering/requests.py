"""Which of an SDK's requests use tokens, and how many at most."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from runcap_client.answers import Json
from runcap_client.calls import Format

# Given the request's JSON, the most tokens that it can use, input and output together.
Estimator = Callable[[Json], int]

_PATHS: dict[Format, re.Pattern[str]] = {
    "openai": re.compile(
        r"(?:/deployments/(?P<model>[^/]+)(?:/chat)?)?/(?:completions|responses(?:/compact)?|embeddings)$"
    ),
    # Vertex and Bedrock name the model in the path.
    "anthropic": re.compile(
        r"/messages$|/models?/(?!count-tokens)(?P<model>.+)(?::(?:streamR|r)awPredict|/invoke(?:-with-response-stream)?)$"
    ),
}
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
OUTPUT_WITHOUT_A_LIMIT = 4096
# Providers add a prompt of their own that explains tool use.
_TOOL_PROMPT = 1000
# Media is charged by its pixels, pages or seconds, not by the length of its encoding.
_IMAGES, _IMAGE_TOKENS = ("image", "image_url", "input_image"), 6000
_FILES, _MOST_FILE_TOKENS = ("base64", "file", "input_file", "input_audio"), 100_000


def model_in_path(format: Format, path: str) -> str | None:
    """None if the request uses no tokens, and empty if only its body names the model."""
    match = _PATHS[format].search(path)
    return unquote(match["model"] or "") if match else None


def most_output(path: str, body: Json) -> int:
    if path.endswith("/embeddings"):
        return 0
    limit = next((body[name] for name in _OUTPUT_LIMITS if isinstance(body.get(name), int)), OUTPUT_WITHOUT_A_LIMIT)
    return max(int(limit), 0) * choices(body)


def choices(body: Json) -> int:
    wanted = body.get("n")
    return max(wanted, 1) if isinstance(wanted, int) else 1


def most_input(body: Json) -> int:
    return _most_tokens(body) + (_TOOL_PROMPT if body.get("tools") else 0)


def _most_tokens(value: Any) -> int:
    """No token is shorter than a byte."""
    if isinstance(value, str):
        return len(value.encode(errors="replace"))
    if isinstance(value, list):
        return sum(map(_most_tokens, value))
    if not isinstance(value, dict):
        return 1
    if value.get("type") in _IMAGES:
        return _IMAGE_TOKENS
    size = sum(len(name) + 1 + _most_tokens(part) for name, part in value.items())
    return min(size, _MOST_FILE_TOKENS) if value.get("type") in _FILES else size
