"""The list of policies, and the pages of one."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse, HttpResponseBase

from apps.console import menus
from apps.console.policies import wording
from apps.console.policies.starters import STARTERS
from apps.core.errors import Refusal
from apps.policies import selectors, services
from apps.policies.answers import GroupAnswer
from apps.policies.definitions import Counter
from apps.policies.lint import warnings_for
from apps.policies.models import Policy
from apps.ui import navigation, paging
from apps.ui.form_views import ConfirmPage, FormPage
from apps.ui.forms import FilterForm, search_field
from apps.ui.navigation import Link
from apps.ui.views import WorkspacePage
from apps.workspaces.permissions import Permission

_GROUPS_AT_A_GLANCE = 5
_DELETED_SHOWN = 50


class PoliciesPage(WorkspacePage):
    @property
    def can_edit(self) -> bool:
        return self.access.has(Permission.POLICY_EDIT)


class PolicyList(PoliciesPage):
    title = "Policies"
    description = "Bound what agents do across requests: allow an action, ask a person first, or block it."
    template_name = "console/policies/list.html"
    tab_menu = menus.POLICIES

    def context(self) -> dict[str, Any]:
        policies = selectors.visible_policies(self.access).order_by("name", "slug")
        page: paging.Page[Policy] = paging.numbered(self.request, policies)
        deleted = selectors.deleted_policies(self.access).order_by("-deleted_at")
        rows = [(policy, policy.published or policy.draft) for policy in page.items]
        return {"page": page, "rows": rows, "starters": STARTERS, "deleted": deleted[:_DELETED_SHOWN]}


class UnderPolicy(PoliciesPage):
    policy: Policy
    outlives_the_policy = False

    def load(self, **url_arguments: Any) -> None:
        find = selectors.latest_by_slug if self.outlives_the_policy else selectors.policy_by_slug
        self.policy = find(self.access, url_arguments["slug"])

    def crumbs(self) -> Sequence[Link]:
        home = self.url("policy_versions" if self.policy.is_removed else "policy", self.policy.slug)
        return [Link("Policies", self.url("policies")), Link(self.policy.name, home)]


class PolicyTab(UnderPolicy):
    def describe(self) -> None:
        self.title = self.policy.name

    def crumbs(self) -> Sequence[Link]:
        return super().crumbs()[:1]

    def tabs(self) -> Sequence[Link]:
        names = {"policy": "Overview", "policy_edit": "Edit and test", "policy_decisions": "Decisions"}
        names["policy_versions"] = "Versions"
        if self.policy.is_removed:
            del names["policy"], names["policy_edit"]
        elif not self.can_edit:
            del names["policy_edit"]
        links = [Link(label, self.url(name, self.policy.slug)) for name, label in names.items()]
        return navigation.marking_current(links, self.request.path)


class LiveCounter(NamedTuple):
    counter: Counter
    ceiling: int | None
    groups: list[GroupAnswer]


class PolicyOverview(PolicyTab):
    template_name = "console/policies/overview.html"

    def context(self) -> dict[str, Any]:
        published = self.policy.published_definition
        counters = []
        for counter in published.counters if published else []:
            assert published is not None
            latest = selectors.groups_of(self.policy, counter.name).order_by("-changed_at", "-pk")
            groups = selectors.live_values(self.workspace.pk, list(latest[:_GROUPS_AT_A_GLANCE]))
            counters.append(LiveCounter(counter, wording.ceiling(counter, published), groups))
        definition = published or self.policy.draft_definition
        return {"definition": definition, "counters": counters, "warnings": warnings_for(definition)}


class GroupFilters(FilterForm):
    search = search_field("Search groups")


class CounterGroups(UnderPolicy):
    template_name = "console/policies/groups.html"

    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        self.title = url_arguments["name"]

    def context(self) -> dict[str, Any]:
        filters = GroupFilters(self.request.GET)
        totals = selectors.groups_of(self.policy, self.title, filters.chosen.get("search", ""))
        page: paging.Page[Any] = paging.numbered(self.request, totals.order_by("-changed_at", "-pk"))
        published = self.policy.published_definition
        assert published is not None
        counter = next(counter for counter in published.counters if counter.name == self.title)
        groups = selectors.live_values(self.workspace.pk, page.items)
        return {
            "description": wording.counter_in_words(counter, published),
            "filters": filters,
            "page": page,
            "each": LiveCounter(counter, wording.ceiling(counter, published), groups),
        }


class DraftAction(UnderPolicy, FormPage):
    """It is done only to the policy and the draft that the person was shown."""

    permission = Permission.POLICY_EDIT
    _show_later: Callable[[], HttpResponse] | None = None

    def facts(self) -> Any:
        return self.policy.pk, self.policy.revision

    def show_again(self, form: Any, refusal: Refusal) -> HttpResponse:
        """Only once the lock is released, because the page compares and checks whole policies."""
        self._show_later = partial(super().show_again, form, refusal)
        return HttpResponse(status=refusal.status)

    def _handle(self, request: HttpRequest, url_arguments: dict[str, Any]) -> HttpResponseBase:
        response = super()._handle(request, url_arguments)
        return self._show_later() if self._show_later else response


class DeletePolicy(DraftAction, ConfirmPage):
    submit_label = "Delete policy"

    def describe(self) -> None:
        policy = self.policy
        self.title, self.success_message = f"Delete policy {policy.name}?", f"Policy {policy.name} was deleted."
        self.description = "It has never been published, so no answer changes. Its draft is lost."
        if published := policy.published_definition:
            self.description = (
                f"Version {policy.version} stops applying to {', '.join(published.actions)} at once"
                f"{', and its counts are dropped' * bool(published.counters)}. "
                f"{'Its unpublished changes are lost. ' * policy.has_unpublished_changes}"
                "Its versions and decisions stay readable."
            )

    def save(self, form: Any) -> str:
        services.delete_policy(self.access, self.policy.slug)
        return self.url("policies")
