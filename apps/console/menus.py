"""The sidebar, and the tabs of each section."""

from apps.limits.increases.selectors import count_awaiting
from apps.policies.selectors import count_to_answer
from apps.ui.navigation import Item, sidebar
from apps.workspaces.permissions import Permission

_POLICY_READERS = [Permission.POLICY_READ, Permission.POLICY_EDIT]
_APPROVERS = [Permission.POLICY_READ, Permission.DECISION_APPROVE]

sidebar += [
    Item("Overview", "overview", "overview"),
    Item("Runs", "runs", "runs", [Permission.RUN_READ]),
    Item("Limits", "limits", "limits", count=count_awaiting),
    Item("Usage", "usage", "usage", [Permission.LIMIT_READ]),
    Item("Alerts", "alerts", "warning", [Permission.LIMIT_READ]),
    Item("Policies", "policies", "policies", _POLICY_READERS, workspace_wide=True),
    Item("Approvals", "approvals", "approvals", _APPROVERS, count_to_answer, workspace_wide=True),
    Item("Projects", "projects", "projects", group=1),
    Item("LLM models", "models", "models", group=1),
    Item("Audit trail", "audit", "audit", [Permission.AUDIT_READ], group=2),
    Item("Exceptions", "exceptions", "search", [Permission.AUDIT_READ], group=2),
    Item("Plan & usage", "plan", "plan", [Permission.LIMIT_READ], group=2),
    Item("Security", "members", "security", [Permission.WORKSPACE_MANAGE], workspace_wide=True, group=2),
    Item("Settings", "settings", "settings", [Permission.WORKSPACE_MANAGE], workspace_wide=True, group=2),
]

RUNS = [Item("Now", "runs"), Item("History", "run_history")]
LIMITS = [
    Item("Limits", "limits"),
    Item("Increases", "increases", count=count_awaiting),
    Item("Prices", "prices", permissions=[Permission.LIMIT_READ]),
]
USAGE = [Item("Over time", "usage"), Item("Statements", "statements")]
ALERTS = [Item("History", "alerts"), Item("Recipients", "alert_recipients"), Item("Thresholds", "alert_thresholds")]
POLICIES = [
    Item("Policies", "policies", permissions=_POLICY_READERS),
    Item("Decisions", "decisions"),
    Item("Unresolved holds", "holds"),
]
SECURITY = [Item("Members", "members"), Item("Roles", "roles"), Item("API keys", "keys")]
SETTINGS = [Item("General", "settings"), Item("Webhooks", "webhooks")]
