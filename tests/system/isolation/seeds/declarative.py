def seed(api, mark):
    config = {"projects": [{"slug": f"{mark}-declared"}]}
    api.expect(200, "PUT", "/config", config)
    return {"config": [("GET", "/config", None), ("PUT", "/config?dry_run=true&prune=true", config)]}
