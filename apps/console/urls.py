"""A "-" keeps a page's own name apart from the slugs and ids that people choose."""

from django.urls import URLPattern, URLResolver, include, path

from apps.console import llm_models, overview, projects, settings, workflows
from apps.console.audit import views as audit
from apps.console.audit.exceptions import views as exceptions
from apps.console.limits import editing as limit_editing
from apps.console.limits import increases
from apps.console.limits import views as limits
from apps.console.runs import detail as run
from apps.console.runs import lists as runs
from apps.console.security import grants, keys, members, roles
from apps.limits.increases.selectors import count_awaiting
from apps.ui.navigation import Item, settings_tabs, sidebar
from apps.workspaces.permissions import Permission

sidebar.add(Item("Overview", "overview", 10, "overview"))
sidebar.add(Item("Runs", "runs", 20, "runs", [Permission.RUN_READ]))
sidebar.add(Item("Limits", "limits", 30, "limits", count=count_awaiting))
sidebar.add(Item("Projects", "projects", 110, "projects"))
sidebar.add(Item("LLM models", "models", 120, "models"))
sidebar.add(Item("Audit trail", "audit", 200, "audit", [Permission.AUDIT_READ]))
sidebar.add(Item("Exceptions", "exceptions", 205, "search", [Permission.AUDIT_READ]))
sidebar.add(Item("Plan & usage", "plan", 210, "plan", [Permission.LIMIT_READ]))
sidebar.add(Item("Security", "members", 220, "security", [Permission.WORKSPACE_MANAGE], workspace_wide=True))
sidebar.add(Item("Settings", "settings", 230, "settings", [Permission.WORKSPACE_MANAGE], workspace_wide=True))
settings_tabs.add(Item("General", "settings", 10))

_workflow = [
    path("", workflows.WorkflowHistory.as_view(), name="workflow"),
    path("limits/", workflows.WorkflowLimits.as_view(), name="workflow_limits"),
    path("settings/", workflows.WorkflowSettings.as_view(), name="workflow_settings"),
    path("delete/", workflows.DeleteWorkflow.as_view(), name="delete_workflow"),
]
_project: list[URLPattern | URLResolver] = [
    path("", projects.ProjectWorkflows.as_view(), name="project"),
    path("limits/", projects.ProjectLimits.as_view(), name="project_limits"),
    path("settings/", projects.ProjectSettings.as_view(), name="project_settings"),
    path("delete/", projects.DeleteProject.as_view(), name="delete_project"),
    path("workflows/-/new/", workflows.AddWorkflow.as_view(), name="add_workflow"),
    path("workflows/<id:workflow>/", include(_workflow)),
]
_security = [
    path("", members.Members.as_view(), name="members"),
    path("invite/", members.Invite.as_view(), name="invite"),
    path("invitations/<int:invitation_id>/withdraw/", members.WithdrawInvitation.as_view(), name="withdraw_invitation"),
    path("members/<int:member_id>/", grants.HolderRoles.as_view(), name="member"),
    path("members/<int:member_id>/remove/", members.RemoveMember.as_view(), name="remove_member"),
    path("grants/<int:grant_id>/revoke/", grants.RevokeGrant.as_view(), name="revoke_grant"),
    path("roles/", roles.Roles.as_view(), name="roles"),
    path("roles/new/", roles.AddRole.as_view(), name="add_role"),
    path("roles/<int:role_id>/", roles.EditRole.as_view(), name="edit_role"),
    path("roles/<int:role_id>/delete/", roles.DeleteRole.as_view(), name="delete_role"),
    path("keys/", keys.Keys.as_view(), name="keys"),
    path("keys/new/", keys.AddKey.as_view(), name="add_key"),
    path("keys/<int:key_id>/", grants.HolderRoles.as_view(), name="key"),
    path("keys/<int:key_id>/revoke/", keys.RevokeKey.as_view(), name="revoke_key"),
]

urlpatterns = [
    path("", overview.Overview.as_view(), name="overview"),
    path("runs/", runs.RunsNow.as_view(), name="runs"),
    path("runs/-/history/", runs.RunHistory.as_view(), name="run_history"),
    path("runs/<id:run_id>/", run.RunPage.as_view(), name="run"),
    path("runs/<id:run_id>/stop/", run.StopRun.as_view(), name="stop_run"),
    path("runs/<id:run_id>/reports/<id:report_id>/void/", run.VoidReport.as_view(), name="void_report"),
    path("limits/", limits.Limits.as_view(), name="limits"),
    path("limits/new/<id:kind>/", limit_editing.AddLimit.as_view(), name="add_limit"),
    path("limits/<int:limit_id>/", limits.LimitPage.as_view(), name="limit"),
    path("limits/<int:limit_id>/edit/", limit_editing.EditLimit.as_view(), name="edit_limit"),
    path("limits/<int:limit_id>/remove/", limit_editing.RemoveLimit.as_view(), name="remove_limit"),
    path("limits/<int:limit_id>/increase/", increases.AddIncrease.as_view(), name="add_increase"),
    path("limits/<int:limit_id>/request/", increases.RequestIncrease.as_view(), name="request_increase"),
    path("limits/increases/", increases.Increases.as_view(), name="increases"),
    path("limits/increases/<int:increase_id>/grant/", increases.GrantIncrease.as_view(), name="grant_increase"),
    path("limits/increases/<int:increase_id>/decline/", increases.DeclineIncrease.as_view(), name="decline_increase"),
    path("limits/increases/<int:increase_id>/end/", increases.EndIncrease.as_view(), name="end_increase"),
    path("projects/", projects.Projects.as_view(), name="projects"),
    path("projects/-/new/", projects.AddProject.as_view(), name="add_project"),
    path("projects/<id:project>/", include(_project)),
    path("models/", llm_models.Models.as_view(), name="models"),
    path("models/-/new/", llm_models.AddModel.as_view(), name="add_model"),
    path("models/<id:model>/", llm_models.EditModel.as_view(), name="edit_model"),
    path("models/<id:model>/delete/", llm_models.DeleteModel.as_view(), name="delete_model"),
    path("audit/", audit.AuditTrail.as_view(), name="audit"),
    path("audit/export.<slug:extension>", audit.AuditExport.as_view(), name="export_audit"),
    path("exceptions/", exceptions.ExceptionsPage.as_view(), name="exceptions"),
    path("exceptions/export.csv", exceptions.ExceptionsFile.as_view(), name="export_exceptions"),
    path("plan/", overview.PlanAndUsage.as_view(), name="plan"),
    path("security/", include(_security)),
    path("settings/", settings.Settings.as_view(), name="settings"),
]
