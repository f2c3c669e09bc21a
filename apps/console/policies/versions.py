"""Publishing a draft or discarding it, and reading and restoring versions."""

from typing import Any

from django import forms
from django.http import HttpResponse

from apps.console.policies import wording
from apps.console.policies.policies import DraftAction, PolicyTab, UnderPolicy
from apps.core.errors import Refusal
from apps.policies import selectors, services
from apps.policies.lint import warnings_for
from apps.policies.restarts import restarts_between
from apps.ui import paging
from apps.ui.form_views import ConfirmPage


class PublishForm(forms.Form):
    confirm_restart = forms.BooleanField(label="Restart these counters at zero", required=False)


class Publish(DraftAction):
    template_name = "console/policies/publish.html"
    description = "The new version applies to the very next request."
    form_class = PublishForm
    submit_label = "Publish"

    def describe(self) -> None:
        self.title = f"Publish version {selectors.next_version(self.policy)} of {self.policy.name}?"

    def show_again(self, form: PublishForm, refusal: Refusal) -> HttpResponse:
        form = PublishForm({})  # a tick for other counters must not carry over to a draft that has changed
        if refusal.code == "would_restart":
            refusal.detail = "Tick this to publish."
        return super().show_again(form, refusal)

    def context(self) -> dict[str, Any]:
        published, draft = self.policy.published_definition, self.policy.draft_definition
        return {
            "restarts": restarts_between(published, draft),
            "diff": wording.differences(published, draft),
            "warnings": warnings_for(draft),
        }

    def save(self, form: PublishForm) -> None:
        policy = services.publish(self.access, self.policy.slug, revision=self.policy.revision, **form.cleaned_data)
        self.success_message = f"Version {policy.version} is in force."


class DiscardDraft(DraftAction, ConfirmPage):
    template_name = "console/policies/replace_draft.html"
    submit_label = "Discard draft"

    def describe(self) -> None:
        self.title = f"Discard the draft of {self.policy.name}?"
        self.description = "The draft becomes the same as the version in force. Nothing changes for agents."
        self.success_message = f"The draft is the same as version {self.policy.version} again."

    def context(self) -> dict[str, Any]:
        published = self.policy.published_definition
        return {"diff": published and wording.differences(self.policy.draft_definition, published)}

    def save(self, form: Any) -> None:
        services.discard_draft(self.access, self.policy.slug, revision=self.policy.revision)


class Versions(PolicyTab):
    template_name = "console/policies/versions.html"
    outlives_the_policy = True

    def context(self) -> dict[str, Any]:
        return {"page": paging.newest_first(self.request, selectors.versions_of(self.policy))}


class UnderVersion(UnderPolicy):
    outlives_the_policy = True

    def load(self, **url_arguments: Any) -> None:
        super().load(**url_arguments)
        wanted = self.request.GET.get("policy", "")
        policy_id = int(wanted) if wanted.isdecimal() and len(wanted) < 19 else None
        self.version = selectors.version_of(self.policy, url_arguments["number"], policy_id)


class Version(UnderVersion):
    template_name = "console/policies/version.html"

    def context(self) -> dict[str, Any]:
        version = self.version
        previous = version.policy.versions.filter(number=version.number - 1).first()
        return {
            "title": f"Version {version.number}",
            "version": version,
            "definition": version.definition,
            "diff": previous and wording.differences(previous.definition, version.definition),
            "can_restore": self.can_edit and (self.policy.is_removed or self.policy.draft != version.document),
        }


class RestoreVersion(UnderVersion, DraftAction):
    template_name = "console/policies/replace_draft.html"
    submit_label = "Restore as draft"

    def describe(self) -> None:
        policy, number = self.policy, self.version.number
        self.title = f"Restore version {number} of {self.version.definition.name}?"
        self.success_message = f"Version {number} is now the draft. It has no effect until it is published."
        self.is_dangerous = policy.has_unpublished_changes and not policy.is_removed
        effect = "It replaces the draft" + ", whose unpublished changes are lost" * self.is_dangerous
        if policy.is_removed:
            effect = "It becomes the draft of a new policy, whose counters start at zero"
        self.description = f"{effect}. Nothing changes for agents until you publish."

    def facts(self) -> Any:
        return super().facts(), self.policy.is_removed

    def context(self) -> dict[str, Any]:
        draft = None if self.policy.is_removed else self.policy.draft_definition
        return {"diff": wording.differences(draft, self.version.definition)}

    def save(self, form: Any) -> str:
        slug, version = self.policy.slug, self.version
        revision = 0 if self.policy.is_removed else self.policy.revision
        services.restore_version(self.access, slug, version.number, policy_id=version.policy_id, revision=revision)
        return self.url("policy_edit", slug)
