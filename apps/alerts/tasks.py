"""Both jobs work in threads of their own, since the worker's thread has runs to release."""

from apps.alerts import delivery
from apps.alerts.forecasting import Round
from apps.core.jobs import every
from apps.events.senders import Senders

_senders = Senders("alert recipient", delivery.take_turn)
_round = Round()
_forecaster = Senders("forecaster", lambda _: _round.make())


@every(1)
def deliver_alerts() -> None:
    _senders.start(delivery.recipients_with_work())


@every(300)
def forecast_limits() -> None:
    _forecaster.start([0])
