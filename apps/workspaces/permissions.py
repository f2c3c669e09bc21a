from django.db import models


class Permission(models.TextChoices):
    LIMIT_READ = "usageLimit.read", "See limits and usage"
    LIMIT_EDIT = "usageLimit.edit", "Manage limits"
    RUN_READ = "run.read", "See runs, but not their payloads"
    RUN_EXECUTE = "run.execute", "Trigger, report and finish runs"
    RUN_MANAGE = "run.manage", "Stop or cancel any run"
    POLICY_READ = "policy.read", "See policies and decisions"
    POLICY_EDIT = "policy.edit", "Draft and publish policies, and resolve holds"
    DECISION_REQUEST = "decision.request", "Ask for decisions and report outcomes"
    DECISION_APPROVE = "decision.approve", "Answer approvals"
    AUDIT_READ = "audit.read", "See and export the audit trail"
    WORKSPACE_MANAGE = (
        "workspace.manage",
        "Manage projects, workflows, models, members, roles, keys and settings",
    )

    @property
    def codename(self) -> str:
        """Django and guardian read a dot as the end of an app label."""
        return self.value.replace(".", "_")


BY_CODENAME = {permission.codename: permission for permission in Permission}
MODEL_PERMISSIONS = tuple((permission.codename, str(permission.label)) for permission in Permission)

ADMINS = "Admins"
BUILT_IN_ROLES = {
    ADMINS: list(Permission),
    "Members": [Permission.RUN_READ],
    "Auditors": [Permission.RUN_READ, Permission.POLICY_READ, Permission.AUDIT_READ],
    "Services": [Permission.RUN_READ, Permission.RUN_EXECUTE, Permission.DECISION_REQUEST],
}
