"""What members, roles and keys share."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django import forms
from django.db.models.functions import Lower

from apps.console import menus
from apps.projects.selectors import visible_projects
from apps.ui.views import WorkspacePage
from apps.ui.widgets import LongChecklist
from apps.workspaces.access import Access
from apps.workspaces.models import Grant, Role
from apps.workspaces.permissions import Permission


class ManagersOnly(WorkspacePage):
    workspace_permission = Permission.WORKSPACE_MANAGE


class SecurityTab(ManagersOnly):
    title = "Security"
    tab_menu = menus.SECURITY


class GrantForm(forms.Form):
    role = forms.ModelChoiceField(Role.objects.none(), empty_label=None)
    where = forms.ChoiceField(
        choices=[("workspace", "The whole workspace"), ("projects", "Chosen projects")],
        initial="workspace",
        widget=forms.RadioSelect,
    )
    projects = forms.MultipleChoiceField(required=False, widget=LongChecklist)

    usual_role = "Members"

    def __init__(self, *args: Any, access: Access, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        roles = Role.objects.filter(workspace_id=access.workspace_id).order_by(Lower("name"))
        self.fields["role"].queryset = roles  # type: ignore[attr-defined]
        self.fields["role"].initial = roles.filter(name=self.usual_role).first()
        self._projects = {str(each.pk): each for each in visible_projects(access).order_by(Lower("name"))}
        self.fields["projects"].choices = [(pk, each.name) for pk, each in self._projects.items()]  # type: ignore[attr-defined]

    def clean_projects(self) -> list[Any]:
        """Empty for the whole workspace, which is never what leaving every box clear means."""
        if self.cleaned_data.get("where") != "projects":
            return []
        if not self.cleaned_data["projects"]:
            raise forms.ValidationError("Choose at least one project.")
        return [self._projects[pk] for pk in self.cleaned_data["projects"]]


def grants_by_user(workspace_id: int, user_ids: Iterable[int]) -> dict[int, list[Grant]]:
    grants = Grant.objects.filter(workspace_id=workspace_id, user_id__in=list(user_ids))
    found = defaultdict(list)
    for grant in grants.select_related("role", "project").order_by("role__name", "pk"):
        found[grant.user_id].append(grant)
    return found
