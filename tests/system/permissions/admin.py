"""The table's rows for the Django admin. Whatever a line does not allow, it allows to nobody, the operator included."""

from tests.system.permissions import rules as r
from tests.system.permissions.doors import AdminView, Page
from tests.system.permissions.rules import anywhere, on_project, on_workspace

RENAME, NEW = {"name": "New"}, {"name": "New", "slug": "new"}
ROLLING_COUNTERS = ("counters.RollingTotal", "counters.Settlement")
EDITS_LIMITS, EDITS_POLICIES = on_workspace(r.LIMIT_EDIT), on_workspace(r.POLICY_EDIT)
READS_USAGE, AUDITS = on_project(r.LIMIT_READ), on_project(r.AUDIT_READ)
AUDITS_ALL = on_workspace(r.AUDIT_READ)
OURS, IN_WORKSPACE = {"project_id": "{project_id}"}, {"workspace__slug": "acme"}


def model(label, sees, which=None, *, add=None, change=None, delete=None, history=None, actions=()):
    """`add` is (who may open the form, who may send it, values); `change` (rule, values); `delete` one or two rules.

    Each of `actions` is (name, rule, which row).
    """

    def view(method, name, rule, values=None, row=which):
        return AdminView(method, label, rule, values, view=name, which=row or {})

    def seeing(rule):
        return rule & sees if rule.enough else rule

    opens_add, adds, new = add or (r.NOBODY, r.NOBODY, None)
    changes, changed = change or (r.NOBODY, None)
    opens_delete, deletes = delete if isinstance(delete, tuple) else [delete or r.NOBODY] * 2
    in_bulk = [("delete_selected", deletes, which)] if delete else []
    return [
        view("GET", "changelist", sees),
        view("GET", "change", sees),
        view("GET", "history", seeing(history or r.NOBODY)),
        view("GET", "add", opens_add),
        view("POST", "add", adds, new),
        view("POST", "change", seeing(changes), changed),
        view("GET", "delete", seeing(opens_delete)),
        view("POST", "delete", seeing(deletes), {"post": "yes"}),
        *(view("POST", "changelist", seeing(rule), {"action": name}, row) for name, rule, row in (*in_bulk, *actions)),
    ]


def object_permissions(label, which, manages, hands_out):
    holder = {"view": "permissions_manage_user", "which": which, "arguments": {"user": "{user_id}"}}
    return [
        AdminView("GET", label, manages, view="permissions", which=which),
        AdminView("GET", label, manages, **holder),
        AdminView("POST", label, hands_out, {"roles": "{spare_role_id}"}, **holder),
    ]


def choices(app, of, field, rule, shows):
    query = f"?app_label={app}&model_name={of}&field_name={field}"
    return Page("GET", "admin:autocomplete", rule, shows=shows, query=query)


WORKFLOW, LIMIT = {"slug": "ours-workflow"}, {"pk": "{limit_id}"}
MANAGES_PROJECT, EDITS_WORKFLOW_LIMITS = on_project(r.MANAGE), on_project(r.LIMIT_EDIT)
HANDS_OUT_HERE = MANAGES_PROJECT & on_project(r.RUN_READ)
NEW_LIMIT = {"kind": "tokens", "scope": "workflow", "workflow": "{workflow_id}", "period": "run", "maximum": "5"}
MORE = {"limit": "{limit_id}", "amount": "1", "until": "2027-03-20", "until_0": "2027-03-20", "until_1": "12:00"}
REQUESTED = {"pk": "{increase_id}"}

