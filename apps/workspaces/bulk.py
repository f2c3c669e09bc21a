"""Saves or deletes many rows of one configuration model, with their history and audit entries, in a few statements.

Call these inside an edit. They call no `save` or `delete` method and send none of Django's signals.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from apps.core import clock
from apps.core.statements import Statement, send_now
from apps.core.tables import Table, overwriting
from apps.workspaces import signals
from apps.workspaces.actors import editor
from apps.workspaces.models import Audited

Values = dict[str, Any] | None

_table: Callable[..., Table[Any]] = cache(Table)


class Change(NamedTuple):
    """A row, with its `audit_values`. A new row has none before, and a removed one has none after."""

    row: Any
    before: Values
    after: Values


def save_all(rows: Sequence[tuple[Any, Values]]) -> None:
    """Each is a valid row and its `audit_values` before it was changed, or None if it is new."""
    if not rows:
        return
    model = type(rows[0][0])
    columns = [field.attname for field in model._meta.concrete_fields if not field.primary_key]
    _table(model).insert([row for row, before in rows if before], overwriting(*columns))
    model.objects.bulk_create(row for row, before in rows if not before)
    changes = [Change(row, before, None if row.is_removed else row.audit_values()) for row, before in rows]
    _record(changes, lambda change: "~" if change.before else "+")


def delete_all(rows: Sequence[Any]) -> None:
    """Nothing may refer to them."""
    if rows:
        _record([Change(row, row.audit_values(), None) for row in rows], lambda _: "-")
        sql = f"DELETE FROM {rows[0]._meta.db_table} WHERE id IN ({', '.join(['%s'] * len(rows))})"
        send_now(Statement(sql, [row.pk for row in rows]))


def ids_referred_to(model: type[Audited], workspace_id: int) -> set[int]:
    """Those of the workspace's rows that other configuration refers to."""
    relations: Any = (each for each in model._meta.get_fields(include_hidden=True) if each.one_to_many)
    return {
        pk
        for each in relations
        if issubclass(each.related_model, Audited)
        for pk in each.related_model.objects.filter(workspace_id=workspace_id).values_list(each.field.name, flat=True)
    }


def _record(changes: Sequence[Change], history_type: Callable[[Change], str]) -> None:
    model, actor, now = type(changes[0].row), editor.get(), clock.now()
    assert actor is not None
    history = _table(model.history.model, database_gives_id=True)
    names = [field.attname for field in model.history.model.tracked_fields]
    stamp = {"history_date": now, "history_user_id": actor.user_id}
    history.insert(
        [
            history.new(**{name: vars(change.row)[name] for name in names}, **stamp, history_type=history_type(change))
            for change in changes
        ]
    )
    signals.changed_in_bulk.send(sender=model, changes=changes, at=now)
