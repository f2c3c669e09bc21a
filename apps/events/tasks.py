from apps.core.jobs import every
from apps.core.threads import JobThreads
from apps.events import delivery

_senders = JobThreads("webhook", delivery.take_turn)


@every(1)
def deliver_webhooks() -> None:
    _senders.start(delivery.webhooks_with_work())
