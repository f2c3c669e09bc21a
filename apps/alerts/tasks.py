from apps.alerts import delivery
from apps.alerts.forecasting import Round
from apps.core.jobs import every
from apps.core.threads import JobThreads

_senders = JobThreads("alert recipient", delivery.take_turn)
_round = Round()
_forecaster = JobThreads("forecaster", lambda _: _round.make())


@every(1)
def deliver_alerts() -> None:
    _senders.start(delivery.recipients_with_work())


@every(300)
def forecast_limits() -> None:
    _forecaster.start([0])
