import msgspec
from django.db.models import QuerySet

from apps.events import feed
from apps.events.models import Delivery, EventType, OutgoingQuerySet, Webhook
from apps.events.visibility import missing_for_webhook
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import one


def webhooks(access: Access) -> QuerySet[Webhook]:
    access.require(Permission.WORKSPACE_MANAGE)
    return Webhook.objects.filter(workspace_id=access.workspace_id, deleted_at=None)


def webhook_by_id(access: Access, webhook_id: int) -> Webhook:
    return one(webhooks(access).filter(pk=webhook_id), f"webhook {webhook_id}")


def deliveries_of(webhook: Webhook) -> OutgoingQuerySet[Delivery]:
    """With each event's type and time. Its data is not for everyone who manages webhooks."""
    return Delivery.objects.filter(webhook=webhook).select_related("event").defer("event__data")


def delivery_by_id(webhook: Webhook, delivery_id: int) -> Delivery:
    return one(deliveries_of(webhook).filter(pk=delivery_id), f"delivery {delivery_id}")


def bodies_of(access: Access, delivery: Delivery) -> dict[str, str]:
    """What was sent, less a run's payload, and what came back. An answer may repeat the request, payload and all."""
    event = delivery.event
    if event.type != EventType.WEBHOOK_TEST and (missing := missing_for_webhook(access, event.type)):
        return {"missing_permission": missing}
    (answer,) = feed.present([event], with_payload=lambda _: False)
    request_body = msgspec.json.format(msgspec.json.encode(answer)).decode()
    return {"request_body": request_body, "response_body": delivery.response_body_for(access)}
