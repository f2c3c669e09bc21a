from typing import Any

from django.db.models import Q

from apps.core import clock
from apps.limits.models import Increase


def dropped_requests(*conditions: Q, **of_limits: Any) -> str:
    """What to say before limits are removed, since their requests go with them. Empty if none is waiting."""
    waiting = Increase.objects.filter(status=Increase.Status.REQUESTED, until__gt=clock.now())
    count = waiting.filter(*conditions, **of_limits).count()
    if count == 1:
        return "1 request for an increase is waiting for an answer, and is dropped."
    return f"{count:,} requests for an increase are waiting for an answer, and are dropped." if count else ""
