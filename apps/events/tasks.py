from apps.core.jobs import every
from apps.events import delivery
from apps.events.senders import Senders

_senders = Senders("webhook", delivery.take_turn)


@every(1)
def deliver_webhooks() -> None:
    _senders.start(delivery.webhooks_with_work())
