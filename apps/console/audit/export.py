"""The audit trail as a file. Every row carries the chain's head, so a file that was cut short still has it."""

import json
from collections.abc import Iterator
from typing import Any

from django.db.models import QuerySet

from apps.audit.chain import SEALED_FIELDS, sealed_time
from apps.audit.models import AuditEntry, ChainHead
from apps.core.database import release_connection
from apps.ui.spreadsheets import csv_lines

_FIELDS = (*SEALED_FIELDS, "digest")
_HEAD_FIELDS = ("chain_head_number", "chain_head_digest")
_ROWS_AT_ONCE = 1000


def _chunks(entries: QuerySet[AuditEntry], head: ChainHead) -> Iterator[list[dict[str, Any]]]:
    """Oldest first, and nothing newer than the head."""
    entries, last = entries.filter(number__lte=head.number).order_by("number"), 0
    seal = dict(zip(_HEAD_FIELDS, (head.number, head.digest), strict=True))
    while rows := list(entries.filter(number__gt=last).values(*_FIELDS)[:_ROWS_AT_ONCE]):
        last = rows[-1]["number"]
        release_connection()  # a download may be slow
        yield [{**row, "at": sealed_time(row["at"]), **seal} for row in rows]


def as_json_lines(entries: QuerySet[AuditEntry], head: ChainHead) -> Iterator[str]:
    for rows in _chunks(entries, head):
        yield "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(entries: QuerySet[AuditEntry], head: ChainHead) -> Iterator[str]:
    rows = (map(_cell, row.values()) for chunk in _chunks(entries, head) for row in chunk)
    return csv_lines([*_FIELDS, *_HEAD_FIELDS], rows)


def _cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
