from django.urls import path

from apps.console.policies import approvals, decisions, editing, holds, policies, versions
from apps.policies import selectors
from apps.ui.navigation import Item, sidebar
from apps.workspaces.permissions import Permission

_READERS = [Permission.POLICY_READ, Permission.POLICY_EDIT]
_APPROVERS = [Permission.POLICY_READ, Permission.DECISION_APPROVE]

sidebar.add(Item("Policies", "policies", 40, "policies", _READERS, workspace_wide=True))
sidebar.add(Item("Approvals", "approvals", 50, "approvals", _APPROVERS, selectors.count_to_answer, workspace_wide=True))
policies.section_tabs.add(Item("Policies", "policies", 1, permissions=_READERS))
policies.section_tabs.add(Item("Decisions", "decisions", 2))
policies.section_tabs.add(Item("Unresolved holds", "holds", 3))

urlpatterns = [
    path("approvals/", approvals.Approvals.as_view(), name="approvals"),
    path("policies/", policies.PolicyList.as_view(), name="policies"),
    # No slug begins with a hyphen.
    path("policies/-/new/", editing.NewPolicy.as_view(), name="policy_new"),
    path("policies/-/holds/", holds.Holds.as_view(), name="holds"),
    path("policies/-/decisions/", decisions.DecisionLog.as_view(), name="decisions"),
    path("policies/-/decisions/<id:id>/", decisions.DecisionPage.as_view(), name="decision"),
    path("policies/-/decisions/<id:id>/approve/", approvals.Approve.as_view(), name="decision_approve"),
    path("policies/-/decisions/<id:id>/reject/", approvals.Reject.as_view(), name="decision_reject"),
    path("policies/-/decisions/<id:id>/resolve/", holds.Resolve.as_view(), name="decision_resolve"),
    path("policies/<id:slug>/", policies.PolicyOverview.as_view(), name="policy"),
    path("policies/<id:slug>/edit/", editing.EditPolicy.as_view(), name="policy_edit"),
    path("policies/<id:slug>/publish/", versions.Publish.as_view(), name="policy_publish"),
    path("policies/<id:slug>/discard/", versions.DiscardDraft.as_view(), name="policy_discard"),
    path("policies/<id:slug>/delete/", policies.DeletePolicy.as_view(), name="policy_delete"),
    path("policies/<id:slug>/decisions/", decisions.PolicyDecisions.as_view(), name="policy_decisions"),
    path("policies/<id:slug>/versions/", versions.Versions.as_view(), name="policy_versions"),
    path("policies/<id:slug>/versions/<int:number>/", versions.Version.as_view(), name="policy_version"),
    path("policies/<id:slug>/versions/<int:number>/restore/", versions.RestoreVersion.as_view(), name="policy_restore"),
    path("policies/<id:slug>/counters/<id:name>/", policies.CounterGroups.as_view(), name="policy_counter"),
]
