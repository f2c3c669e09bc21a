"""A "-" keeps a page's own name apart from the slugs and ids that people choose."""

from django.urls import URLPattern, URLResolver, include, path

from apps.console import llm_models, overview, projects, settings, workflows
from apps.console.alerts import views as alerts
from apps.console.audit import views as audit
from apps.console.audit.exceptions import views as exceptions
from apps.console.events import views as webhooks
from apps.console.limits import editing as limit_editing
from apps.console.limits import increases
from apps.console.limits import views as limits
from apps.console.policies import approvals, decisions, holds, policies, versions
from apps.console.policies import editing as policy_editing
from apps.console.prices import views as prices
from apps.console.runs import detail as run
from apps.console.runs import lists as runs
from apps.console.security import grants, keys, members, roles
from apps.console.usage import views as usage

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

_recipient = [
    path("", alerts.RecipientPage.as_view(), name="alert_recipient"),
    path("edit/", alerts.EditRecipient.as_view(), name="edit_alert_recipient"),
    path("remove/", alerts.RemoveRecipient.as_view(), name="remove_alert_recipient"),
    path("deliveries/<int:notification>/", alerts.NotificationPage.as_view(), name="alert_delivery"),
]
_alerts: list[URLPattern | URLResolver] = [
    path("", alerts.AlertList.as_view(), name="alerts"),
    path("thresholds/", alerts.ThresholdList.as_view(), name="alert_thresholds"),
    path("thresholds/new/", alerts.AddThreshold.as_view(), name="add_alert_threshold"),
    path("thresholds/<int:threshold>/remove/", alerts.RemoveThreshold.as_view(), name="remove_alert_threshold"),
    path("recipients/", alerts.RecipientList.as_view(), name="alert_recipients"),
    path("recipients/new/", alerts.AddRecipient.as_view(), name="add_alert_recipient"),
    path("recipients/<int:recipient>/", include(_recipient)),
]
_webhooks = [
    path("", webhooks.WebhookList.as_view(), name="webhooks"),
    path("new/", webhooks.AddWebhook.as_view(), name="add_webhook"),
    path("<int:webhook>/", webhooks.WebhookPage.as_view(), name="webhook"),
    path("<int:webhook>/edit/", webhooks.EditWebhook.as_view(), name="edit_webhook"),
    path("<int:webhook>/secret/", webhooks.ReplaceSecret.as_view(), name="replace_webhook_secret"),
    path("<int:webhook>/remove/", webhooks.RemoveWebhook.as_view(), name="remove_webhook"),
    path("<int:webhook>/deliveries/<int:delivery>/", webhooks.DeliveryPage.as_view(), name="webhook_delivery"),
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
    path("limits/prices/", prices.Prices.as_view(), name="prices"),
    path("limits/prices/new/", prices.AddPrice.as_view(), name="add_price"),
    path("limits/prices/fallback/", prices.EditFallbackRate.as_view(), name="edit_fallback_rate"),
    path("limits/prices/<int:price_id>/", prices.EditPrice.as_view(), name="edit_price"),
    path("limits/prices/<int:price_id>/remove/", prices.RemovePrice.as_view(), name="remove_price"),
    path("usage/", usage.UsagePage.as_view(), name="usage"),
    path("usage/statements/", usage.Statements.as_view(), name="statements"),
    path("usage/statement.csv", usage.StatementFile.as_view(), name="statement"),
    path("usage/foresight/", usage.Foresight.as_view(), name="foresight"),
    path("approvals/", approvals.Approvals.as_view(), name="approvals"),
    path("policies/", policies.PolicyList.as_view(), name="policies"),
    path("policies/-/new/", policy_editing.NewPolicy.as_view(), name="policy_new"),
    path("policies/-/holds/", holds.Holds.as_view(), name="holds"),
    path("policies/-/decisions/", decisions.DecisionLog.as_view(), name="decisions"),
    path("policies/-/decisions/<id:id>/", decisions.DecisionPage.as_view(), name="decision"),
    path("policies/-/decisions/<id:id>/approve/", approvals.Approve.as_view(), name="decision_approve"),
    path("policies/-/decisions/<id:id>/reject/", approvals.Reject.as_view(), name="decision_reject"),
    path("policies/-/decisions/<id:id>/resolve/", holds.Resolve.as_view(), name="decision_resolve"),
    path("policies/<id:slug>/", policies.PolicyOverview.as_view(), name="policy"),
    path("policies/<id:slug>/edit/", policy_editing.EditPolicy.as_view(), name="policy_edit"),
    path("policies/<id:slug>/publish/", versions.Publish.as_view(), name="policy_publish"),
    path("policies/<id:slug>/discard/", versions.DiscardDraft.as_view(), name="policy_discard"),
    path("policies/<id:slug>/delete/", policies.DeletePolicy.as_view(), name="policy_delete"),
    path("policies/<id:slug>/decisions/", decisions.PolicyDecisions.as_view(), name="policy_decisions"),
    path("policies/<id:slug>/versions/", versions.Versions.as_view(), name="policy_versions"),
    path("policies/<id:slug>/versions/<int:number>/", versions.Version.as_view(), name="policy_version"),
    path("policies/<id:slug>/versions/<int:number>/restore/", versions.RestoreVersion.as_view(), name="policy_restore"),
    path("policies/<id:slug>/counters/<id:name>/", policies.CounterGroups.as_view(), name="policy_counter"),
    path("alerts/", include(_alerts)),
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
    path("settings/webhooks/", include(_webhooks)),
]
