from typing import Any

from django import forms
from django.db.models.functions import Lower
from django.utils.html import format_html

from apps.console.security.common import ManagersOnly, SecurityTab
from apps.core.validation import NAME_LENGTH
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, EditPage, FormPage
from apps.workspaces.models import Role
from apps.workspaces.permissions import Permission
from apps.workspaces.selectors import fresh
from apps.workspaces.services import roles


class RoleForm(forms.Form):
    name = forms.CharField(max_length=NAME_LENGTH)
    permissions = forms.MultipleChoiceField(
        choices=[
            (name, format_html('<span>{} <code class="muted">{}</code></span>', label, name))
            for name, label in Permission.choices
        ],
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )

    def __init__(self, *args: Any, role: Role | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if role:
            self.initial = {"name": role.name, "permissions": role.permissions}
            self.fields["name"].disabled = role.built_in


class Roles(SecurityTab):
    template_name = "console/security/roles.html"

    def context(self) -> dict[str, Any]:
        found = Role.objects.filter(workspace=self.workspace).order_by("-built_in", Lower("name"))
        return {"page": paging.numbered(self.request, found, size=8), "permissions": Permission.choices}


class RoleFormPage(ManagersOnly, FormPage):
    parents = [("Roles", "roles")]

    def load(self, role_id: int | None = None, **_: Any) -> None:
        if role_id is not None:
            self.instance = fresh(self.access, Role(pk=role_id))


class AddRole(RoleFormPage):
    title = "Add role"
    form_class = RoleForm
    submit_label = "Create role"
    success_message = "Role created."
    service = staticmethod(roles.create_role)


class EditRole(RoleFormPage, EditPage):
    template_name = "console/security/role_form.html"
    title = "Edit role"
    description = "The change applies at once to everyone who holds this role."
    form_class = RoleForm
    submit_label = "Save role"
    success_message = "Role saved."
    service = staticmethod(roles.update_role)

    def form_arguments(self) -> dict[str, Any]:
        return {"role": self.instance}


class DeleteRole(RoleFormPage, ConfirmPage):
    title = "Delete this role?"
    submit_label = "Delete role"
    success_message = "Role deleted."
    service = staticmethod(roles.delete_role)

    def describe(self) -> None:
        self.description = f"Every member and key that holds “{self.instance}” loses it, and invitations to it end."
