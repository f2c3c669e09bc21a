# No test here starts a sender, so nothing is ever sent to it.
URL = "http://localhost:9/hook"


def seed(api, mark):
    api.workflow(f"{mark}-events/{mark}")
    api.limit(0, "executions", f"{mark}-events")
    api.start(f"{mark}-events/{mark}", id=f"{mark}-skipped")
    webhook, spare = (f"/webhooks/{api.create('/webhooks', url=URL, name=mark)['id']}" for _ in range(2))
    delivery = api.create(f"{webhook}/test")["id"]
    return {
        "events": [("GET", "/events", None)],
        "webhooks": [("GET", "/webhooks", None), ("POST", "/webhooks", {"url": URL})],
        "webhooks/<int:id>": [("GET", spare, None), ("PATCH", spare, {"name": "Renamed"}), ("DELETE", spare, None)],
        "webhooks/<int:id>/secret": [("POST", f"{webhook}/secret", None)],
        "webhooks/<int:id>/test": [("POST", f"{webhook}/test", None)],
        "webhooks/<int:id>/deliveries": [("GET", f"{webhook}/deliveries", None)],
        "webhooks/<int:id>/deliveries/<int:delivery>/retry": [("POST", f"{webhook}/deliveries/{delivery}/retry", None)],
    }
