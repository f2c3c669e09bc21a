"""A report is recorded as one share for each model that ran."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from runcap_metering.usage import NO_TERMS, Part, Terms


class Share(NamedTuple):
    entry_id: str
    model: str
    parts: list[Part]
    terms: Terms = NO_TERMS  # where they are not those of the whole report
    incomplete: bool = False
    details: Mapping[str, Any] = MappingProxyType({})  # for the entry, besides those of its parts
