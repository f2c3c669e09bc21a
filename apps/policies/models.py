"""Policies, decisions and counts. The engine's rows take their ids from the workspace's lock."""

from typing import Any

import msgspec
from django.db import models
from django.db.models import Q

from apps.core.validation import NAME_LENGTH, name_field, slug_field
from apps.policies.definitions import Definition
from apps.policies.reports import EarlierOutcome, Excess
from apps.policies.rules import Share, Verdict
from apps.workspaces.models import NumberedByLock, Removable, WorkspaceOwned, hot_reference


class Policy(Removable):
    entity_type = "policy"
    audit_fields = ("slug", "name", "version", "draft", "published")

    slug = slug_field()
    name = name_field()
    draft = models.JSONField()
    # The version in force. Before the first is published there is none, and the policy does nothing.
    version = models.IntegerField(null=True, blank=True)
    published = models.JSONField(null=True, blank=True)
    # By name. A counter restarts by getting a new id, under which nothing has been counted.
    counter_ids = models.JSONField(default=dict, blank=True)
    # Goes up with each change, so that nobody overwrites or publishes a draft that they have not seen.
    revision = models.IntegerField(default=0)

    class Meta:
        verbose_name_plural = "policies"
        constraints = [
            models.UniqueConstraint(fields=["workspace", "slug"], condition=Q(deleted_at=None), name="policy_slug")
        ]

    @property
    def draft_definition(self) -> Definition:
        return msgspec.convert(self.draft, Definition)

    @property
    def published_definition(self) -> Definition | None:
        return None if self.published is None else msgspec.convert(self.published, Definition)

    @property
    def has_unpublished_changes(self) -> bool:
        return bool(self.draft != self.published)


class PolicyVersion(models.Model):
    """Never changed or deleted. The audit trail has its publishing as a change to the policy."""

    workspace = models.ForeignKey("workspaces.Workspace", models.PROTECT, related_name="+")
    policy = models.ForeignKey(Policy, models.PROTECT, related_name="versions", db_index=False)
    number = models.IntegerField()
    document = models.JSONField()
    restarts = models.JSONField()
    published_at = models.DateTimeField()
    published_by = models.CharField(max_length=254)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["policy", "number"], name="policy_version_number")]

    def __str__(self) -> str:
        return f"{self.document['name']}, version {self.number}"

    @property
    def definition(self) -> Definition:
        return msgspec.convert(self.document, Definition)


class Result(models.TextChoices):
    ALLOW = "allow", "Allow"
    REQUIRE_APPROVAL = "require_approval", "Require approval"
    BLOCK = "block", "Block"


class State(models.TextChoices):
    BLOCKED = "blocked", "Blocked"
    AWAITING_APPROVAL = "awaiting_approval", "Awaiting approval"
    REJECTED = "rejected", "Rejected"
    PENDING = "pending", "Pending"
    AUTHORIZED = "authorized", "Authorized"
    EXPIRED = "expired", "Expired"
    EXECUTING = "executing", "Executing"
    UNCERTAIN = "uncertain", "Uncertain"
    SETTLED = "settled", "Settled"
    RELEASED = "released", "Released"


class Outcome(models.TextChoices):
    SUCCESS = "success"
    FAILURE = "failure"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


EXCEEDED = Q(excesses_json__isnull=False)


