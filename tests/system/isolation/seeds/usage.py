from apps.usage.services import roll_up


def seed(api, mark):
    path = f"{mark}-usage/{mark}"
    api.workflow(path)
    limit = api.limit(10**9, subject=path)
    api.report(api.start(path, id=f"{mark}-dear"), 1000, model="gpt-5", step=mark)
    roll_up()
    proposal = "kind=tokens&scope=workspace&period=day"
    return {
        "usage": [("GET", f"/usage?by={by}", None) for by in ("project", "workflow", "model", "step")],
        "usage/suggestion": [("GET", f"/usage/suggestion?{proposal}", None)],
        "usage/replay": [("GET", f"/usage/replay?{proposal}&maximum=0", None)],
        "limits/<int:id>/forecast": [("GET", f"/limits/{limit['id']}/forecast", None)],
    }
