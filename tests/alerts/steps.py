"""Adds recipients, and delivers their alerts."""

from apps.alerts import delivery


def deliver():
    for recipient_id in delivery.recipients_with_work():
        delivery.deliver_due(recipient_id)


def add(api, address, **fields):
    channel = "slack" if address.startswith("http") else "email"
    return f"/alert-recipients/{api.create('/alert-recipients', channel=channel, address=address, **fields)['id']}"
