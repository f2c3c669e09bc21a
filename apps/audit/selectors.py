from datetime import date, datetime
from typing import Any

from django.db.models import Count, Max, Min, Q, QuerySet, Value
from django.db.models.functions import Lower
from django.db.models.lookups import Exact

from apps.audit.models import AuditEntry
from apps.limits.models import Increase, Limit
from apps.runs.models import Run, VoidedReport
from apps.ui.searching import containing
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import time_span

_SUBJECT_NAMES = [
    f"{subject}__{name}" for subject in ("project", "workflow", "workflow__project") for name in ("slug", "name")
]


def find_entries(
    access: Access,
    *,
    entity_type: str | None = None,
    entity_id: int | None = None,
    limit_id: int | None = None,
    actor: str | None = None,
    since: date | datetime | None = None,
    until: date | datetime | None = None,
) -> QuerySet[AuditEntry]:
    """`audit.read` on a project shows the entries about that project alone."""
    access.require_anywhere(Permission.AUDIT_READ)
    entries = AuditEntry.objects.filter(access.rows_with(Permission.AUDIT_READ))
    entries = entries.filter(**_given(entity_type=entity_type, entity_id=entity_id))
    if limit_id is not None:
        entries = entries.filter(_about_limits(access, [limit_id]))
    if actor is not None:
        entries = entries.filter(Exact(Lower("actor"), Lower(Value(actor))))
    start, end = time_span(access, since, until)
    if during := _given(at__gte=start, at__lt=end):
        # Pages are in order of id, so the span's ids are what spares reading the entries outside it.
        in_span = AuditEntry.objects.filter(workspace_id=access.workspace_id, **during)
        ids = in_span.aggregate(count=Count("*"), first=Min("pk"), last=Max("pk"))
        entries = entries.filter(pk__range=(ids["first"], ids["last"]), **during) if ids["count"] else entries.none()
    return entries


def naming(access: Access, text: str) -> Q:
    """Each word is in the entity's name or, for a limit and its increases, names its project or workflow."""
    limits, found = Limit.history.filter(workspace_id=access.workspace_id), Q()
    for word in text.replace("/", " ").split():
        named = limits.filter(containing(word, *_SUBJECT_NAMES)).values("id")
        found &= containing(word, "entity_name") | _about_limits(access, named)
    return found


def voids_of(run: Run) -> QuerySet[AuditEntry]:
    """Whoever may see a run may see who voided its reports, as they see who stopped it."""
    voids = VoidedReport.objects.filter(project_id=run.project_id, run_external_id=run.external_id)
    entries = AuditEntry.objects.filter(workspace_id=run.workspace_id, entity_type=VoidedReport.entity_type)
    return entries.filter(entity_id__in=voids.values("pk"))


def _about_limits(access: Access, limit_ids: Any) -> Q:
    # History, because an increase is deleted with its limit.
    increases = Increase.history.filter(workspace_id=access.workspace_id, limit_id__in=limit_ids).values("id")
    entries = AuditEntry.objects.filter(workspace_id=access.workspace_id).values("pk")
    of_limits = entries.filter(entity_type=Limit.entity_type, entity_id__in=limit_ids)
    of_increases = entries.filter(entity_type=Increase.entity_type, entity_id__in=increases)
    # A union, so that each half can use an index.
    return Q(pk__in=of_limits.union(of_increases, all=True))


def _given(**lookups: object) -> dict[str, object]:
    return {lookup: value for lookup, value in lookups.items() if value is not None}
