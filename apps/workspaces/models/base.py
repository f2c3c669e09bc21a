from typing import Any, ClassVar

from django.db import models
from django.db.models.query_utils import DeferredAttribute
from simple_history.models import HistoricalRecords

from apps.core import clock
from apps.workspaces.actors import editor


def _require_edit(instance: "Audited") -> None:
    # Outside an edit, other processes would keep their cached copy and the entry would name nobody.
    if editor.get() is None and not hasattr(instance, "skip_history_when_saving"):
        raise RuntimeError(f"Change a {instance._meta.verbose_name} through its service, inside editing().")


class History(HistoricalRecords):
    def fields_included(self, model: type["Audited"]) -> list[Any]:
        return [field for field in super().fields_included(model) if field.name not in model.unaudited_fields]

    def create_historical_record(self, instance: "Audited", history_type: str, using: str | None = None) -> None:
        _require_edit(instance)  # deletions get here inside their own transaction, and are undone
        instance._history_date = clock.now()  # type: ignore[attr-defined]
        super().create_historical_record(instance, history_type, using)


class Audited(models.Model):
    """Configuration. Each change leaves a history record, from which the audit trail takes its entry."""

    entity_type: ClassVar[str]
    unaudited_fields: ClassVar[tuple[str, ...]] = ()
    audit_fields: ClassVar[tuple[str, ...]]  # or override `audit_values`
    # The audit values that are dollars whenever they are strings.
    dollar_values: ClassVar[tuple[str, ...]] = ()

    # A plain id rather than a foreign key, so that history outlives the person.
    history = History(
        inherit=True,
        history_id_field=models.BigAutoField(),
        history_user_id_field=models.BigIntegerField(null=True),
        get_user=lambda **_: editor.get(),
        history_user_setter=lambda record, actor: setattr(record, "history_user_id", actor.user_id),
    )

    class Meta:
        abstract = True

    def __str__(self) -> str:
        """Override this in a model that has no `name`."""
        return str(self.name)  # type: ignore[attr-defined]

    def save(self, *args: Any, **kwargs: Any) -> None:
        _require_edit(self)
        super().save(*args, **kwargs)

    def audit_values(self) -> dict[str, Any]:
        """What an auditor sees as before and after: plain JSON, and no secrets."""
        return {name: getattr(self, name) for name in self.audit_fields}

    @property
    def audit_project_id(self) -> int | None:
        """The project whose auditors may see changes to this, if it belongs to one."""
        return None

    @property
    def is_removed(self) -> bool:
        return False


class WorkspaceOwned(Audited):
    workspace = models.ForeignKey("workspaces.Workspace", models.PROTECT, related_name="+")

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        # A foreign key says that the row exists, not whose it is. People and built-in models are nobody's.
        for field in self._meta.fields:
            related = getattr(self, field.name) if field.is_relation and field.name != "workspace" else None
            if getattr(related, "workspace_id", None) not in (None, self.workspace_id):
                raise ValueError(f"This {self._meta.verbose_name}'s {field.name} is not in its workspace.")
        super().save(*args, **kwargs)


class Removable(WorkspaceOwned):
    """Deleting only marks the row, because runs and the ledger go on naming it."""

    deleted_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        abstract = True

    @property
    def is_removed(self) -> bool:
        return self.deleted_at is not None


def hot_reference(to: str, **options: Any) -> Any:
    """A foreign key in a table that the engine writes.

    Its target is never deleted and the lock is held, so a constraint would only slow each commit.
    Such tables declare the indexes that they need.
    """
    field: Any = models.ForeignKey(
        to, models.DO_NOTHING, db_constraint=False, db_index=False, **{"related_name": "+", **options}
    )
    field.descriptor_class = DeferredAttribute  # the id never changes, so reading it need not be watched
    return field


class NumberedByLock(models.Model):
    """A row that the engine writes. Its id is from `Lock.next_id`, so ids give the order of events in a workspace."""

    id = models.BigIntegerField(primary_key=True)
    workspace = hot_reference("workspaces.Workspace")

    class Meta:
        abstract = True
