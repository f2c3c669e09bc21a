def seed(api, mark):
    """No test here starts a sender, so nothing is sent."""
    api.workflow(path := f"{mark}-alerts/{mark}")
    email = {"channel": "email", "address": f"{mark}@example.com", "name": mark}
    recipient, spare = (
        f"/alert-recipients/{api.create('/alert-recipients', **email, project=project)['id']}"
        for project in (None, f"{mark}-alerts")
    )
    limit = api.limit(1, "executions", path, name=mark)
    api.finish(api.start(path))
    api.finish(api.start(path, unchecked=True))  # an overshoot
    threshold = f"/alert-thresholds/{api.create('/alert-thresholds', percent=50, limit=limit['id'])['id']}"
    delivery = api.results(f"{recipient}/deliveries")[0]["id"]
    return {
        "alerts": [("GET", "/alerts", None)],
        "alert-thresholds": [("GET", "/alert-thresholds", None), ("POST", "/alert-thresholds", {"percent": 60})],
        "alert-thresholds/<int:id>": [
            ("GET", threshold, None),
            ("PATCH", threshold, {"percent": 70}),
            ("DELETE", threshold, None),
        ],
        "alert-recipients": [
            ("GET", "/alert-recipients", None),
            ("POST", "/alert-recipients", {"channel": "email", "address": "more@example.com"}),
        ],
        "alert-recipients/<int:id>": [("GET", spare, None), ("PATCH", spare, {"name": "New"}), ("DELETE", spare, None)],
        "alert-recipients/<int:id>/test": [("POST", f"{recipient}/test", None)],
        "alert-recipients/<int:id>/deliveries": [("GET", f"{recipient}/deliveries", None)],
        "alert-recipients/<int:id>/deliveries/<int:delivery>/retry": [
            ("POST", f"{recipient}/deliveries/{delivery}/retry", None)
        ],
    }
