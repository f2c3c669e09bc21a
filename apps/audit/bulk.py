"""Saves or deletes many rows of one configuration model, with their history and audit entries, in a few statements.

Call these inside an edit. No `save` or `delete` method is called and no signal is sent, so the rows must be valid.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from apps.audit import chain
from apps.audit.models import AuditEntry
from apps.audit.recording import Values, entry_for
from apps.core import clock
from apps.core.statements import Statement, send_now
from apps.core.tables import Table, overwriting
from apps.workspaces.actors import editor

Action = AuditEntry.Action
_HISTORY_TYPES = {Action.CREATED: "+", Action.CHANGED: "~", Action.REMOVED: "-"}

_table: Callable[..., Table[Any]] = cache(Table)


def save_all(changes: Sequence[tuple[Any, Values]]) -> None:
    """Each is a row and its `audit_values` before it was changed, or None if it is new."""
    if not changes:
        return
    model = type(changes[0][0])
    columns = [field.attname for field in model._meta.concrete_fields if field.editable and not field.primary_key]
    _table(model).insert([row for row, before in changes if before], overwriting(*columns))
    model.objects.bulk_create(row for row, before in changes if not before)
    _record(
        [(row, Action.CHANGED if before else Action.CREATED, before, row.audit_values()) for row, before in changes]
    )


def delete_all(rows: Sequence[Any]) -> None:
    """Nothing may refer to them."""
    if rows:
        _record([(row, Action.REMOVED, row.audit_values(), None) for row in rows])
        sql = f"DELETE FROM {rows[0]._meta.db_table} WHERE id IN ({', '.join(['%s'] * len(rows))})"
        send_now(Statement(sql, [row.pk for row in rows]))


def _record(changes: Sequence[tuple[Any, Action, Values, Values]]) -> None:
    history, actor, now = type(changes[0][0]).history.model, editor.get(), clock.now()
    assert actor is not None
    table, names = _table(history, database_gives_id=True), [field.attname for field in history.tracked_fields]
    stamp = {"history_date": now, "history_user_id": actor.user_id}
    table.insert(
        [
            table.new(**{name: vars(row)[name] for name in names}, **stamp, history_type=_HISTORY_TYPES[action])
            for row, action, _, _ in changes
        ]
    )
    if entries := [entry_for(row, now, action, old, new) for row, action, old, new in changes if old != new]:
        chain.append(*entries)
