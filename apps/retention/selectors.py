from apps.retention.models import Progress

EVENTS = "events"


def pruned_up_to(workspace_id: int, kind: str) -> int:
    return Progress.objects.filter(workspace_id=workspace_id, kind=kind).values_list("last_id", flat=True).first() or 0
