"""The pages that hold the editor."""

from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.db import Error
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect, QueryDict

from apps.core.api.json import decode
from apps.core.database import as_outage
from apps.core.errors import NotFound, Refusal
from apps.policies import bodies, selectors, services
from apps.policies.definitions import Definition
from apps.policies.models import Policy
from apps.policies.pages.editor import Editor, data_for, rearrange
from apps.policies.pages.policies import PoliciesPage, PolicyTab
from apps.policies.pages.starters import STARTERS
from apps.ui.forms import show_refusal
from apps.ui.navigation import Link
from apps.workspaces.permissions import Permission


class EditorPage(PoliciesPage):
    template_name = "policies/editor.html"
    permission: Permission | None = Permission.POLICY_EDIT
    is_new = False

    def first_data(self) -> QueryDict:
        raise NotImplementedError

    def slug(self, editor: Editor) -> str:
        raise NotImplementedError

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self._unfinished(self.first_data())

    def post(self, request: HttpRequest) -> HttpResponseBase:
        data = request.POST.copy()
        command = str(data.get("do", "save"))
        if command == "check":
            return self._unfinished(data, "policies/editor_feedback.html")
        if command not in ("save", "publish", "test"):
            return self._unfinished(data, added=rearrange(data, command))
        editor = Editor(data, is_new=self.is_new)
        definition = editor.definition()
        if definition and command == "test":
            return self._test(editor, definition)
        editor.ignore_trial()
        if definition and (policy := self._save(editor, data, definition)):
            return self._saved(policy, then_publish=command == "publish")
        return self.render(editor=editor, status=400, refused=True)

    def _unfinished(self, data: QueryDict, template_name: str = "", added: str | None = None) -> HttpResponseBase:
        editor = Editor(data, is_new=self.is_new)
        editor.forgive_blanks()
        editor.ignore_trial()
        for row in editor.rows:
            row.fields[row.first_field].widget.attrs["autofocus"] = row.prefix == added
        return self.render(template_name, editor=editor)

    def _test(self, editor: Editor, definition: Definition) -> HttpResponseBase:
        if text := editor.trial_json():
            try:
                answer = selectors.try_out(self.slug(editor), definition, decode(text, bodies.Trial))
                return self.render(editor=editor, answer=answer)
            except Refusal as refusal:
                show_refusal(editor.trial, refusal)
        return self.render(editor=editor, status=400)

    def _save(self, editor: Editor, data: QueryDict, definition: Definition) -> Policy | None:
        revision = editor.policy.cleaned_data["revision"]
        try:
            return services.save_draft(self.access, self.slug(editor), definition, revision=revision)[0]
        except (Refusal, Error) as error:
            refusal = error if isinstance(error, Refusal) else as_outage(error)
            if refusal is None:
                raise
            if refusal.code == "stale":
                data["revision"] = str(self.first_data()["revision"])
                refusal.detail += " Save again to replace their changes with yours, or reload to see theirs."
            editor.show(refusal)
            return None

    def _saved(self, policy: Policy, *, then_publish: bool) -> HttpResponseBase:
        if not policy.has_unpublished_changes:
            messages.success(self.request, f"The draft is the same as version {policy.version}, which is in force.")
        elif then_publish:
            return HttpResponseRedirect(self.url("policy_publish", policy.slug))
        else:
            messages.success(self.request, "The draft was saved. It has no effect until it is published.")
        return HttpResponseRedirect(self.url("policy_edit", policy.slug))


class NewPolicy(EditorPage):
    title = "New policy"
    is_new = True

    def load(self, **_: Any) -> None:
        self.access.require(Permission.POLICY_EDIT)

    def crumbs(self) -> Sequence[Link]:
        return [Link("Policies", self.url("policies"))]

    def first_data(self) -> QueryDict:
        starter = STARTERS.get(self.request.GET.get("template", "blank"))
        if starter is None:
            raise NotFound("There is no such template.")
        return data_for(starter.definition, revision=0)

    def slug(self, editor: Editor) -> str:
        return str(editor.policy.cleaned_data["slug"])


class EditPolicy(PolicyTab, EditorPage):
    def first_data(self) -> QueryDict:
        return data_for(self.policy.draft_definition, self.policy.revision)

    def slug(self, editor: Editor) -> str:
        return self.policy.slug
