"""What runners send. Structs rather than serializers, which would cost more than the decision."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import msgspec
from runcap_metering import formats
from runcap_metering.agent_results import AgentResult, read_result
from runcap_metering.fields import BadUsage
from runcap_metering.usage import MOST_TOKENS, Count, Part, Terms, Usage

from apps.core.api.json import Body, check_document, decode
from apps.core.api.schema import RawObject
from apps.core.errors import Invalid
from apps.engine.commands import Id, Line, Text
from apps.prices import catalogue
from apps.prices.rules import Feature

# Many languages and tools write 1200 as 1200.0. `_Use` turns each into an int.
if TYPE_CHECKING:
    Tokens = int
else:
    Tokens = (
        Annotated[int, msgspec.Meta(ge=0, le=MOST_TOKENS)]
        | Annotated[float, msgspec.Meta(ge=0, le=MOST_TOKENS, multiple_of=1)]
    )
_OBJECT_OR_NULL: Any = dict[str, Any] | None


def _described(text: str) -> msgspec.Meta:
    return msgspec.Meta(description=text)


WithRoom = Annotated[bool, _described("The answer has `room`, by which to hold the limits during an outage.")]


class Start(Body):
    workflow: Annotated[str, msgspec.Meta(max_length=201, description='As in "core/review".')]
    id: Id | None = None
    runner: Line | None = None
    payload: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)
    lease_seconds: Annotated[int, msgspec.Meta(ge=5, le=86_400)] | None = None
    dry_run: bool = False
    unchecked: bool = False
    attended: Annotated[bool, _described("On Hold, it leaves the line after two leases without a heartbeat.")] = False
    with_room: WithRoom = False

    def __post_init__(self) -> None:
        check_document(bytes(self.payload), "payload")

    @property
    def payload_text(self) -> bytes | None:
        text = bytes(self.payload)
        return None if text in (b"", b"null") else text


class _Use(Body, kw_only=True):
    """What a reservation and a report share: the terms that decide a call's rates."""

    provider: Annotated[Line, _described("The host, as genai-prices names it or by its API's URL.")] | None = None
    service_tier: Annotated[Line, _described("Such as flex, priority or fast.")] | None = None
    batch: bool = False
    inference_geo: Line | None = None

    def __post_init__(self) -> None:
        values = msgspec.structs.astuple(self)
        if float in map(type, values):
            for name, value in zip(self.__struct_fields__, values, strict=True):
                if type(value) is float:
                    setattr(self, name, int(value))

    def terms(self, prefix: str = "") -> Terms:
        # A URL that the list does not know is a gateway's or a local server's. An unknown name is a mistake.
        if self.provider and "://" not in self.provider and not catalogue.provider_named(self.provider):
            known = ", ".join(provider.id for provider in catalogue.providers())
            raise Invalid(f"Give the URL of the provider's API, or one of: {known}.", attr=f"{prefix}provider")
        return Terms(self.provider, self.service_tier, self.batch, self.inference_geo)


class CallRequest(_Use):
    """Reserves `input_tokens` and as much of `output_tokens` as there is room for, or else `estimated_tokens`."""

    model: Line
    id: Id | None = None
    estimated_tokens: Tokens | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    min_output_tokens: Tokens | None = None
    features: Annotated[list[Feature], _described("Those with dearer rates that it uses. By default all.")] | None = (
        None
    )
    tool_calls: Annotated[
        int, msgspec.Meta(ge=0, le=10_000, description="An allowance for tools that the provider runs, such as search.")
    ] = 0
    loose: Annotated[
        bool, _described("The caller can bound the input more closely. Where that would help, the answer is `wait`.")
    ] = False
    with_room: WithRoom = False

    def check(self) -> None:
        if (self.input_tokens, self.output_tokens, self.min_output_tokens) == (None, None, None):
            return
        if self.estimated_tokens is not None:
            raise Invalid("Give either estimated_tokens or its parts, not both.", attr="estimated_tokens")
        input, output = _both(self.input_tokens, self.output_tokens)
        if (self.min_output_tokens or 0) > output:
            raise Invalid("This cannot be more than output_tokens.", attr="min_output_tokens")
        if input + output > MOST_TOKENS:
            raise Invalid(f"A call holds at most {MOST_TOKENS:,} tokens.", attr="output_tokens")

    @property
    def least_output(self) -> int | None:
        return self.output_tokens if self.min_output_tokens is None else self.min_output_tokens


