"""The table's rows for the API."""

from tests.policies.calls import refund_request, refunds
from tests.system.permissions import rules as r
from tests.system.permissions.doors import BatchCommand, Endpoint
from tests.system.permissions.rules import anywhere, on_project, on_workspace

WORKFLOW, WORKFLOWS = "ours-project/ours-workflow", "/projects/ours-project/workflows"
RUN, POLICY, LIMIT = "/runs/ours-run", "/policies/ours-policy", "/limits/{limit_id}"
WEBHOOK, RECIPIENT = "/webhooks/{webhook}", "/alert-recipients/{recipient}"
RENAME, REPORT = {"name": "New"}, {"model": "opus", "tokens": 1}
MORE = {"amount": 1, "until": "2027-03-20", "reason": "Launch"}
PER_RUN = {"kind": "tokens", "period": "run", "maximum": 1}
PROPOSAL = f"kind=tokens&scope=workflow&subject={WORKFLOW}&period=day"
EXECUTES, EDITS_LIMITS, REQUESTS = on_project(r.RUN_EXECUTE), on_workspace(r.LIMIT_EDIT), on_workspace(r.REQUEST)
EDITS_POLICIES = on_workspace(r.POLICY_EDIT)


def get(path, rule, shows=""):
    return Endpoint("GET", path, rule, shows=shows)


def post(path, rule, body=None, **options):
    return Endpoint("POST", path, rule, body, **options)


def one(path, reading, changing, change=RENAME, *, removing=None):
    return [
        get(path, reading),
        Endpoint("PATCH", path, changing, change),
        Endpoint("DELETE", path, removing or changing),
    ]


def command(op, path, rule, body, **target):
    return [post(path, rule, body), BatchCommand("POST", "/batch", rule, {"op": op, **target, **body})]


def config(rule, **lists):
    return Endpoint("PUT", "/config", rule, lists)


