"""What runners send. Structs rather than serializers, which would cost more than the decision."""

from typing import Annotated, Any, Literal

import msgspec

from apps.core.api.json import check_document, decode
from apps.core.api.schema import RawObject
from apps.core.errors import Invalid
from apps.engine.commands import Body, Id, Line, Text
from apps.runs import formats
from apps.runs.formats import MOST_TOKENS, Count

Tokens = Annotated[int, msgspec.Meta(ge=0, le=MOST_TOKENS)]
_OBJECT_OR_NULL: Any = dict[str, Any] | None


class Start(Body):
    workflow: Annotated[str, msgspec.Meta(max_length=201, description='As in "core/review".')]
    id: Id | None = None
    runner: Line | None = None
    payload: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    lease_seconds: Annotated[int, msgspec.Meta(ge=5, le=86_400)] | None = None
    dry_run: bool = False
    unchecked: bool = False
    attended: Annotated[
        bool, msgspec.Meta(description="On Hold, it leaves the line after two leases without a heartbeat.")
    ] = False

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
    """One of: `tokens`; `input_tokens` and `output_tokens`, with the cache figures as parts of the input;
    `format` and the provider's own `usage`. `model` is required, unless the usage names its models.
    """

    model: Line | None = None
    id: Id | None = None
    step: Line | None = None
    tokens: Tokens | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cache_read_tokens: Tokens | None = None
    cache_write_tokens: Tokens | None = None
    format: formats.Format | None = None
    usage: RawObject = msgspec.field(default_factory=msgspec.Raw)
    session: Annotated[Line, msgspec.Meta(description="The figures are this session's running total.")] | None = None
    estimated: Annotated[bool, msgspec.Meta(description="A later report under this id replaces it.")] = False

    def counts(self, prefix: str = "") -> dict[str, Count]:
        """By model. `prefix` is where this report lies in the request."""
        attr = f"{prefix}usage"
        usage = self.decoded_usage(prefix)
        if self.format is None and usage is None:
            counts = {self._model(prefix): self._plain_count(prefix)}
        elif self.format is None or usage is None:
            missing = "format" if self.format is None else "usage"
            raise Invalid("Give both format and usage.", attr=prefix + missing, code="required")
        elif given := [name for name in Count._fields if getattr(self, name) is not None]:
            raise Invalid("Give either a provider's usage or figures of your own, not both.", attr=prefix + given[0])
        else:
            by_model = formats.counts_by_model(usage, attr) if self.format == "claude-agent-sdk" else None
            counts = by_model or {self._model(prefix): formats.count(self.format, usage, attr)}
        if sum(count.tokens for count in counts.values()) > MOST_TOKENS:
            attr = attr if self.format else f"{prefix}output_tokens"
            raise Invalid(f"A report holds at most {MOST_TOKENS:,} tokens.", attr=attr)
        return counts

    def running_total_of(self, prefix: str = "") -> str | None:
        """The session, if the figures are its running total. Unnamed, it is the run's only one."""
        session = self.session
        # One message's figures, which that SDK gives as the Messages API does, are no running total.
        if session is None and self.format == "claude-agent-sdk":
            usage = self.decoded_usage(prefix)
            session = str(usage.get("session_id") or "") if usage and "input_tokens" not in usage else None
        if session is not None and self.estimated:
            raise Invalid("A running total cannot be an estimate.", attr=f"{prefix}estimated")
        return session

    def decoded_usage(self, prefix: str) -> dict[str, Any] | None:
        """Only once its size is known to be within bounds, and not kept: a batch may hold a thousand."""
        if not self.usage:
            return None
        check_document(bytes(self.usage), f"{prefix}usage")
        try:
            return decode(self.usage, _OBJECT_OR_NULL)  # type: ignore[no-any-return]
        except Invalid as error:
            raise Invalid(error.detail, attr=f"{prefix}usage") from None

    def _model(self, prefix: str) -> str:
        if self.model is None:
            raise Invalid("This field is required.", attr=f"{prefix}model", code="required")
        return self.model

    def _plain_count(self, prefix: str) -> Count:
        parts = (self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens)
        if parts == (None,) * 4:
            if self.tokens is None:
                detail = "Give tokens, or input_tokens and output_tokens, or format and usage."
                raise Invalid(detail, attr=f"{prefix}tokens", code="required")
            return Count(self.tokens)
        if self.tokens is not None:
            raise Invalid("Give either a total or its parts, not both.", attr=f"{prefix}tokens")
        if self.input_tokens is None or self.output_tokens is None:
            missing = "input_tokens" if self.input_tokens is None else "output_tokens"
            raise Invalid("Give both input_tokens and output_tokens.", attr=prefix + missing, code="required")
        read, written = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        if read + written > self.input_tokens:
            attr = prefix + ("cache_read_tokens" if read else "cache_write_tokens")
            raise Invalid("Cached tokens are parts of input_tokens, so they cannot exceed it.", attr=attr)
        return Count.of(self.input_tokens, self.output_tokens, read, written)


class Heartbeat(Body):
    pass


class Finish(Body):
    outcome: Literal["completed", "failed"]
    message: Text | None = None
    report: Report | None = None

    def __post_init__(self) -> None:
        if self.report:  # it may be named by its content, in which spacing and the order of keys must not count
            self.report.usage = msgspec.Raw(msgspec.json.encode(self.report.decoded_usage("report."), order="sorted"))


class Stop(Body):
    message: Text | None = None


class Void(Body):
    reason: Annotated[str, msgspec.Meta(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
