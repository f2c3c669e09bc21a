"""Makes events happen, and delivers them."""

from apps.events import delivery


def release(api, project="core", payload=None):
    api.limit(1, "parallel", project)
    first = api.start(f"{project}/review")
    api.start(f"{project}/review", id=project, payload=payload)
    api.finish(first)


def skip(api, count):
    api.batch(*({"op": "start", "workflow": "core/review", "id": f"r{n}"} for n in range(count)))


def deliver():
    for webhook_id in delivery.webhooks_with_work():
        delivery.deliver_due(webhook_id)
