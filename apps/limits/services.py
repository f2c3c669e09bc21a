from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from django.db import transaction
from django.db.models import QuerySet, prefetch_related_objects
from django.dispatch import receiver

from apps.core.errors import Conflict, Forbidden, UsageUnavailable
from apps.core.validation import apply_changes, check
from apps.limits.matrix import Kind, Period, Scope
from apps.limits.meter import Meter
from apps.limits.models import EDITABLE_FIELDS, SUBJECT_FIELDS, Limit, Refusal
from apps.limits.rules import Subject, default_name
from apps.limits.selectors import editing_project
from apps.llm_models.models import LlmModel
from apps.projects.models import Project
from apps.workflows.models import Workflow
from apps.workspaces import bulk, signals
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.locks import held_lock, peek
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh, one


def create_limit(access: Access, subject: Subject, *, kind: str, period: str, **values: Any) -> Limit:
    """`values` are of `EDITABLE_FIELDS`. One that is left out takes the model's default."""
    with editing(access) as access:
        access.require(Permission.LIMIT_EDIT, editing_project(subject))
        place: dict[str, Any] = {"kind": kind, "scope": subject.scope.value, "period": period}
        limit = new_limit(access, **place, **values)
        apply_to(access, limit, subject)
        if field := SUBJECT_FIELDS.get(subject.scope):
            rows = Limit._meta.get_field(field).related_model.objects  # type: ignore[union-attr]
            live = rows.filter(pk=subject.id, workspace_id=access.workspace_id, deleted_at=None)
            place[field] = one(live, f"{subject.scope} {subject.path!r}", attr="subject")
        if twin := Limit.objects.filter(workspace_id=access.workspace_id, **place).first():
            raise Conflict(f"“{twin.name}” already limits this. Edit it instead.", attr="period")
        limit.save()
        return limit


def new_limit(access: Access, *, name: str = "", **values: Any) -> Limit:
    """Checks what can be checked without the lock. Give it a subject with `apply_to` before saving it."""
    access.require_anywhere(Permission.LIMIT_EDIT)
    limit = Limit(workspace_id=access.workspace_id, name=name, counts_after=0, **values)
    check(limit, unchecked=() if name else ["name"])
    return limit


def apply_to(access: Access, limit: Limit, subject: Subject) -> None:
    access.require(Permission.LIMIT_EDIT, editing_project(subject))
    if field := SUBJECT_FIELDS.get(subject.scope):
        setattr(limit, f"{field}_id", subject.id)
    limit.name = limit.name or default_name(Kind(limit.kind), subject.name, Period(limit.period))
    limit.counts_after = held_lock(access.workspace_id).last_id


def update_limit(access: Access, limit_id: int, **changes: Any) -> Limit:
    with editing(access) as access:
        limit = fresh(access, Limit(pk=limit_id))
        if change_limit(access, limit, changes):
            limit.save()
        return limit


def change_limit(access: Access, limit: Limit, changes: Mapping[str, Any]) -> bool:
    """Checks and makes the changes without saving them, and returns whether there were any."""
    require_editing(access, limit)
    if changed := bool(apply_changes(limit, changes, EDITABLE_FIELDS)):
        check(limit)
    return changed


def delete_limit(access: Access, limit_id: int) -> None:
    with editing(access) as access:
        limit = fresh(access, Limit(pk=limit_id))
        require_editing(access, limit)
        delete_limits(access, [limit])


def delete_limits(access: Access, limits: Sequence[Limit]) -> None:
    """Inside an edit, once the permissions have been checked."""
    referred_to = bulk.ids_referred_to(Limit, access.workspace_id) if limits else set()
    alone = [limit for limit in limits if limit.pk not in referred_to]
    for limit in limits:
        if limit.pk in referred_to:
            for increase in limit.increases.all():  # one by one, so that each is audited
                increase.delete()
            limit.delete()
    bulk.delete_all(alone)


def load_subjects(limits: list[Limit]) -> None:
    """Together, for the audit entries that name them."""
    prefetch_related_objects(limits, "project", "workflow__project", "llm_model")


def require_editing(access: Access, limit: Limit) -> None:
    access.require(Permission.LIMIT_EDIT, limit.workflow.project_id if limit.workflow else None)


@receiver(signals.rerouting)
@receiver(signals.removing)
def _guard_limits(instances: Sequence[Project | Workflow | LlmModel], access: Access, **_: Any) -> None:
    """Deleting or renaming a subject would otherwise be a way round its limits."""
    guarded = [each for each in instances if not access.has(Permission.LIMIT_EDIT, getattr(each, "project_id", None))]
    if not guarded:
        return
    if isinstance(guarded[0], LlmModel):  # names move between models, so any model's limit is affected
        affected = Limit.objects.filter(workspace_id=access.workspace_id, scope=Scope.MODEL)
    else:
        affected = _limits_on(guarded)
    if affected.exists():
        raise Forbidden(f"This changes what a limit counts, so it takes {Permission.LIMIT_EDIT.value} as well.")


@receiver(signals.removing)
def _delete_with_subject(instances: Sequence[Project | Workflow | LlmModel], access: Access, **_: Any) -> None:
    limits = list(_limits_on(instances).order_by("pk"))
    load_subjects(limits)
    delete_limits(access, limits)


def _limits_on(subjects: Sequence[Project | Workflow | LlmModel]) -> QuerySet[Limit]:
    field = subjects[0]._meta.get_field("limits").field.name
    return Limit.objects.filter(**{f"{field}__in": [subject.pk for subject in subjects]})


@receiver(signals.configuration_changed)
def _forget_refusals(workspace_id: int, **_: Any) -> None:
    """Deletes the refusals of limits that now have more room. Kept, they would show again once that is used up."""
    lock = peek(workspace_id)
    if refusals := list(Refusal.objects.filter(workspace_id=workspace_id, resets_at__gt=lock.now)):
        meter = Meter(lock)
        with suppress(UsageUnavailable), transaction.atomic():
            for refusal in refusals:
                cap = meter.configuration.caps.get(refusal.limit_id)
                if cap is None or (meter.counters.available and meter.standing(cap).room > refusal.room):
                    refusal.delete()
