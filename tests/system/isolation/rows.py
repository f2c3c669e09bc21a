from django.apps import apps

# The way from each model that has no `workspace` to one, or None for what belongs to the installation.
WAYS_TO_A_WORKSPACE = {
    "workspaces.Workspace": "pk",
    "workspaces.HistoricalWorkspace": "id",
    "workspaces.WorkspacePermission": "content_object",
    "workspaces.ProjectPermission": "content_object__workspace",
    "workspaces.User": "grants__workspace",
    "accounts.UnprovenAddress": "user__grants__workspace",
    "runs.LastSweep": None,
    "ui.Submission": None,
}


def rows_of(workspace):
    rows = {}
    for model in apps.get_models():
        way = WAYS_TO_A_WORKSPACE.get(model._meta.label, "workspace")
        if way and model._meta.app_config.name.startswith("apps."):
            rows[model._meta.label] = list(model._base_manager.filter(**{way: workspace.pk}).order_by("pk").values())
    return rows