class Decision(NumberedByLock):
    """Its JSON is kept as text: PostgreSQL's jsonb would reorder keys and refuse \\u0000."""

    external_id = models.CharField("id", max_length=128)
    action = models.CharField(max_length=NAME_LENGTH)
    # Blank where they are too large to travel with every change, and lie in LargeAttributes.
    attributes = models.TextField(blank=True)
    fingerprint = models.CharField(max_length=32)
    managed = models.BooleanField(default=False)
    expires_in_seconds = models.IntegerField(null=True)
    requested_by = models.CharField(max_length=254)
    requester_id = models.BigIntegerField(null=True)
    created_at = models.DateTimeField()
    result = models.CharField(max_length=16, choices=Result)
    verdicts_json = models.TextField()

    state = models.CharField(max_length=20, choices=State)
    message = models.TextField()
    shares_json = models.TextField()
    # It holds capacity, and nothing but a report or a person will end that.
    unresolved = models.BooleanField(default=False)
    # When it expires, while it awaits an approval or a claim.
    due_at = models.DateTimeField(null=True)
    approved = models.BooleanField(null=True)
    answered_by = models.CharField(max_length=254, blank=True)
    answerer_id = models.BigIntegerField(null=True)
    answered_at = models.DateTimeField(null=True)
    note = models.TextField(blank=True)
    claim_digest = models.CharField(max_length=64, blank=True)
    claimer_id = models.BigIntegerField(null=True)
    claimed_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, choices=Outcome, blank=True)
    reported_at = models.DateTimeField(null=True)
    unauthorized = models.BooleanField(default=False)
    # Null rather than blank, so that SQLite could add them without copying the table.
    earlier_outcomes_json = models.TextField(null=True)  # noqa: DJ001
    excesses_json = models.TextField(null=True)  # noqa: DJ001

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "external_id"], name="decision_external_id")]
        indexes = [
            models.Index(fields=["workspace", "state", "id"], name="decision_state"),
            models.Index(fields=["workspace", "action", "id"], name="decision_action"),
            models.Index(fields=["workspace", "result", "id"], name="decision_result"),
            models.Index(fields=["workspace", "requester_id"], name="decision_requester"),
            models.Index(
                fields=["workspace", "claimer_id"], condition=Q(claimer_id__isnull=False), name="decision_claimer"
            ),
            models.Index(fields=["workspace", "id"], condition=Q(unresolved=True), name="decision_unresolved"),
            models.Index(fields=["workspace", "id"], condition=Q(unauthorized=True), name="decision_unauthorized"),
            models.Index(fields=["workspace", "id"], condition=EXCEEDED, name="decision_exceeded"),
            models.Index(
                fields=["workspace", "answered_at"], condition=Q(answered_at__isnull=False), name="decision_answered"
            ),
            models.Index(fields=["workspace", "due_at"], condition=Q(due_at__isnull=False), name="decision_due"),
        ]

    def __str__(self) -> str:
        return self.external_id

    @property
    def shares(self) -> list[Share]:
        return msgspec.json.decode(self.shares_json, type=list[Share])

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return msgspec.json.decode(self.verdicts_json, type=dict[str, Verdict])

    @property
    def earlier_outcomes(self) -> list[EarlierOutcome]:
        return msgspec.json.decode(self.earlier_outcomes_json or "[]", type=list[EarlierOutcome])

    @property
    def excesses(self) -> list[Excess]:
        return msgspec.json.decode(self.excesses_json or "[]", type=list[Excess])


class LargeAttributes(models.Model):
    id = models.BigIntegerField(primary_key=True)  # the decision's
    workspace = hot_reference("workspaces.Workspace")
    text = models.TextField()

    class Meta:
        verbose_name_plural = "large attributes"

    def __str__(self) -> str:
        return f"Attributes of decision {self.pk}"


# SQLite uses a partial index only for a query that repeats its condition.
NOT_ALLOWING = ~Q(verdict=Result.ALLOW.value)


class PolicyVerdict(NumberedByLock):
    """Finds one policy's decisions without reading everyone else's."""

    policy = hot_reference("policies.Policy")
    decision = hot_reference("policies.Decision")
    verdict = models.CharField(max_length=16, choices=Result)

    class Meta:
        indexes = [
            models.Index(fields=["policy", "id", "verdict"], name="verdict_policy"),
            models.Index(fields=["policy", "verdict", "id"], condition=NOT_ALLOWING, name="verdict_not_allowing"),
            models.Index(fields=["decision", "policy"], name="verdict_decision"),
        ]

    def __str__(self) -> str:
        return self.get_verdict_display()


class ResolvedHold(WorkspaceOwned):
    """Why a person ended a hold whose outcome was never reported."""

    entity_type = "resolved_hold"

    decision_external_id = models.CharField("decision", max_length=128, db_index=True)
    action = models.CharField(max_length=NAME_LENGTH)
    outcome = models.CharField(max_length=16, choices=Outcome)
    amounts = models.JSONField(blank=True)
    reason = models.CharField(max_length=1000)
    resolved_by = models.CharField(max_length=254)

    def __str__(self) -> str:
        return f"Hold of decision {self.decision_external_id}"

    def audit_values(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in ("action", "outcome", "amounts", "reason")}
        return {"decision": self.decision_external_id, **values}
