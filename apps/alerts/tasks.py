"""Both jobs work in threads of their own, since the worker's thread has runs to release."""

import logging

from apps.alerts import delivery, watching
from apps.core.jobs import every
from apps.events.senders import Senders
from apps.limits.matrix import CALENDAR_PERIODS
from apps.limits.models import Limit

logger = logging.getLogger(__name__)


def _look_at_every_workspace(_: int) -> None:
    watched = Limit.objects.filter(enabled=True, period__in=CALENDAR_PERIODS)
    for workspace_id in list(watched.values_list("workspace_id", flat=True).distinct()):
        try:
            watching.look_ahead(workspace_id)
        except Exception:  # one workspace must not cost the others their alerts
            logger.exception("Could not forecast for workspace %s", workspace_id)


_senders = Senders("alert recipient", delivery.take_turn)
_forecaster = Senders("forecaster", _look_at_every_workspace)


@every(1)
def deliver_alerts() -> None:
    _senders.start(delivery.recipients_with_work())


@every(300)
def forecast_limits() -> None:
    _forecaster.start([0])