class RunningTotal(NamedTuple):
    session: str
    result: AgentResult = AgentResult()
    unknown_history: bool = False


class Report(_Use):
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
    session: Annotated[Line, _described("The figures are this session's running total.")] | None = None
    estimated: Annotated[bool, _described("A later report under this id replaces it.")] = False
    incomplete: Annotated[bool, _described("The figures may be short, and are marked so.")] = False
    unknown_history: Annotated[
        bool, _described("The session may have been resumed or forked, so its first total is marked as maybe too high.")
    ] = False
    cut_short: Annotated[bool, _described("The answer ended at the output that was reserved for it.")] = False

    def read(self, prefix: str = "") -> Usage:
        """Each part has its model. `prefix` is where this report lies in the request."""
        attr = f"{prefix}usage"
        usage, terms = self.decoded_usage(prefix), self.terms(prefix)
        if self.format is None and usage is None:
            parts = [Part(model=self._model(prefix), tokens=self._plain_count(prefix))]
        elif self.format is None or usage is None:
            missing = "format" if self.format is None else "usage"
            raise Invalid("Give both format and usage.", attr=prefix + missing, code="required")
        elif given := [name for name in Count._fields if getattr(self, name) is not None]:
            raise Invalid("Give either a provider's usage or figures of your own, not both.", attr=prefix + given[0])
        else:
            try:
                read = formats.read(self.format, usage, self.model or "", attr)
            except BadUsage as error:
                raise Invalid(error.detail, attr=error.attr, code=error.code) from None
            parts = [part if part.model else part._replace(model=self._model(prefix)) for part in read.parts]
            terms = read.terms.over(terms)
        if sum(part.tokens.tokens for part in parts) > MOST_TOKENS:
            attr = attr if self.format else f"{prefix}output_tokens"
            raise Invalid(f"A report holds at most {MOST_TOKENS:,} tokens.", attr=attr)
        return Usage(parts, terms)

    def running_total_of(self, prefix: str = "") -> RunningTotal | None:
        """If the figures are a session's running total. Unnamed, the session is the run's only one."""
        total = None if self.session is None else RunningTotal(self.session, unknown_history=self.unknown_history)
        usage = self.decoded_usage(prefix) if self.format == "claude-agent-sdk" else None
        # One message's figures, which that SDK gives as the Messages API does, are no running total.
        if usage and "input_tokens" not in usage:
            session = str(usage.get("session_id") or "") if self.session is None else self.session
            try:
                result = read_result(usage, f"{prefix}usage")
                total = RunningTotal(session, result, self.unknown_history or result.unknown_history)
            except BadUsage as error:
                raise Invalid(error.detail, attr=error.attr, code=error.code) from None
        if total and self.estimated:
            raise Invalid("A running total cannot be an estimate.", attr=f"{prefix}estimated")
        return total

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
        input, output = _both(self.input_tokens, self.output_tokens, prefix)
        read, written = self.cache_read_tokens or 0, self.cache_write_tokens or 0
        if read + written > input:
            attr = prefix + ("cache_read_tokens" if read else "cache_write_tokens")
            raise Invalid("Cached tokens are parts of input_tokens, so they cannot exceed it.", attr=attr)
        return Count.of(input, output, read, written)


def _both(input: int | None, output: int | None, prefix: str = "") -> tuple[int, int]:
    if input is None or output is None:
        missing = "input_tokens" if input is None else "output_tokens"
        raise Invalid("Give both input_tokens and output_tokens.", attr=prefix + missing, code="required")
    return input, output


class UsageRequest(Report):
    with_room: WithRoom = False


class Heartbeat(Body):
    with_room: WithRoom = False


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
