"""Each entry's digest covers the one before it, so a change to any entry shows in all that follow."""

import hashlib
import json
from datetime import UTC

from apps.audit.models import AuditEntry, ChainHead
from apps.core.database import snapshot

# Stored digests depend on this list and on `digest_of`: neither may change.
_SEALED = (
    *("number", "actor", "actor_kind", "actor_id", "via", "action"),
    *("entity_type", "entity_id", "entity_name", "project_id", "before", "after"),
)


def digest_of(entry: AuditEntry, previous_digest: str) -> str:
    content = {name: getattr(entry, name) for name in _SEALED}
    content["at"] = entry.at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256((previous_digest + text).encode()).hexdigest()


def append(entry: AuditEntry) -> None:
    """The caller holds the workspace's lock."""
    head, _ = ChainHead.objects.get_or_create(workspace_id=entry.workspace_id)
    entry.number = head.number = head.number + 1
    entry.digest = head.digest = digest_of(entry, head.digest)
    entry.save()
    head.save()


def first_break(workspace_id: int) -> str | None:
    with snapshot():
        head = ChainHead.objects.filter(workspace_id=workspace_id).first()
        number, digest = 0, ""
        entries = AuditEntry.objects.filter(workspace_id=workspace_id).order_by("number")
        while page := list(entries.filter(number__gt=number)[:2000]):
            for entry in page:
                number += 1
                if entry.number != number:
                    return f"entry {number} is missing"
                digest = digest_of(entry, digest)
                if entry.digest != digest:
                    return f"entry {number} was altered"
    if head is None or head.number > number:  # every workspace's creation is recorded
        return f"entry {number + 1} is missing"
    if (head.number, head.digest) != (number, digest):
        return f"the chain does not end at its recorded head, entry {head.number}"
    return None
