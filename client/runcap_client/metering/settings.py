"""One metered client's options, and what its earlier calls showed about each model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TypedDict

from runcap_metering.usage import Terms

from runcap_client.current import MeteredRun
from runcap_client.errors import NotMetered
from runcap_client.states import Json


class MeterOptions(TypedDict, total=False):
    step: str | None
    # Whose prices apply, if the client's base URL does not tell.
    provider: str | None
    # The endpoints that may pass uncounted, by the names that NotMetered gives.
    allow: Collection[str]
    # Given the request's JSON, the tokens to reserve. The request then goes as it was written.
    estimate: Callable[[Json], int] | None


@dataclass
class KnownModel:
    """Each field saves a later call from reserving too little or too much."""

    reported_name: str | None = None  # an alias or a deployment can hide which model it is
    terms: Terms | None = None  # an account can have a dearer tier as its default
    most_output: int | None = None
    output_within_quota: int | None = None
    unseen_input: int = 0  # what its server has been seen to add to a prompt
    needs_newer_limit: bool = False
    refuses_stream_options: bool = False
    can_count_tokens: bool = True


@dataclass
class Meter:
    find_run: Callable[[], MeteredRun]
    step: str | None = None
    provider: str | None = None
    allow: Collection[str] = ()
    estimate: Callable[[Json], int] | None = None
    models: dict[tuple[str, str], KnownModel] = field(default_factory=dict)

    def known(self, origin: str, model: str) -> KnownModel:
        return self.models.setdefault((origin, model), KnownModel())

    def allows(self, name: str) -> bool:
        return name in ([self.allow] if isinstance(self.allow, str) else self.allow)


def refusal(name: str, what: str) -> NotMetered:
    return NotMetered(
        f"Runcap cannot count {what}, so it was not sent. "
        f'To let it pass uncounted, and report its usage yourself, use meter(client, allow=["{name}"]).'
    )
