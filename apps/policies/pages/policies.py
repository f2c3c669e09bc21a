"""The list of policies, and the pages of one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django import forms

from apps.core.errors import NotFound
from apps.policies import selectors, services
from apps.policies.answers import GroupAnswer
from apps.policies.definitions import Counter
from apps.policies.models import Policy
from apps.policies.pages import wording
from apps.policies.pages.starters import STARTERS
from apps.policies.restarts import restarts_between
from apps.ui import navigation, paging
from apps.ui.forms import FilterForm, search_field
from apps.ui.navigation import Link
from apps.ui.views import ConfirmPage, FormPage, WorkspacePage
from apps.workspaces.permissions import Permission

_GROUPS_AT_A_GLANCE = 5

section_tabs = navigation.Menu()


class PoliciesPage(WorkspacePage):
    @property
    def can_edit(self) -> bool:
        return self.access.has(Permission.POLICY_EDIT)


class PolicyList(PoliciesPage):
    title = "Policies"
    description = "Bound what agents do across requests: allow an action, ask a person first, or block it."
    template_name = "policies/list.html"
    tab_menu = section_tabs

    def context(self) -> dict[str, Any]:
        policies = selectors.visible_policies(self.access).order_by("name", "slug")
        page: paging.Page[Policy] = paging.numbered(self.request, policies)
        rows = [(policy, policy.published or policy.draft) for policy in page.items]
        return {"page": page, "rows": rows, "starters": STARTERS}


class UnderPolicy(PoliciesPage):
    policy: Policy

    def load(self, **url_arguments: Any) -> None:
        self.policy = selectors.policy_by_slug(self.access, url_arguments["slug"])

    def crumbs(self) -> Sequence[Link]:
        return [Link("Policies", self.url("policies")), Link(self.policy.name, self.url("policy", self.policy.slug))]


class PolicyTab(UnderPolicy):
    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        self.title = self.policy.name

    def crumbs(self) -> Sequence[Link]:
        return super().crumbs()[:1]

    def tabs(self) -> Sequence[Link]:
        names = {"policy": "Overview", "policy_edit": "Edit and test", "policy_decisions": "Decisions"}
        names["policy_versions"] = "Versions"
        if not self.can_edit:
            del names["policy_edit"]
        links = [Link(label, self.url(name, self.policy.slug)) for name, label in names.items()]
        return navigation.marking_current(links, self.request.path)


class LiveCounter(NamedTuple):
    counter: Counter
    ceiling: int | None
    groups: list[GroupAnswer]


class PolicyOverview(PolicyTab):
    template_name = "policies/overview.html"

    def context(self) -> dict[str, Any]:
        published = self.policy.published_definition
        counters = []
        for counter in published.counters if published else []:
            assert published is not None
            latest = selectors.groups_of(self.policy, counter.name).order_by("-changed_at", "-pk")
            groups = selectors.live_values(self.workspace.pk, list(latest[:_GROUPS_AT_A_GLANCE]))
            counters.append(LiveCounter(counter, wording.ceiling(counter, published), groups))
        return {"definition": published or self.policy.draft_definition, "counters": counters}


class GroupFilters(FilterForm):
    search = search_field("Search groups")


class CounterGroups(UnderPolicy):
    template_name = "policies/groups.html"

    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        self.title = url_arguments["name"]

    def context(self) -> dict[str, Any]:
        filters = GroupFilters(self.request.GET)
        tallies = selectors.groups_of(self.policy, self.title, filters.chosen.get("search", ""))
        page: paging.Page[Any] = paging.numbered(self.request, tallies.order_by("-changed_at", "-pk"))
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


class PublishForm(forms.Form):
    revision = forms.IntegerField(widget=forms.HiddenInput)
    confirm_restart = forms.BooleanField(label="Restart these counters at zero", required=False)


class Publish(UnderPolicy, FormPage):
    template_name = "policies/publish.html"
    permission = Permission.POLICY_EDIT
    description = "The new version applies to the very next request."
    form_class = PublishForm
    submit_label = "Publish"

    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        self.title = f"Publish version {(self.policy.version or 0) + 1}?"

    def form_arguments(self) -> dict[str, Any]:
        return {"initial": {"revision": self.policy.revision}}

    def render(self, template_name: str = "", *, status: int = 200, **extra: Any) -> Any:
        form = extra["form"]
        if form.is_bound and form.data.get("revision") != str(self.policy.revision):
            # What is shown now is the newer draft, so an earlier confirmation does not carry over.
            extra |= {"form": PublishForm(**self.form_arguments()), "changed_meanwhile": True}
        elif "confirm_restart" in form.errors:
            form.errors["confirm_restart"] = form.error_class(["Tick this to publish."])
        return super().render(template_name, status=status, **extra)

    def context(self) -> dict[str, Any]:
        published, draft = self.policy.published_definition, self.policy.draft_definition
        return {"restarts": restarts_between(published, draft), "diff": wording.differences(published, draft)}

    def save(self, form: PublishForm) -> None:
        policy = services.publish(self.access, self.policy.slug, **form.cleaned_data)
        self.success_message = f"Version {policy.version} is in force."


class Versions(PolicyTab):
    template_name = "policies/versions.html"

    def context(self) -> dict[str, Any]:
        return {"page": paging.newest_first(self.request, self.policy.versions.all())}


class Version(UnderPolicy):
    template_name = "policies/version.html"

    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        number = url_arguments["number"]
        version = self.policy.versions.filter(number=number).first()
        if version is None:
            raise NotFound(f"This policy has no version {number}.")
        self.version, self.title = version, f"Version {number}"

    def context(self) -> dict[str, Any]:
        previous = self.policy.versions.filter(number=self.version.number - 1).first()
        diff = previous and wording.differences(previous.definition, self.version.definition)
        return {"version": self.version, "definition": self.version.definition, "diff": diff}


class DeletePolicy(UnderPolicy, ConfirmPage):
    title = "Delete this policy?"
    description = "Its rules stop applying at once, and its counts are dropped. Its decisions stay in the log."
    permission = Permission.POLICY_EDIT
    submit_label = "Delete policy"
    success_message = "The policy was deleted."

    def save(self, form: Any) -> str:
        services.delete_policy(self.access, self.policy.slug)
        return self.url("policies")
