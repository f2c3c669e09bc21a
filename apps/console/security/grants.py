"""The roles that one member or one key holds."""

from typing import Any

from apps.accounts.services import grant_in
from apps.console.security.common import GrantForm, ManagersOnly, grants_by_user
from apps.ui.form_views import ConfirmPage, FormPage
from apps.ui.navigation import Link
from apps.workspaces.models import ApiKey, Grant, Membership
from apps.workspaces.selectors import fresh
from apps.workspaces.services.grants import revoke_grant


class HolderRoles(ManagersOnly, FormPage):
    template_name = "console/security/grants.html"
    form_class = GrantForm
    submit_label = "Grant role"
    success_message = "Role granted."

    holder: Membership | ApiKey

    def load(self, member_id: int | None = None, key_id: int | None = None, **_: Any) -> None:
        self.holder = fresh(self.access, ApiKey(pk=key_id) if member_id is None else Membership(pk=member_id))
        self.title = str(self.holder)

    def crumbs(self) -> list[Link]:
        is_key = isinstance(self.holder, ApiKey)
        return [Link("API keys", self.url("keys")) if is_key else Link("Members", self.url("members"))]

    def back_url(self) -> str:
        return self.request.path

    def form_arguments(self) -> dict[str, Any]:
        return {"access": self.access}

    def context(self) -> dict[str, Any]:
        user_id = self.holder.user_id
        return {"holder": self.holder, "grants": grants_by_user(self.workspace.pk, [user_id])[user_id]}

    def save(self, form: GrantForm) -> None:
        grant_in(self.access, self.holder.user, form.cleaned_data["role"], form.cleaned_data["projects"])


class RevokeGrant(ManagersOnly, ConfirmPage):
    title = "Take this role away?"
    submit_label = "Take role away"
    success_message = "Role taken away."
    parents = [("Security", "members")]
    service = staticmethod(revoke_grant)

    def load(self, grant_id: int = 0, **_: Any) -> None:
        self.instance = grant = fresh(self.access, Grant(pk=grant_id))
        self.description = f"{grant.user} loses the role {grant.role} on {grant.project or 'the whole workspace'}."
