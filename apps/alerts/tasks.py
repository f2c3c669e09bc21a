from celery import shared_task

from apps.alerts import delivery
from apps.alerts.forecasting import Forecaster

_forecaster = Forecaster()


@shared_task
def deliver_alerts() -> None:
    deliver_to_recipient.delay_each(delivery.recipients_with_work())


@shared_task(max_running=100)
def deliver_to_recipient(recipient_id: int) -> None:
    delivery.deliver_due(recipient_id)


@shared_task
def forecast_limits() -> None:
    _forecaster.run()
