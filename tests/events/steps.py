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


def log(api, webhook):
    return api.results(f"/webhooks/{webhook['id']}/deliveries")


def tried(api, url):
    """The error of a test event's first attempt."""
    webhook = api.create("/webhooks", url=url)
    api.create(f"/webhooks/{webhook['id']}/test")
    deliver()
    return log(api, webhook)[0]["log"][0]["error"]
