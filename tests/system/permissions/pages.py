"""The table's rows for the pages of a workspace, and the pages that belong to none."""

from tests.system.permissions import rules as r
from tests.system.permissions.doors import Page
from tests.system.permissions.rules import anywhere, on_project, on_workspace

RENAME, NEW, REASON = {"name": "New"}, {"name": "New", "slug": "new"}, {"reason": "Typo"}
MORE = {"amount": "1", "reason": "Launch"}
EDITS_LIMITS, EDITS_POLICIES = on_workspace(r.LIMIT_EDIT), on_workspace(r.POLICY_EDIT)
READS_USAGE, APPROVES = on_project(r.LIMIT_READ), on_workspace(r.APPROVE)
# A form for something new opens for whoever could fill it in for some project.
OPENS_FOR_EDITORS = anywhere(r.LIMIT_EDIT)


def page(name, rule, shows="", query="", **arguments):
    return Page("GET", name, rule, shows=shows, query=query, arguments=arguments)


def button(name, rule, values=None, **arguments):
    return Page("POST", name, rule, values, arguments=arguments)


def form(name, rule, values=None, *, opens=None, **arguments):
    return [page(name, opens or rule, **arguments), button(name, rule, values, **arguments)]


ROWS = [
    page("overview", r.MEMBERS),
    page("plan", anywhere(r.LIMIT_READ)),
    *form("settings", r.MANAGES, RENAME),
    button("settings", r.REROUTES, {"timezone": "Asia/Tokyo"}),
    # Runs.
    page("runs", on_project(r.RUN_READ), "ours-run"),
    page("run_history", on_project(r.RUN_READ), "ours-run"),
    page("run", r.SEES_RUN),
    page("run", r.SEES_PAYLOAD, "in the payload", run_id="with-payload"),
    *form("stop_run", on_project(r.RUN_MANAGE)),
    *form("void_report", EDITS_LIMITS & r.SEES_RUN, REASON),
    # Limits, increases and prices.
    page("limits", READS_USAGE, "/limits/{limit_id}/"),
    page("limit", r.SEES_LIMIT),
    *form(
        "add_limit",
        on_project(r.LIMIT_EDIT),
        {"scope": "workflow", "subject": "ours-project/spare", "new1-maximum": "5"},
        opens=OPENS_FOR_EDITORS,
    ),
    *form("edit_limit", on_project(r.LIMIT_EDIT), {"limit{limit_id}-maximum": "7"}),
    *form("edit_limit", EDITS_LIMITS, {"limit{budget_id}-maximum": "7"}, limit_id="{budget_id}"),
    *form("remove_limit", on_project(r.LIMIT_EDIT)),
    *form("remove_limit", EDITS_LIMITS, limit_id="{budget_id}"),
    *form("add_increase", on_project(r.LIMIT_EDIT), MORE),
    *form("request_increase", r.SEES_LIMIT | r.SEES_RUN, MORE),
    page("increases", r.SEES_LIMIT, "For the launch"),
    *form("grant_increase", on_project(r.LIMIT_EDIT)),
    *form("decline_increase", on_project(r.LIMIT_EDIT)),
    *form("end_increase", on_project(r.LIMIT_EDIT), opens=r.SEES_LIMIT, increase_id="{granted_id}"),
    page("prices", r.SEES_PRICES),
    *form("add_price", EDITS_LIMITS, {"model": "spare", "input": "1", "output": "1"}),
    *form("edit_price", EDITS_LIMITS, {"input": "2"}),
    *form("remove_price", EDITS_LIMITS),
    *form("edit_fallback_rate", EDITS_LIMITS, {"rate": "2"}),
    # Usage and the audit trail.
    page("usage", READS_USAGE, "ours-project"),
    page("statements", anywhere(r.LIMIT_READ)),
    page("statement", READS_USAGE, "ours-project"),
    page(
        "foresight", READS_USAGE, "90 days", "?kind=tokens&scope=project&subject={project}&period=day&row=a&a-maximum=1"
    ),
    page("audit", on_project(r.AUDIT_READ), "ours-workflow", "?entity_type=workflow"),
    page("export_audit", on_project(r.AUDIT_READ), "ours-workflow"),
    page("exceptions", on_project(r.AUDIT_READ), "ours-run", "?category=voided"),
    page("export_exceptions", on_project(r.AUDIT_READ), "ours-run"),
    # Projects, workflows and models.
    page("projects", r.SEES_PROJECT, "/projects/ours-project/"),
    *form("add_project", r.MANAGES, NEW),
    page("project", r.SEES_PROJECT),
    page("project_limits", READS_USAGE),
    *form("project_settings", on_project(r.MANAGE), RENAME),
    *form("delete_project", r.REROUTES, opens=r.MANAGES),
    *form("add_workflow", on_project(r.MANAGE), NEW),
    page("workflow", on_project(r.RUN_READ), "ours-run"),
    page("workflow_limits", READS_USAGE),
    *form("workflow_settings", on_project(r.MANAGE), RENAME),
    button("workflow_settings", r.REROUTES, {"supervisor": "on"}),
    *form("delete_workflow", on_project(r.MANAGE) & on_project(r.LIMIT_EDIT), opens=on_project(r.MANAGE)),
    page("models", r.MEMBERS),
    *form("add_model", r.REROUTES, NEW, opens=r.MANAGES),
    *form("edit_model", r.MANAGES, RENAME),
    *form("delete_model", r.REROUTES, opens=r.MANAGES),
    # Members, roles and keys.
    *(page(name, r.MANAGES) for name in ("members", "roles", "keys")),
    *form("invite", r.HANDS_OUT, {"email": "new@example.com"}, opens=r.MANAGES),
    *form("withdraw_invitation", r.MANAGES),
    *form("member", r.HANDS_OUT, opens=r.MANAGES),
    *form("remove_member", r.HANDS_OUT, opens=r.MANAGES),
    *form("revoke_grant", r.HANDS_OUT, opens=r.MANAGES),
    *form("add_role", r.HANDS_OUT, RENAME | {"permissions": "run.read"}, opens=r.MANAGES),
    *form(
        "edit_role",
        r.MANAGES & on_workspace(r.AUDIT_READ),
        {"permissions": ["run.read", "audit.read"]},
        opens=r.MANAGES,
    ),
    *form("delete_role", r.HANDS_OUT, opens=r.MANAGES, role_id="{spare_role_id}"),
    *form("add_key", r.HANDS_OUT, RENAME | {"role": "{role_id}"}, opens=r.MANAGES),
    *form("key", r.HANDS_OUT, {"role": "{role_id}"}, opens=r.MANAGES),
    *form("revoke_key", r.HANDS_OUT, opens=r.MANAGES),
    # Policies and decisions.
    *(page(name, r.SEES_POLICIES) for name in ("policies", "policy", "policy_versions", "policy_version")),
    page("policy_counter", r.SEES_POLICIES),
    *form("policy_new", EDITS_POLICIES, NEW | {"actions": "refund.create"}),
    *form("policy_edit", EDITS_POLICIES, RENAME),
    *form("policy_publish", EDITS_POLICIES),
    *form("policy_delete", EDITS_POLICIES),
    *form("policy_discard", EDITS_POLICIES),
    *form("policy_restore", EDITS_POLICIES),
    *(page(name, on_workspace(r.POLICY_READ), "ours-hold") for name in ("decisions", "policy_decisions", "holds")),
    page("approvals", on_workspace(r.POLICY_READ, r.APPROVE), "ours-approval"),
    page("decision", on_workspace(r.POLICY_READ, r.APPROVE)),
    page("decision", on_workspace(r.POLICY_READ), id="ours-hold"),
    *form("decision_approve", APPROVES),
    *form("decision_reject", APPROVES),
    *form("decision_resolve", EDITS_POLICIES & on_workspace(r.POLICY_READ), REASON | {"outcome": "failure"}),
    # Webhooks and alerts. No worker runs, so nothing is sent.
    page("webhooks", r.MANAGES),
    *form(
        "add_webhook", r.SENDS_EVENTS, {"url": "https://hooks.invalid/", "event_types": "run.skipped"}, opens=r.MANAGES
    ),
    *form("webhook", r.MANAGES),
    *form("edit_webhook", r.SENDS_EVENTS, RENAME, opens=r.MANAGES),
    *form("replace_webhook_secret", r.SENDS_EVENTS, opens=r.MANAGES),
    *form("remove_webhook", r.MANAGES),
    *form("webhook_delivery", r.SENDS_EVENTS, opens=r.MANAGES),
    page("alerts", READS_USAGE, "/limits/{limit_id}/"),
    page("alert_thresholds", READS_USAGE, "/limits/{limit_id}/"),
    *form(
        "add_alert_threshold", on_project(r.LIMIT_EDIT), {"percent": 5, "limit": "{limit_id}"}, opens=OPENS_FOR_EDITORS
    ),
    *form("remove_alert_threshold", r.SETS_ALERTS),
    page("alert_recipients", READS_USAGE, "ours@example.com"),
    *form(
        "add_alert_recipient",
        r.SETS_ALERTS,
        {"channel": "email", "address": "new@example.com", "project": "{project}"},
        opens=OPENS_FOR_EDITORS,
    ),
    *form("alert_recipient", r.SETS_ALERTS, opens=READS_USAGE),
    *form("edit_alert_recipient", r.SETS_ALERTS, RENAME),
    *form("remove_alert_recipient", r.SETS_ALERTS),
    *form("alert_delivery", r.SETS_ALERTS, opens=READS_USAGE),
]

# By name or, if it has none, by pattern. These are about one's own account, or about no workspace.
FOR_ANYONE_SIGNED_IN = {
    "workspaces",
    "amount",
    "dollars",
    "account",
    "account_reauthenticate",
    "mfa_index",
    "mfa_reauthenticate",
    "mfa_activate_totp",
    "mfa_deactivate_totp",
    "mfa_view_recovery_codes",
    "mfa_generate_recovery_codes",
    "account_change_password",
    "account_set_password",
    "admin:index",
    "admin:jsi18n",
    "admin:password_change",
    "admin:password_change_done",
}
# These show nothing of a workspace, or take a secret of their own.
FOR_STRANGERS = {
    "home",
    "first_admin",
    "invitation",
    "sso_start",
    "sso_callback",
    "mfa_authenticate",
    "account_login",
    "account_logout",
    "account_inactive",
    "account_reset_password",
    "account_reset_password_done",
    "account_reset_password_from_key",
    "account_reset_password_from_key_done",
    "admin:login",
    "admin:logout",
    "api/v1/schema",
    "healthz",
    "readyz",
    "metrics",
}
