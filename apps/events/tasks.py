from apps.core.jobs import every
from apps.events import senders


@every(1)
def deliver_webhooks() -> None:
    senders.start_senders()
