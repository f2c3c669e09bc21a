from celery import shared_task

from apps.events import delivery


@shared_task
def deliver_webhooks() -> None:
    deliver_to_webhook.delay_each(delivery.webhooks_with_work())


@shared_task(max_running=100)
def deliver_to_webhook(webhook_id: int) -> None:
    delivery.deliver_due(webhook_id)
