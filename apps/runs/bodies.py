"""What runners send. Structs rather than serializers, which would cost more than the decision."""

from typing import Annotated, Any, Literal

import msgspec

from apps.core.api.json import check_document
from apps.core.errors import Invalid
from apps.engine.commands import Body, Id, Line, Text

MOST_TOKENS = 10**12

Tokens = Annotated[int, msgspec.Meta(ge=0, le=MOST_TOKENS)]


class Start(Body):
    workflow: Annotated[str, msgspec.Meta(max_length=201, description='As in "core/review".')]
    id: Id | None = None
    runner: Line | None = None
    payload: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    lease_seconds: Annotated[int, msgspec.Meta(ge=5, le=86_400)] | None = None
    dry_run: bool = False
    unchecked: bool = False

    def __post_init__(self) -> None:
        check_document(bytes(self.payload), "payload")

    @property
    def payload_text(self) -> bytes | None:
        text = bytes(self.payload)
        return None if text in (b"", b"null") else text


class CallRequest(Body):
    model: Line
    id: Id | None = None
    estimated_tokens: Tokens | None = None


class Report(Body):
    """Either `tokens`, or `input_tokens` and `output_tokens` with the cache figures as parts of the input."""

    model: Line
    id: Id | None = None
    step: Line | None = None
    tokens: Tokens | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cache_read_tokens: Tokens | None = None
    cache_write_tokens: Tokens | None = None

    def amounts(self, prefix: str = "") -> dict[str, Any]:
        """The ledger's amounts. `prefix` is where this report lies in the request."""
        parts = (self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens)
        if parts == (None,) * 4:
            if self.tokens is None:
                raise Invalid(
                    "Give tokens, or input_tokens and output_tokens.", attr=f"{prefix}tokens", code="required"
                )
            return {"tokens": self.tokens}
        if self.tokens is not None:
            raise Invalid("Give either a total or its parts, not both.", attr=f"{prefix}tokens")
        if self.input_tokens is None or self.output_tokens is None:
            missing = "input_tokens" if self.input_tokens is None else "output_tokens"
            raise Invalid("Give both input_tokens and output_tokens.", attr=prefix + missing, code="required")
        read, written = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        if read + written > self.input_tokens:
            attr = prefix + ("cache_read_tokens" if read else "cache_write_tokens")
            raise Invalid("Cached tokens are parts of input_tokens, so they cannot exceed it.", attr=attr)
        if self.input_tokens + self.output_tokens > MOST_TOKENS:
            raise Invalid(f"A report holds at most {MOST_TOKENS:,} tokens.", attr=f"{prefix}output_tokens")
        return {
            "tokens": self.input_tokens + self.output_tokens,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": read,
            "cache_write_tokens": written,
        }


class Heartbeat(Body):
    pass


class Finish(Body):
    outcome: Literal["completed", "failed"]
    message: Text | None = None
    report: Report | None = None


class Stop(Body):
    message: Text | None = None


class Void(Body):
    reason: Annotated[str, msgspec.Meta(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
