"""A report is recorded as one share for each model that ran."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from runcap_metering.usage import NO_TERMS, Part, Terms

from apps.core.errors import Invalid

# How the ids begin that Runcap gives to entries.
FURTHER_SHARE, RUNNING_TOTAL = "part.", "total."
_RUNCAPS_ID = re.compile(rf"(?:{FURTHER_SHARE}|{RUNNING_TOTAL})[0-9a-f]{{24}}\.")


def require_callers_id(given: str, attr: str) -> None:
    if _RUNCAPS_ID.match(given):
        raise Invalid("This id is made from one that Runcap gave. Choose one of your own.", attr=attr)


class Share(NamedTuple):
    entry_id: str
    model: str
    parts: list[Part]
    terms: Terms = NO_TERMS  # where they are not those of the whole report
    incomplete: bool = False
    details: Mapping[str, Any] = MappingProxyType({})  # for the entry, besides those of its parts
    unknown_history: bool = False
