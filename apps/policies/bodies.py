"""What callers send. Whatever can be worked out from a body alone is done here, before the lock is taken."""

from typing import Annotated, Literal

import msgspec
from django.utils.functional import cached_property

from apps.core.api.json import Body
from apps.core.api.schema import RawObject
from apps.core.errors import Invalid
from apps.core.validation import LARGEST_AMOUNT
from apps.engine.commands import Id, Line
from apps.policies.attributes import Attributes
from apps.policies.conditions import library

Amount = Annotated[int, msgspec.Meta(ge=0, le=LARGEST_AMOUNT)]
Note = Annotated[str, msgspec.Meta(max_length=1000, pattern=r"^[^\x00]*$")]


class WithAttributes(Body, kw_only=True, dict=True):
    attributes: RawObject = msgspec.field(default_factory=msgspec.Raw)

    def __post_init__(self) -> None:
        _ = self.given

    @cached_property
    def given(self) -> Attributes:
        return Attributes.checked(bytes(self.attributes))


class Request(WithAttributes, kw_only=True):
    action: Line

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.action != self.action.strip():  # it would slip past every policy that names the action
            raise Invalid("An action cannot begin or end with a space.", attr="action")


class Decide(Request, kw_only=True):
    id: Id | None = None
    managed: bool = False
    expires_in_seconds: Annotated[int, msgspec.Meta(ge=1, le=7 * 86_400)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.expires_in_seconds is not None and not self.managed:
            raise Invalid("Only a managed decision expires; send managed: true as well.", attr="expires_in_seconds")
        _ = self.fingerprint
        library.load()

    @cached_property
    def fingerprint(self) -> str:
        return self.given.fingerprint()


class OutcomeReport(WithAttributes, kw_only=True):
    """`attributes` may hold the actual amounts of a success."""

    outcome: Literal["success", "failure", "cancelled", "unknown"]


class Execution(OutcomeReport, kw_only=True):
    claim_id: Line


class Claim(Body):
    claim_id: Line


class Approval(Body):
    approve: bool
    note: Note | None = None


class Resolution(WithAttributes, kw_only=True):
    outcome: Literal["success", "failure"]
    reason: Note


class OnDraft(Body):
    revision: Annotated[int, msgspec.Meta(description="Refuse if the draft is no longer this one.")] | None = None


class Publish(OnDraft):
    confirm_restart: bool = False


class SuppliedValues(Body):
    settled: Amount = 0
    held: Amount = 0


class Trial(Request, kw_only=True):
    counters: dict[str, SuppliedValues] = {}
