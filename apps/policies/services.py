"""Changes that people make: drafts, versions, approvals and resolved holds."""

from collections.abc import Sequence

import msgspec
from django.db.models import Max

from apps.core import clock
from apps.core.errors import Conflict, Invalid, NotFound
from apps.core.validation import check, validate_and_save
from apps.engine.commands import Command
from apps.engine.dispatch import submit
from apps.policies import bodies, definitions, operations, selectors
from apps.policies.attributes import Attributes
from apps.policies.enforcement import lifecycle
from apps.policies.enforcement.context import DecisionContext
from apps.policies.models import Policy, PolicyVersion, ResolvedHold
from apps.policies.restarts import restarts_between
from apps.workspaces import bulk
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
    return _store_draft(access, slug, checked_draft(slug, definition), revision)


def checked_draft(slug: str, definition: definitions.Definition) -> definitions.Definition:
    """Call it before taking the lock, since it compiles every condition."""
    definition = definitions.checked(definition)
    definition.name = definition.name or slug
    return definition


def _store_draft(
    access: Access, slug: str, definition: definitions.Definition, revision: int | None
) -> tuple[Policy, bool]:
    with editing(access, Permission.POLICY_EDIT) as access:
        live = selectors.visible_policies(access)
        found = live.filter(slug=slug).first()
        _require_revision(found or Policy(), revision)
        policy = found or new_policy(access, slug, others=live.count())
        if change_draft(policy, definition):
            policy.save()
        return policy, found is None


def new_policy(access: Access, slug: str, *, others: int) -> Policy:
    if others >= MOST_POLICIES:
        raise Invalid(f"A workspace has at most {MOST_POLICIES} policies.")
    # Revisions go on from a deleted namesake's, so that nothing meant for its draft is done to this one.
    namesakes = Policy.objects.filter(workspace_id=access.workspace_id, slug=slug)
    revision = namesakes.aggregate(last=Max("revision"))["last"] or 0
    return Policy(workspace_id=access.workspace_id, slug=slug, revision=revision)


def change_draft(policy: Policy, definition: definitions.Definition) -> bool:
    """Checks and makes the change without saving it, and returns whether there was any."""
    draft = msgspec.to_builtins(definition)
    if changed := bool(draft != policy.draft):
        policy.name, policy.draft = definition.name, draft
        policy.revision += 1
        check(policy)
    return changed


def discard_draft(access: Access, slug: str, *, revision: int | None = None) -> Policy:
    """Makes the draft the same as the version in force."""
    with editing(access, Permission.POLICY_EDIT) as access:
        policy = selectors.policy_by_slug(access, slug)
        _require_revision(policy, revision)
        if (published := policy.published_definition) is None:
            raise Conflict("This policy has never been published, so its draft is all there is. Delete it instead.")
        if change_draft(policy, published):
            policy.save()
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
        if policy.has_unpublished_changes:
            in_force = sum(map(len, selectors.visible_policies(access).values_list("counter_ids", flat=True)))
            publish_versions(access, [new_version(policy, in_force, confirm_restart=confirm_restart)])
        return policy


def new_version(policy: Policy, counters_in_force: int, *, confirm_restart: bool) -> PolicyVersion:
    """Checks that the draft may be published, and changes nothing."""
    draft = policy.draft_definition
    restarts = restarts_between(policy.published_definition, draft)
    if restarts and not confirm_restart:
        reasons = " ".join(f"Counter {restart.counter}: {restart.because}" for restart in restarts)
        raise Conflict(
            f"Publishing would restart counters at zero, which needs confirming. {reasons}",
            attr="confirm_restart",
            code="would_restart",
        )
    if counters_in_force - len(policy.counter_ids) + len(draft.counters) > MOST_COUNTERS_IN_FORCE:
        raise Invalid(f"A workspace's published policies have at most {MOST_COUNTERS_IN_FORCE} counters in all.")
    return PolicyVersion(
        workspace_id=policy.workspace_id,
        policy=policy,
        number=selectors.next_version(policy),
        document=policy.draft,
        restarts=msgspec.to_builtins(restarts),
    )


def publish_versions(access: Access, versions: Sequence[PolicyVersion]) -> None:
    """Inside an edit, once their policies have been saved."""
    lock = held_lock(access.workspace_id)
    policies = [(version.policy, version.policy.audit_values()) for version in versions]
    for version in versions:
        policy = version.policy
        kept = policy.counter_ids.keys() - {restart["counter"] for restart in version.restarts}
        names = [counter.name for counter in version.definition.counters]
        policy.counter_ids = {name: policy.counter_ids[name] if name in kept else lock.next_id() for name in names}
        policy.published, policy.version = version.document, version.number
        policy.revision += 1
        version.published_at, version.published_by = lock.now, access.actor.name
    bulk.save_all(policies)
    PolicyVersion.objects.bulk_create(versions)


def delete_policy(access: Access, slug: str) -> None:
    """Its versions and decisions stay readable."""
    with editing(access, Permission.POLICY_EDIT) as access:
        delete_policies([selectors.policy_by_slug(access, slug)])


def delete_policies(policies: Sequence[Policy]) -> None:
    """Inside an edit, once the permission has been checked."""
    for policy in policies:
        policy.deleted_at = clock.now()
    bulk.save_all([(policy, policy.audit_values()) for policy in policies])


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
