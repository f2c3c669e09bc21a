"""Setting up webhooks. Like a key, a webhook is the workspace's, and gives no more than whoever set it up holds."""

import base64
import secrets
from collections.abc import Sequence
from typing import Any

from apps.core import clock
from apps.core.errors import Conflict, Forbidden, Invalid
from apps.core.validation import NAME_LENGTH, apply_changes, validate_and_save
from apps.events import feed, outbound, selectors
from apps.events.models import SUBSCRIBABLE, Delivery, EventType, Webhook
from apps.events.outbox import Outbox
from apps.events.visibility import missing_for_webhook
from apps.workspaces.access import Access, command_access, confirmed
from apps.workspaces.editing import editing
from apps.workspaces.locks import locked
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh

MOST_WEBHOOKS = 20


def receivable_types(access: Access) -> list[str]:
    return [kind.value for kind in SUBSCRIBABLE if not missing_for_webhook(access, kind)]


def create_webhook(
    access: Access, *, url: str, name: str = "", event_types: Sequence[str] | None = None, enabled: bool = True
) -> Webhook:
    """It gets the events from now on: by default, of every type that `access` may read."""
    with editing(access) as access:
        if selectors.webhooks(access).count() >= MOST_WEBHOOKS:
            raise Conflict(f"A workspace has at most {MOST_WEBHOOKS} webhooks. Remove one first.")
        webhook = Webhook(
            workspace_id=access.workspace_id,
            name=name,
            url=url,
            event_types=receivable_types(access) if event_types is None else event_types,
            enabled=enabled,
            secret=_new_secret(),
            cursor=feed.newest_id(access.workspace_id),
        )
        _save(access, webhook)
        return webhook


def update_webhook(access: Access, webhook: Webhook, **changes: Any) -> Webhook:
    with editing(access) as access:
        webhook = _managed(access, webhook)
        changed = apply_changes(webhook, changes, {"name", "url", "event_types", "enabled"})
        if "url" in changed:
            webhook.paused_until = None
        if changed == {"enabled"} and not webhook.enabled:  # any manager may stop a flow of events
            webhook.save()
        elif changed:
            _save(access, webhook)
        return webhook


def turn_off_gone(webhook: Webhook) -> bool:
    """Its URL answered 410 Gone, by which Standard Webhooks means to stop. Does nothing if it has a new URL by now."""
    with editing(command_access(webhook.workspace_id, "Runcap, on an answer of 410 Gone")) as access:
        if current := selectors.webhooks(access).filter(pk=webhook.pk, url=webhook.url).first():
            update_webhook(access, current, enabled=False)
        return current is not None


def replace_secret(access: Access, webhook: Webhook) -> Webhook:
    with editing(access) as access:
        webhook = _managed(access, webhook)
        _require_reading(access, webhook)
        webhook.secret, webhook.secret_made_at = _new_secret(), clock.now()
        webhook.save()
        return webhook


def delete_webhook(access: Access, webhook: Webhook) -> None:
    with editing(access) as access:
        webhook = _managed(access, webhook)
        webhook.deleted_at, webhook.secret, webhook.url = clock.now(), "", ""
        webhook.save()
        Delivery.objects.filter(webhook=webhook).give_up()


def send_test(access: Access, webhook: Webhook) -> Delivery:
    with locked(access.workspace_id) as lock:
        webhook = _managed(confirmed(access, lock), webhook)
        outbox = Outbox(lock)
        outbox.add(EventType.WEBHOOK_TEST, {"webhook": webhook.pk})
        outbox.flush()
        webhook.pause(None)
        return Delivery.objects.create(
            workspace_id=access.workspace_id, webhook=webhook, event_id=lock.last_id, due_at=lock.now
        )


def send_again(access: Access, webhook: Webhook, delivery_id: int) -> Delivery:
    with locked(access.workspace_id) as lock:
        access = confirmed(access, lock)
        webhook = _managed(access, webhook)
        _require_reading(access, webhook)
        delivery = selectors.delivery_by_id(webhook, delivery_id)
        delivery.send_again()
        return delivery


def _managed(access: Access, webhook: Webhook) -> Webhook:
    webhook = fresh(access, webhook)
    access.require(Permission.WORKSPACE_MANAGE)
    return webhook


def _require_reading(access: Access, webhook: Webhook) -> None:
    for kind in webhook.event_types:
        if missing := missing_for_webhook(access, kind):
            raise Forbidden(f"Sending {kind} takes the {missing} permission on the workspace.", attr="event_types")


def _save(access: Access, webhook: Webhook) -> None:
    if unknown := [kind for kind in webhook.event_types if kind not in SUBSCRIBABLE]:
        raise Invalid(f"There is no event type {unknown[0]!r}.", attr="event_types")
    if not webhook.event_types:
        raise Invalid("Choose at least one type of event that you may read.", attr="event_types")
    webhook.event_types = [kind.value for kind in SUBSCRIBABLE if kind in webhook.event_types]
    _require_reading(access, webhook)

    webhook.url = webhook.url.strip()
    url = outbound.checked_url(webhook.url)
    webhook.name = webhook.name or (url.host or "")[:NAME_LENGTH]
    webhook.destination = outbound.without_secrets(webhook.url)
    validate_and_save(webhook)


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
