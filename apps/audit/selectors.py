from datetime import datetime

from django.db.models import QuerySet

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
    filters = {
        "entity_type": entity_type,
        "entity_id": entity_id,
        "actor__iexact": actor,
        "at__gte": since,
        "at__lt": until,
    }
    given = {lookup: value for lookup, value in filters.items() if value is not None}
    return AuditEntry.objects.filter(access.rows_with(Permission.AUDIT_READ), **given)
