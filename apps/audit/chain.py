"""Each entry's digest covers the one before it, so a change to any entry shows in all that follow."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from apps.audit.models import AuditEntry, ChainHead
from apps.core.database import snapshot
from apps.core.tables import Table

ENTRIES = Table(AuditEntry, database_gives_id=True)

# Stored digests depend on these fields, on `sealed_time` and on `digest_of`: none of them may change.
SEALED_FIELDS = (
    *("number", "at", "actor", "actor_kind", "actor_id", "via", "action"),
    *("entity_type", "entity_id", "entity_name", "project_id", "before", "after"),
)
_ENTRIES_AT_ONCE = 500


class Link(NamedTuple):
    """A place in a chain. One that was noted outside the database vouches for every entry up to it."""

    number: int
    digest: str


class Verification(NamedTuple):
    end: Link  # the last entry that was found whole
    first_break: str | None = None


def sealed_time(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def digest_of(entry: AuditEntry, previous_digest: str) -> str:
    content = {name: getattr(entry, name) for name in SEALED_FIELDS}
    content["at"] = entry.at and sealed_time(entry.at)  # SQLite gives None for a time that it cannot read
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256((previous_digest + text).encode()).hexdigest()


def append(*entries: AuditEntry) -> None:
    """They are all of one workspace, whose lock the caller holds."""
    head, _ = ChainHead.objects.get_or_create(workspace_id=entries[0].workspace_id)
    for entry in entries:
        entry.number = head.number = head.number + 1
        entry.digest = head.digest = digest_of(entry, head.digest)
    ENTRIES.insert(entries)
    head.save()


def verify(workspace_id: int, noted: Iterable[Link] = ()) -> Verification:
    """Whoever can write to the database can compute a chain again. Only links that were `noted` earlier show that."""
    unmet = sorted(noted, reverse=True)
    end, vouched_for = Link(0, ""), 0
    with snapshot():
        head = ChainHead.objects.filter(workspace_id=workspace_id).first()
        for entry in _in_order(workspace_id):
            if fault := _fault_in(entry, end):
                return Verification(end, fault)
            while unmet and unmet[-1].number == entry.number:
                if unmet.pop().digest != entry.digest:
                    return Verification(
                        end, f"{_one_of(vouched_for + 1, entry.number)} altered, and the chain re-hashed"
                    )
                vouched_for = entry.number
            end = Link(entry.number, entry.digest)
    return Verification(end, _fault_at_end(end, head, is_short=bool(unmet)))


def _in_order(workspace_id: int) -> Iterator[AuditEntry]:
    entries = AuditEntry.objects.filter(workspace_id=workspace_id).order_by("number")
    page = list(entries[:_ENTRIES_AT_ONCE])
    while page:
        yield from page
        page = list(entries.filter(number__gt=page[-1].number)[:_ENTRIES_AT_ONCE])


def _fault_in(entry: AuditEntry, previous: Link) -> str | None:
    if entry.number <= previous.number:
        return f"entry {entry.number} is no part of the chain"
    if entry.number > previous.number + 1:
        return f"entry {previous.number + 1} is missing"
    if entry.digest != digest_of(entry, previous.digest):
        return f"entry {entry.number} was altered"
    return None


def _fault_at_end(end: Link, head: ChainHead | None, *, is_short: bool) -> str | None:
    # No chain is empty, since every workspace's creation is recorded.
    if is_short or end.number == 0 or (head and head.number > end.number):
        return f"entry {end.number + 1} is missing"
    if head is None:
        return f"the record of the chain's head is missing, and so may be entries after entry {end.number}"
    if head.number < end.number:
        return f"entry {head.number + 1} was added after the chain's recorded head"
    if head.digest != end.digest:
        return f"{_one_of(1, end.number)} altered, and the chain re-hashed: it does not end at its recorded head"
    return None


def _one_of(first: int, last: int) -> str:
    return f"entry {last} was" if first >= last else f"one of entries {first} to {last} was"