ROWS = [
    Page("GET", "admin:search", r.MANAGES, shows="/events/webhook/", query="?s=webhook"),
    Page("GET", "admin:app_list", anywhere(r.AUDIT_READ), arguments={"app_label": "audit"}),
    choices("limits", "limit", "workflow", r.SEES_PROJECT, "ours-project"),
    choices("workspaces", "grant", "user", anywhere(r.MANAGE), "ours-admin@example.com"),
    # What limits apply to.
    *model(
        "workspaces.Workspace",
        r.MEMBERS,
        add=(r.OPERATOR, r.OPERATOR, NEW | {"timezone": "UTC"}),
        change=(r.MANAGES, RENAME),
        history=AUDITS_ALL,
    ),
    *object_permissions("workspaces.Workspace", {}, r.MANAGES, r.HANDS_OUT),
    *model("workspaces.Plan", anywhere(r.LIMIT_READ), change=(r.OPERATOR, RENAME), history=AUDITS_ALL),
    *model(
        "projects.Project",
        r.SEES_PROJECT,
        add=(r.MANAGES, r.MANAGES, NEW),
        change=(MANAGES_PROJECT, RENAME),
        delete=(r.MANAGES, r.REROUTES),
        history=AUDITS,
    ),
    *object_permissions("projects.Project", {}, MANAGES_PROJECT, HANDS_OUT_HERE),
    *model(
        "workflows.Workflow",
        r.SEES_PROJECT,
        WORKFLOW,
        add=(anywhere(r.MANAGE), MANAGES_PROJECT, NEW | {"project": "{project_id}"}),
        change=(MANAGES_PROJECT, RENAME),
        delete=(MANAGES_PROJECT, MANAGES_PROJECT & EDITS_WORKFLOW_LIMITS),
        history=AUDITS,
    ),
    *model(
        "llm_models.LlmModel",
        anywhere(*sorted(r.EVERYTHING)),
        IN_WORKSPACE,
        add=(r.MANAGES, r.REROUTES, NEW),
        change=(r.MANAGES, RENAME),
        delete=(r.MANAGES, r.REROUTES),
        history=AUDITS_ALL,
    ),
    *model("llm_models.UnmatchedName", on_workspace(r.LIMIT_READ, r.MANAGE)),
    # Limits and prices.
    *model(
        "limits.Limit",
        r.SEES_LIMIT,
        LIMIT,
        add=(anywhere(r.LIMIT_EDIT), EDITS_WORKFLOW_LIMITS, NEW_LIMIT),
        change=(EDITS_WORKFLOW_LIMITS, RENAME),
        delete=EDITS_WORKFLOW_LIMITS,
        history=AUDITS,
        actions=[
            ("turn_off", EDITS_WORKFLOW_LIMITS, LIMIT),
            ("turn_off", EDITS_LIMITS, {"pk": "{budget_id}"}),
            ("turn_on", EDITS_WORKFLOW_LIMITS, {"pk": "{idle_id}"}),
        ],
    ),
    *model(
        "limits.Increase",
        r.SEES_LIMIT,
        add=(anywhere(r.LIMIT_EDIT), EDITS_WORKFLOW_LIMITS, MORE),
        history=AUDITS,
        actions=[
            ("grant", EDITS_WORKFLOW_LIMITS, REQUESTED),
            ("decline", EDITS_WORKFLOW_LIMITS, REQUESTED),
            ("end", EDITS_WORKFLOW_LIMITS, {"pk": "{granted_id}"}),
        ],
    ),
    *model(
        "prices.Price",
        r.SEES_PRICES,
        add=(
            EDITS_LIMITS,
            EDITS_LIMITS,
            {"llm_model": "{model_id}", "starts_on": "2027-01-01", "input": 1, "output": 1},
        ),
        change=(EDITS_LIMITS, {"input": "2"}),
        delete=EDITS_LIMITS,
        history=AUDITS_ALL,
    ),
    *model(
        "prices.FallbackRate",
        r.SEES_PRICES,
        add=(EDITS_LIMITS, EDITS_LIMITS, {"rate": "2"}),
        change=(EDITS_LIMITS, {"rate": "2"}),
        history=AUDITS_ALL,
    ),
    # Runs and the audit trail.
    *(row for name in ("Run", "Call", "Intervention") for row in model(f"runs.{name}", on_project(r.RUN_READ))),
    *model("runs.Payload", r.SEES_PAYLOAD),
    *model("runs.LedgerEntry", READS_USAGE),
    *model(
        "runs.VoidedReport",
        on_project(r.LIMIT_READ, r.LIMIT_EDIT, r.AUDIT_READ),
        add=(EDITS_LIMITS, EDITS_LIMITS, {"run_external_id": "ours-run", "report_id": "ours-report", "reason": "Typo"}),
        history=AUDITS,
    ),
    *model("audit.AuditEntry", AUDITS, OURS),
    *model("limits.Overshoot", AUDITS, OURS),
    *model("audit.ChainHead", AUDITS_ALL),
    # Policies.
    *model(
        "policies.Policy",
        r.SEES_POLICIES,
        add=(EDITS_POLICIES, EDITS_POLICIES, {"slug": "new", "draft": '{{"actions": ["*"]}}'}),
        change=(EDITS_POLICIES, {"draft": '{{"actions": ["*"]}}'}),
        delete=EDITS_POLICIES,
        history=AUDITS_ALL,
        actions=[("publish", EDITS_POLICIES, None)],
    ),
    *model("policies.PolicyVersion", r.SEES_POLICIES),
    *(
        row
        for label in ("policies.Decision", "policies.LargeAttributes", "policies.PolicyVerdict", *ROLLING_COUNTERS)
        for row in model(label, on_workspace(r.POLICY_READ))
    ),
    *model(
        "policies.ResolvedHold",
        r.SEES_POLICIES,
        add=(
            EDITS_POLICIES,
            EDITS_POLICIES,
            {"decision_external_id": "ours-hold", "outcome": "failure", "reason": "Lost"},
        ),
        history=AUDITS_ALL,
    ),
    # Events and alerts. No worker runs, so nothing is sent.
    *model("events.Event", r.SEES_RUN, {"type": "run.skipped"}),
    *model("events.Delivery", r.MANAGES),
    *model(
        "events.Webhook",
        r.MANAGES,
        add=(r.MANAGES, r.SENDS_EVENTS, RENAME | {"url": "https://hooks.invalid/", "event_types": "run.skipped"}),
        change=(r.SENDS_EVENTS, RENAME),
        delete=r.MANAGES,
        history=AUDITS_ALL,
    ),
    *model("alerts.Alert", READS_USAGE, OURS),
    *model("alerts.Notification", READS_USAGE),
    *model(
        "alerts.Threshold",
        READS_USAGE,
        add=(anywhere(r.LIMIT_READ) & anywhere(r.LIMIT_EDIT), r.SETS_ALERTS, {"percent": 5, "limit": "{limit_id}"}),
        change=(r.SETS_ALERTS, {"percent": 5}),
        delete=r.SETS_ALERTS,
        history=AUDITS,
    ),
    *model(
        "alerts.Recipient",
        READS_USAGE,
        add=(
            anywhere(r.LIMIT_READ) & anywhere(r.LIMIT_EDIT),
            r.SETS_ALERTS,
            RENAME | {"channel": "email", "address": "new@example.com", "project": "{project_id}"},
        ),
        change=(r.SETS_ALERTS, RENAME),
        delete=r.SETS_ALERTS,
        history=AUDITS,
    ),
    # People, roles and keys.
    *model("workspaces.User", anywhere(r.MANAGE), {"pk": "{user_id}"}, change=(r.OPERATOR, RENAME)),
    *model(
        "workspaces.Membership", r.MANAGES, {"pk": "{member_id}"}, delete=(r.MANAGES, r.HANDS_OUT), history=AUDITS_ALL
    ),
    *model(
        "accounts.Invitation",
        r.MANAGES,
        add=(r.MANAGES, r.HANDS_OUT, {"email": "new@example.com", "role": "{role_id}"}),
        delete=r.MANAGES,
        history=AUDITS_ALL,
    ),
    *model(
        "workspaces.Role",
        anywhere(r.MANAGE),
        {"pk": "{spare_role_id}"},
        add=(r.MANAGES, r.HANDS_OUT, RENAME | {"permissions": "run.read"}),
        change=(r.MANAGES & AUDITS_ALL, {"permissions": ["run.read", "audit.read"]}),
        delete=(r.MANAGES, r.HANDS_OUT),
        history=AUDITS_ALL,
    ),
    *model(
        "workspaces.Grant",
        MANAGES_PROJECT,
        {"pk": "{grant_id}"},
        add=(anywhere(r.MANAGE), HANDS_OUT_HERE, {"user": "{user_id}", "role": "{role_id}", "project": "{project_id}"}),
        delete=(MANAGES_PROJECT, HANDS_OUT_HERE),
        history=AUDITS,
    ),
    *model(
        "workspaces.ApiKey",
        r.MANAGES,
        {"pk": "{key_id}"},
        add=(r.MANAGES, r.HANDS_OUT, RENAME | {"role": "{role_id}"}),
        delete=(r.MANAGES, r.HANDS_OUT),
        history=AUDITS_ALL,
    ),
    *model("workspaces.WorkspacePermission", r.MANAGES),
    *model("workspaces.ProjectPermission", MANAGES_PROJECT),
    # The installation's own.
    *(
        row
        for label in ("accounts.UnprovenAddress", "mfa.Authenticator", "socialaccount.SocialAccount")
        for row in model(label, r.OPERATOR, delete=r.OPERATOR)
    ),
    *(
        row
        for label in ("admin.LogEntry", "counters.Total", "runs.LastSweep", "usage.Cursor", "usage.RunCost")
        for row in model(label, r.OPERATOR)
    ),
    *model("workspaces.WorkspaceLock", r.OPERATOR),
]
