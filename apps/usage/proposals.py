"""A limit that has not been saved, as the API and the limit form describe it."""

from apps.core.errors import Invalid
from apps.limits.matrix import MATRIX, Kind, Period, Scope
from apps.limits.meter import Reading
from apps.limits.rules import Cap
from apps.limits.selectors import subject_named
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission

KINDS = [kind for kind in Kind.values if kind != Kind.PARALLEL]


def proposed(
    access: Access, reading: Reading, *, kind: str, scope: str, period: str, subject: str | None = None
) -> Cap:
    """Its maximum is 0 until the caller gives it one."""
    access.require_anywhere(Permission.LIMIT_READ)
    if kind not in KINDS or period not in MATRIX[Kind(kind)].get(scope, ()):  # type: ignore[call-overload]
        raise Invalid("There is no limit of that kind, scope and period.", attr="period")
    return Cap(None, "", Kind(kind), subject_named(reading.configuration, Scope(scope), subject), Period(period), 0)