ROWS = [
    # The workspace, and what limits apply to.
    get("/workspace", r.MEMBERS),
    Endpoint("PATCH", "/workspace", r.MANAGES, RENAME),
    Endpoint("PATCH", "/workspace", r.REROUTES, {"timezone": "Asia/Tokyo"}),
    get("/projects", r.SEES_PROJECT, "ours-project"),
    post("/projects", r.MANAGES, {"slug": "new"}),
    *one("/projects/ours-project", r.SEES_PROJECT, on_project(r.MANAGE), removing=r.REROUTES),
    Endpoint("DELETE", "/projects/spare", r.MANAGES),
    get(WORKFLOWS, r.SEES_PROJECT),
    post(WORKFLOWS, on_project(r.MANAGE), {"slug": "new"}),
    post(WORKFLOWS, r.REROUTES, {"slug": "new", "supervisor": True}),
    *one(f"{WORKFLOWS}/spare", r.SEES_PROJECT, on_project(r.MANAGE)),
    Endpoint("DELETE", f"{WORKFLOWS}/ours-workflow", on_project(r.MANAGE) & on_project(r.LIMIT_EDIT)),
    get("/models", r.MEMBERS),
    post("/models", r.REROUTES, {"slug": "new"}),
    *one("/models/ours-model", r.MEMBERS, r.MANAGES, removing=r.REROUTES),
    get("/unmatched-models", on_workspace(r.LIMIT_READ, r.MANAGE)),
    get("/audit?entity_type=workflow", on_project(r.AUDIT_READ), "ours-workflow"),
    # Limits. On a project, only its workflows' may be edited.
    get("/limits", on_project(r.LIMIT_READ), WORKFLOW),
    post("/limits", on_project(r.LIMIT_EDIT), PER_RUN | {"scope": "workflow", "subject": WORKFLOW}),
    post("/limits", EDITS_LIMITS, PER_RUN | {"scope": "project", "subject": "ours-project"}),
    *one(LIMIT, r.SEES_LIMIT, on_project(r.LIMIT_EDIT)),
    *one("/limits/{budget_id}", on_project(r.LIMIT_READ) | EDITS_LIMITS, EDITS_LIMITS),
    *one("/limits/{ceiling_id}", anywhere(r.LIMIT_READ) | EDITS_LIMITS, EDITS_LIMITS),
    post(f"{LIMIT}/increases", on_project(r.LIMIT_EDIT), MORE),
    post("/limits/{budget_id}/increases", EDITS_LIMITS, MORE),
    post(f"{LIMIT}/increase-requests", r.SEES_LIMIT | r.SEES_RUN, MORE),  # it has refused a run
    get("/increases", r.SEES_LIMIT, '"status":"requested"'),
    get("/increases/{increase_id}", r.SEES_LIMIT),
    post("/increases/{increase_id}/approval", on_project(r.LIMIT_EDIT), {"approve": True}),
    post("/increases/{granted_id}/end", on_project(r.LIMIT_EDIT)),
    # Prices and usage.
    get("/prices", r.SEES_PRICES),
    post("/prices", EDITS_LIMITS, {"model": "spare", "input": "1", "output": "1"}),
    *one("/prices/{price_id}", r.SEES_PRICES, EDITS_LIMITS, {"input": "2"}),
    get("/fallback-rate", r.SEES_PRICES),
    Endpoint("PUT", "/fallback-rate", EDITS_LIMITS, {"rate": "1"}),
    get("/unpriced-models", on_workspace(r.LIMIT_READ)),
    get("/usage", on_project(r.LIMIT_READ), "ours-project"),
    get(f"/usage/suggestion?{PROPOSAL}", on_project(r.LIMIT_READ)),
    get(f"/usage/replay?{PROPOSAL}&maximum=1", on_project(r.LIMIT_READ)),
    get(f"{LIMIT}/forecast", r.SEES_LIMIT),
    # Runs.
    get("/runs", on_project(r.RUN_READ), "ours-run"),
    get(RUN, r.SEES_RUN),
    get(RUN, r.SEES_PAYLOAD, '"payload"'),
    get(f"{RUN}/usage", r.SEES_RUN),
    *command("start", "/runs", EXECUTES, {"workflow": WORKFLOW}),
    post("/runs", EXECUTES, {"workflow": WORKFLOW, "dry_run": True}, only_reads=True),
    *command("call", f"{RUN}/calls", EXECUTES, {"model": "opus", "estimated_tokens": 1}, run="ours-run"),
    *command("usage", f"{RUN}/usage", EXECUTES, REPORT, run="ours-run"),
    *command("heartbeat", f"{RUN}/heartbeat", EXECUTES, {}, run="ours-run"),
    *command("finish", f"{RUN}/finish", EXECUTES, {"outcome": "completed"}, run="ours-run"),
    post(f"{RUN}/stop", on_project(r.RUN_MANAGE)),
    post(f"{RUN}/usage/ours-report/void", EDITS_LIMITS, {"reason": "Typo"}),
    # Policies and decisions, which belong to no project.
    get("/policies", r.SEES_POLICIES),
    get(POLICY, r.SEES_POLICIES),
    get(f"{POLICY}/versions", r.SEES_POLICIES),
    get(f"{POLICY}/counters/refunded", r.SEES_POLICIES),
    post(f"{POLICY}/test", r.SEES_POLICIES, refund_request(1), only_reads=True),
    Endpoint("PUT", POLICY, EDITS_POLICIES, refunds()),
    post(f"{POLICY}/publish", EDITS_POLICIES),
    post(f"{POLICY}/discard", EDITS_POLICIES),
    post(f"{POLICY}/versions/1/restore", EDITS_POLICIES),
    Endpoint("DELETE", POLICY, EDITS_POLICIES),
    get("/decisions", on_workspace(r.POLICY_READ), "ours-hold"),
    get("/decisions/ours-hold", on_workspace(r.POLICY_READ)),
    get("/decisions/ours-approval", on_workspace(r.POLICY_READ, r.APPROVE)),
    *command("decide", "/decisions", REQUESTS, refund_request(1)),
    *command("outcome", "/decisions/ours-hold/outcome", REQUESTS, {"outcome": "success"}, decision="ours-hold"),
    post("/decisions/unclaimed/claim", REQUESTS, {"claim_id": "claim"}),
    post("/decisions/claimed/execution", REQUESTS, {"claim_id": "claim", "outcome": "success"}),
    post("/decisions/ours-approval/approval", on_workspace(r.APPROVE), {"approve": True}),
    post("/decisions/ours-hold/resolution", EDITS_POLICIES, {"outcome": "failure", "reason": "Lost"}),
    # Events and alerts. No worker runs, so nothing is sent.
    get("/events", r.SEES_RUN, "run.skipped"),
    get("/events", on_workspace(r.POLICY_READ, r.APPROVE), "ours-approval"),
    get("/events", on_project(r.LIMIT_READ), "limit.threshold"),
    get("/webhooks", r.MANAGES),
    post("/webhooks", r.SENDS_EVENTS, {"url": "https://hooks.invalid/", "event_types": ["run.skipped"]}),
    *one(WEBHOOK, r.MANAGES, r.SENDS_EVENTS, removing=r.MANAGES),
    post(f"{WEBHOOK}/secret", r.SENDS_EVENTS),
    post(f"{WEBHOOK}/test", r.MANAGES),
    get(f"{WEBHOOK}/deliveries", r.MANAGES),
    post(f"{WEBHOOK}/deliveries/{{delivery}}/retry", r.SENDS_EVENTS),
    get("/alerts", on_project(r.LIMIT_READ), '"limit":{limit_id},'),
    get("/alert-thresholds", on_project(r.LIMIT_READ), '"limit":{limit_id}'),
    post("/alert-thresholds", on_project(r.LIMIT_EDIT), {"percent": 5, "limit": "{limit_id}"}),
    post("/alert-thresholds", EDITS_LIMITS, {"percent": 5}),
    *one("/alert-thresholds/{threshold}", on_project(r.LIMIT_READ), r.SETS_ALERTS, {"percent": 5}),
    get("/alert-recipients", on_project(r.LIMIT_READ), "ours@example.com"),
    post("/alert-recipients", r.SETS_ALERTS, {"channel": "email", "address": "a@example.com", "project": "{project}"}),
    post("/alert-recipients", r.SETS_ALERTS & EDITS_LIMITS, {"channel": "email", "address": "a@example.com"}),
    *one(RECIPIENT, on_project(r.LIMIT_READ), r.SETS_ALERTS),
    post(f"{RECIPIENT}/test", r.SETS_ALERTS),
    get(f"{RECIPIENT}/deliveries", on_project(r.LIMIT_READ)),
    post(f"{RECIPIENT}/deliveries/{{notification}}/retry", r.SETS_ALERTS),
    # Configuration as code: each part takes its own permission.
    get("/config", r.SEES_PROJECT, "ours-project"),
    get("/config", r.SEES_LIMIT, '"kind":"executions"'),
    get("/config", r.SEES_POLICIES, "ours-policy"),
    config(r.MANAGES, projects=[{"slug": "new"}]),
    config(on_project(r.LIMIT_EDIT), limits=[PER_RUN | {"scope": "workflow", "subject": WORKFLOW}]),
    config(EDITS_POLICIES, policies=[refunds(slug="new")]),
]
