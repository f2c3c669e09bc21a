def seed(api, mark):
    path = f"{mark}/{mark}"
    api.patch("/workspace", name=mark)
    api.create("/models", slug=mark)
    api.create("/models", slug=f"{mark}-spare")
    api.workflow(f"{mark}-spare/{mark}")
    limit = f"/limits/{api.limit(1000, subject=path)['id']}"
    api.limit(1, "parallel", mark)
    run = api.start(path, id=mark, payload=mark)
    api.start(path)
    api.call(run, "call", 5, mark)
    api.report(run, 5, "report", f"{mark}-unknown")
    api.report(run, 5, "mistake", mark)
    api.post(f"/runs/{mark}/usage/mistake/void", reason=mark)

    def detail(url):
        return [("GET", url, None), ("PATCH", url, {"name": "Renamed"}), ("DELETE", url, None)]

    def on_run(action, body=None):
        return {f"runs/<id:id>/{action}": [("POST", f"/runs/{mark}/{action}", body)]}

    workflows, report = f"/projects/{mark}/workflows", {"model": "gpt", "tokens": 1}
    new_limit = {"kind": "tokens", "period": "week", "maximum": 1}
    return {
        "workspace": [("GET", "/workspace", None), ("PATCH", "/workspace", {"timezone": "Asia/Tokyo"})],
        "audit": [("GET", "/audit", None)],
        "unmatched-models": [("GET", "/unmatched-models", None)],
        "runs": [("GET", "/runs", None), ("POST", "/runs", {"workflow": path})],
        "runs/<id:id>": [("GET", f"/runs/{mark}", None)],
        "runs/<id:id>/usage": [("GET", f"/runs/{mark}/usage", None), ("POST", f"/runs/{mark}/usage", report)],
        "runs/<id:id>/usage/<id:report_id>/void": [("POST", f"/runs/{mark}/usage/report/void", {"reason": "x"})],
        **on_run("calls", {"model": "gpt"}),
        **on_run("heartbeat"),
        **on_run("stop"),
        **on_run("finish", {"outcome": "completed"}),
        "batch": [("POST", "/batch", {"commands": [{"op": "usage", "run": mark, **report}]})],
        "limits": [
            ("GET", "/limits", None),
            *(
                ("POST", "/limits", {"scope": scope, "subject": subject, **new_limit})
                for scope, subject in (("project", mark), ("workflow", path), ("model", mark))
            ),
        ],
        "limits/<int:id>": detail(limit),
        "models": [("GET", "/models", None), ("POST", "/models", {"slug": "new"})],
        "models/<id:model>": detail(f"/models/{mark}-spare"),
        "projects": [("GET", "/projects", None), ("POST", "/projects", {"slug": "new"})],
        "projects/<id:project>/workflows": [("GET", workflows, None), ("POST", workflows, {"slug": "new"})],
        "projects/<id:project>/workflows/<id:workflow>": detail(f"/projects/{mark}-spare/workflows/{mark}"),
        "projects/<id:project>": detail(f"/projects/{mark}-spare"),
    }
