"""A document's policies: compiled and checked before the lock is taken, and written together."""

from collections.abc import Sequence

from apps.core.errors import Conflict
from apps.declarative import rules
from apps.policies import services
from apps.policies.definitions import Definition, definition_from
from apps.policies.models import Policy, PolicyVersion
from apps.policies.selectors import visible_policies
from apps.workspaces import bulk
from apps.workspaces.access import Access
from apps.workspaces.permissions import Permission


class PolicyChanges:
    def __init__(self, access: Access, steps: Sequence[rules.Step], *, may_restart: bool) -> None:
        self._removed: list[Policy] = []
        self._drafted: list[tuple[Policy, bulk.Values]] = []
        self._versions: list[PolicyVersion] = []
        # Someone's work in progress stays the draft.
        self._former_drafts: list[tuple[Policy, Definition]] = []
        self._live = {policy.slug: policy for policy in visible_policies(access)} if steps else {}
        self._counters = {slug: len(policy.counter_ids) for slug, policy in self._live.items()}
        for step in steps:
            with rules.naming_refusals(step):
                access.require(Permission.POLICY_EDIT)
                if step.new is None:
                    self._removed.append(self._live.pop(step.change.key))
                    del self._counters[step.change.key]
                else:
                    self._add(access, step.change.key, definition_from(step.new.values), may_restart)

    def _add(self, access: Access, slug: str, definition: Definition, may_restart: bool) -> None:
        definition = services.checked_draft(slug, definition)
        before = None
        if policy := self._live.get(slug):
            before = policy.audit_values()
            if policy.has_unpublished_changes:
                self._former_drafts.append((policy, policy.draft_definition))
        else:
            policy = self._live[slug] = services.new_policy(access, slug, others=len(self._live))
        if services.change_draft(policy, definition):
            self._drafted.append((policy, before))
        if policy.has_unpublished_changes:
            try:
                version = services.new_version(policy, sum(self._counters.values()), confirm_restart=may_restart)
            except Conflict as refusal:
                refusal.attr = "counters"
                raise
            self._versions.append(version)
            self._counters[slug] = len(definition.counters)

    def remove(self, access: Access) -> None:
        services.delete_policies(self._removed)

    def save(self, access: Access) -> None:
        bulk.save_all(self._drafted)
        services.publish_versions(access, self._versions)
        restored = []
        for policy, draft in self._former_drafts:
            before = policy.audit_values()
            if services.change_draft(policy, draft):
                restored.append((policy, before))
        bulk.save_all(restored)
