"""Changes that people make: drafts, versions, approvals and resolved holds."""

import msgspec
from django.db.models import Max

from apps.core import clock
from apps.core.errors import Conflict, Invalid, NotFound
from apps.core.validation import validate_and_save
from apps.engine.commands import Command
from apps.engine.dispatch import submit
from apps.policies import bodies, definitions, operations, selectors
from apps.policies.attributes import Attributes
from apps.policies.enforcement import lifecycle
from apps.policies.enforcement.context import DecisionContext
from apps.policies.models import Policy, PolicyVersion, ResolvedHold
from apps.policies.published import published_at
from apps.policies.restarts import restarts_between
from apps.workspaces.access import Access
from apps.workspaces.editing import editing
from apps.workspaces.locks import held_lock
from apps.workspaces.permissions import Permission

MOST_POLICIES = 200
MOST_COUNTERS_IN_FORCE = 200


def _require_revision(policy: Policy, revision: int | None) -> None:
    if revision == 0 and policy.revision:
        raise Conflict(f"Another policy has the slug {policy.slug!r}.", attr="slug")
    if revision is not None and revision != policy.revision:
        raise Conflict("Someone else has changed this policy in the meantime.", attr="revision", code="stale")


def save_draft(
    access: Access, slug: str, definition: definitions.Definition, *, revision: int | None = None
) -> tuple[Policy, bool]:
    """Also returns whether the policy is new. `revision` is the one that was edited, or 0 for a new policy."""
    access.require(Permission.POLICY_EDIT)
    definition = definitions.checked(definition)  # before the lock: it compiles every condition
    definition.name = definition.name or slug
    return _store_draft(access, slug, definition, revision)


def _store_draft(
    access: Access, slug: str, definition: definitions.Definition, revision: int | None
) -> tuple[Policy, bool]:
    with editing(access, Permission.POLICY_EDIT) as access:
        live = selectors.visible_policies(access)
        policy = live.filter(slug=slug).first() or Policy(workspace_id=access.workspace_id, slug=slug)
        _require_revision(policy, revision)
        created = policy.pk is None
        if created and live.count() >= MOST_POLICIES:
            raise Invalid(f"A workspace has at most {MOST_POLICIES} policies.")
        if created:  # so that nothing meant for a deleted policy's draft is done to this one
            namesakes = Policy.objects.filter(workspace_id=access.workspace_id, slug=slug)
            policy.revision = namesakes.aggregate(last=Max("revision"))["last"] or 0
        _replace_draft(policy, definition)
        return policy, created


def _replace_draft(policy: Policy, definition: definitions.Definition) -> None:
    draft = msgspec.to_builtins(definition)
    if draft != policy.draft:
        policy.name, policy.draft = definition.name, draft
        policy.revision += 1
        validate_and_save(policy)


def discard_draft(access: Access, slug: str, *, revision: int | None = None) -> Policy:
    """Makes the draft the same as the version in force."""
    with editing(access, Permission.POLICY_EDIT) as access:
        policy = selectors.policy_by_slug(access, slug)
        _require_revision(policy, revision)
        if (published := policy.published_definition) is None:
            raise Conflict("This policy has never been published, so its draft is all there is. Delete it instead.")
        _replace_draft(policy, published)
        return policy


def restore_version(
    access: Access, slug: str, number: int, *, policy_id: int | None = None, revision: int | None = None
) -> Policy:
    """Makes a version the draft, of a new policy if its own was deleted."""
    access.require(Permission.POLICY_EDIT)
    version = selectors.version_of(selectors.latest_by_slug(access, slug), number, policy_id)
    # It passed the checks when it was saved. They compile every condition, and a page calls this under the lock.
    return _store_draft(access, slug, version.definition, revision)[0]


def publish(access: Access, slug: str, *, confirm_restart: bool = False, revision: int | None = None) -> Policy:
    with editing(access, Permission.POLICY_EDIT) as access:
        policy = selectors.policy_by_slug(access, slug)
        _require_revision(policy, revision)
        if not policy.has_unpublished_changes:
            return policy
        draft = policy.draft_definition
        restarts = restarts_between(policy.published_definition, draft)
        if restarts and not confirm_restart:
            reasons = " ".join(f"Counter {restart.counter}: {restart.because}" for restart in restarts)
            raise Conflict(
                f"Publishing would restart counters at zero, which needs confirming. {reasons}",
                attr="confirm_restart",
                code="would_restart",
            )
        lock = held_lock(access.workspace_id)
        if len(published_at(lock).counters) - len(policy.counter_ids) + len(draft.counters) > MOST_COUNTERS_IN_FORCE:
            raise Invalid(f"A workspace's published policies have at most {MOST_COUNTERS_IN_FORCE} counters in all.")
        kept = policy.counter_ids.keys() - {restart.counter for restart in restarts}
        policy.counter_ids = {
            c.name: policy.counter_ids[c.name] if c.name in kept else lock.next_id() for c in draft.counters
        }
        policy.published, policy.version = policy.draft, selectors.next_version(policy)
        policy.revision += 1
        policy.save()
        PolicyVersion.objects.create(
            workspace_id=access.workspace_id,
            policy=policy,
            number=policy.version,
            document=policy.published,
            restarts=msgspec.to_builtins(restarts),
            published_at=lock.now,
            published_by=access.actor.name,
        )
        return policy


def delete_policy(access: Access, slug: str) -> None:
    """Its versions and decisions stay readable."""
    with editing(access, Permission.POLICY_EDIT) as access:
        policy = selectors.policy_by_slug(access, slug)
        policy.deleted_at = clock.now()
        policy.save()


def answer_approval(access: Access, decision_id: str, *, approve: bool, note: str = "") -> None:
    submit(access, Command(operations.APPROVAL, bodies.Approval(approve=approve, note=note), decision_id))


def resolve_hold(
    access: Access, decision_id: str, outcome: str, reason: str, actual: Attributes | None = None
) -> ResolvedHold:
    """Stands in for a report that never came."""

    def resolve(ctx: DecisionContext) -> ResolvedHold:
        decision = ctx.decision(decision_id)
        if decision is None:
            raise NotFound(f"There is no decision {decision_id!r}.")
        if decision.state not in lifecycle.AWAITING_OUTCOME:
            message = lifecycle.as_it_stands(decision, ctx.now).message
            raise Conflict(f"Decision {decision_id!r} is not waiting for an outcome. {message}")
        lifecycle.report(ctx, decision, outcome, actual or Attributes(b""))
        live = ctx.published.counters
        record = ResolvedHold(
            workspace_id=access.workspace_id,
            decision_external_id=decision_id,
            action=decision.action,
            outcome=outcome,
            amounts={live[s.counter_id].full_name: s.amount for s in decision.shares if s.counter_id in live},
            reason=reason.strip(),
            resolved_by=access.actor.name,
        )
        return validate_and_save(record)

    with editing(access, Permission.POLICY_EDIT) as access:
        return DecisionContext.transact(access.workspace_id, resolve)
