from datetime import datetime

from django.db.models import Count, Max, Min, QuerySet, Value
from django.db.models.functions import Lower
from django.db.models.lookups import Exact

from apps.audit.models import AuditEntry
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


def find_entries(
    access: Access,
    *,
    entity_type: str | None = None,
    entity_id: int | None = None,
    actor: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[AuditEntry]:
    """`audit.read` on a project shows the entries about that project alone."""
    access.require_anywhere(Permission.AUDIT_READ)
    entries = AuditEntry.objects.filter(access.rows_with(Permission.AUDIT_READ))
    entries = entries.filter(**_given(entity_type=entity_type, entity_id=entity_id))
    if actor is not None:
        entries = entries.filter(Exact(Lower("actor"), Lower(Value(actor))))
    if during := _given(at__gte=since, at__lt=until):
        # Pages are in order of id, so the span's ids are what spares reading the entries outside it.
        in_span = AuditEntry.objects.filter(workspace_id=access.workspace_id, **during)
        ids = in_span.aggregate(count=Count("*"), first=Min("pk"), last=Max("pk"))
        entries = entries.filter(pk__range=(ids["first"], ids["last"]), **during) if ids["count"] else entries.none()
    return entries


def _given(**lookups: object) -> dict[str, object]:
    return {lookup: value for lookup, value in lookups.items() if value is not None}
