"""How the Django admin names a limit, in its own lists and in those that refer to one."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest

from apps.limits.configuration import Configuration
from apps.limits.meter import Reading
from apps.ui.admin_site.audited import AuditedAdmin
from apps.ui.admin_site.columns import text

_SUBJECTS = ("project", "workflow", "workflow__project", "llm_model")
SEARCH_FIELDS = ("name", *(f"{subject}__{field}" for subject in _SUBJECTS for field in ("name", "slug")))


def label_of(request: HttpRequest, workspace_id: int, limit_id: int) -> str:
    configurations: dict[int, Configuration] = request.__dict__.setdefault("_configurations", {})
    if workspace_id not in configurations:
        configurations[workspace_id] = Reading(workspace_id).configuration
    cap = configurations[workspace_id].caps.get(limit_id)
    return cap.label if cap else "A limit that was removed"


def describe_total(configuration: Configuration, key: str) -> tuple[str, str]:
    """What the running total of one of `limits.counters` counts, and the kind of its amount if it has one."""
    measure, *group = key.split(":")
    try:
        if measure == "used":
            cap = configuration.caps[int(group[0])]
            return f"Used: {cap.label}", cap.kind
        subject = configuration.subject(group[0], int(group[1]))
    except (LookupError, ValueError):
        return "Removed or unknown", ""
    return f"{measure.replace('-', ' ').capitalize()}: {subject.full_label}", measure.partition("reserved-")[2]


class OfLimitAdmin(AuditedAdmin):
    """For rows that have a `limit`. Show it with `limit_label`."""

    search_fields = tuple(f"limit__{field}" for field in SEARCH_FIELDS)
    limit_label = text("limit_label", "limit", ordering="limit__name")

    def prepare(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        super().prepare(request, rows)
        for row in rows:
            row.limit_label = label_of(request, row.workspace_id, row.limit_id) if row.limit_id else "Every limit"
