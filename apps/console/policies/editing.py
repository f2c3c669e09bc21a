"""The pages that hold the editor."""

from typing import NamedTuple

from django.contrib import messages
from django.db import Error
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect, QueryDict

from apps.console.naming import with_slug
from apps.console.policies import wording
from apps.console.policies.editor import Editor, data_for, digest_of, rearrange
from apps.console.policies.policies import PoliciesPage, PolicyTab
from apps.console.policies.starters import STARTERS
from apps.core.api.json import decode
from apps.core.database import as_outage
from apps.core.errors import NotFound, Refusal
from apps.policies import bodies, selectors, services
from apps.policies.definitions import Definition
from apps.policies.models import Policy
from apps.ui.forms import show_refusal
from apps.workspaces.permissions import Permission


class Clash(NamedTuple):
    """Someone else's draft, and what saving over it would change."""

    revision: int
    diff: list[wording.DiffLine]


class EditorPage(PoliciesPage):
    template_name = "console/policies/editor.html"
    permission: Permission | None = Permission.POLICY_EDIT
    is_new = False
    clash: Clash | None = None

    def first_data(self) -> QueryDict:
        raise NotImplementedError

    def slug(self, editor: Editor) -> str:
        raise NotImplementedError

    def revision_to_replace(self, editor: Editor, definition: Definition, replacing: str) -> int:
        """`replacing` is the revision of a clash that the person has seen, and chosen to overwrite."""
        return 0

    def get(self, request: HttpRequest) -> HttpResponseBase:
        return self._unfinished(self.first_data())

    def post(self, request: HttpRequest) -> HttpResponseBase:
        data = request.POST.copy()
        command = str(data.get("do", "save"))
        if command == "check":
            return self._unfinished(data, "console/policies/editor_feedback.html")
        verb, _, replacing = command.partition(" ")
        if verb not in ("save", "publish", "test"):
            return self._unfinished(data, added=rearrange(data, command))
        editor = Editor(data, is_new=self.is_new)
        definition = editor.definition()
        if definition and command == "test":
            return self._test(editor, definition)
        editor.ignore_trial()
        if definition and (policy := self._save(editor, definition, replacing)):
            return self._saved(policy, then_publish=command == "publish")
        return self.render(editor=editor, status=409 if self.clash else 400, refused=True)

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

    def _save(self, editor: Editor, definition: Definition, replacing: str) -> Policy | None:
        revision = self.revision_to_replace(editor, definition, replacing)
        try:
            return services.save_draft(self.access, self.slug(editor), definition, revision=revision)[0]
        except (Refusal, Error) as error:
            refusal = error if isinstance(error, Refusal) else as_outage(error)
            if refusal is None:
                raise
            if refusal.code == "stale":
                theirs = selectors.policy_by_slug(self.access, self.slug(editor))
                self.clash = Clash(theirs.revision, wording.differences(theirs.draft_definition, definition))
            else:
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
    workspace_permission = Permission.POLICY_EDIT
    parents = [("Policies", "policies")]

    def first_data(self) -> QueryDict:
        starter = STARTERS.get(self.request.GET.get("template", "blank"))
        if starter is None:
            raise NotFound("There is no such template.")
        return data_for(starter.definition, revision=0)

    def slug(self, editor: Editor) -> str:
        return str(with_slug(editor.policy.cleaned_data, selectors.visible_policies(self.access), "policy")["slug"])

    def revision_to_replace(self, editor: Editor, definition: Definition, replacing: str) -> int:
        """A form that is sent again finds the policy that it made, which is no clash."""
        made = selectors.visible_policies(self.access).filter(slug=self.slug(editor)).first()
        return made.revision if made and not made.published and made.draft_definition == definition else 0


class EditPolicy(PolicyTab, EditorPage):
    def first_data(self) -> QueryDict:
        return data_for(self.policy.draft_definition, self.policy.revision)

    def slug(self, editor: Editor) -> str:
        return self.policy.slug

    def revision_to_replace(self, editor: Editor, definition: Definition, replacing: str) -> int:
        opened = editor.policy.cleaned_data
        # Publishing also moves the revision on, but leaves nothing in the draft to lose.
        loses_nothing = digest_of(self.policy.draft_definition) in (opened["opened_draft"], digest_of(definition))
        return self.policy.revision if loses_nothing or replacing == str(self.policy.revision) else opened["revision"]
