"""The sample company's workflows, and what their runs are like."""

from typing import Any, NamedTuple

WORKSPACE = "acme"
RUNNER_KEY = "Production runners"
ADMIN, LEAD, AUDITOR, ENGINEER, OPERATOR = (
    f"{role}@example.com" for role in ("admin", "payments-lead", "auditor", "engineer", "operator")
)

OPUS, SONNET, HAIKU = "claude-opus-4-1", "claude-sonnet-4-5", "claude-haiku-4-5"
GPT, GEMINI, UNLISTED = "gpt-5", "gemini-2.5-pro", "mistral-large-latest"


class Job(NamedTuple):
    path: str
    name: str
    trigger: str  # what its runs' ids begin with
    steps: dict[str, str]  # the model that each step calls
    tokens: int  # in a usual run
    weight: int  # how often it comes up in the history
    # Live, `burst` runs arrive every so many seconds. Those that nothing refuses are small, to suit any uptime.
    every: int | None = None
    burst: int = 1
    loops_one_in: int | None = None  # such a run goes on until it is stopped

    @property
    def project(self) -> str:
        return self.path.partition("/")[0]

    def payload(self, number: int) -> dict[str, Any]:
        return {"event": f"{self.trigger}.created", self.trigger: {"number": number, "priority": 1 + number % 3}}


PROJECTS = {
    "payments": "Payments",
    "support": "Customer support",
    "platform": "Platform",
    "growth": "Growth",
    "data": "Data",
}

JOBS = {
    job.path: job
    for job in (
        Job("payments/refunds", "Refund checks", "refund", {"look up": HAIKU, "decide": SONNET}, 2_000, 2, every=14),
        Job("payments/disputes", "Dispute evidence", "dispute", {"gather": SONNET, "argue": OPUS}, 3_200_000, 5),
        Job("payments/invoices", "Invoice matching", "invoice", {"extract": GEMINI, "match": GPT}, 1_400_000, 3),
        Job("support/triage", "Ticket triage", "ticket", {"classify": HAIKU, "route": HAIKU}, 1_200, 3, 12, burst=4),
        Job("support/replies", "Escalation replies", "case", {"research": SONNET, "draft": SONNET}, 5_500_000, 5),
        Job("platform/code-review", "Code review", "pr", {"read": SONNET, "review": OPUS}, 6_000_000, 8),
        Job("platform/alerts", "Alert triage", "alert", {"query": HAIKU, "explain": SONNET}, 3_500, 2, 11, 1, 3),
        Job("platform/watchdog", "Watchdog", "check", {"inspect": HAIKU}, 40_000, 1),
        Job("growth/leads", "Lead research", "lead", {"search": GPT, "summarise": UNLISTED}, 900_000, 5, every=37),
        Job("growth/campaigns", "Campaign copy", "brief", {"draft": GPT, "edit": SONNET}, 300_000, 2, every=26),
        Job("data/backfill", "Catalogue backfill", "batch", {"label": GEMINI, "verify": GEMINI}, 4_000_000, 3),
    )
}

# Once in each window, a large run takes the workflow's token limit this far. So whatever the day, and however
# long the demo runs, one limit is near and one is full.
LARGE_RUNS = {"data/backfill": 0.87, "growth/campaigns": 1.0}
