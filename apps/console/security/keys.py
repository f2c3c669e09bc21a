from datetime import timedelta
from typing import Any

from django import forms
from django.db.models import F
from django.http import HttpResponse

from apps.console.security.common import GrantForm, ManagersOnly, SecurityTab, grants_by_user
from apps.core import clock
from apps.core.errors import Conflict
from apps.core.validation import NAME_LENGTH
from apps.ui import paging
from apps.ui.form_views import ConfirmPage, FormPage
from apps.workspaces.models import ApiKey
from apps.workspaces.selectors import fresh
from apps.workspaces.services import keys


class KeyForm(GrantForm):
    field_order = ["name"]
    usual_role = "Services"

    name = forms.CharField(max_length=NAME_LENGTH, help_text="What will use it. The audit trail shows this name.")
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), (7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")],
        coerce=int,
        required=False,
    )


class Keys(SecurityTab):
    template_name = "console/security/keys.html"

    def context(self) -> dict[str, Any]:
        found = ApiKey.objects.filter(workspace=self.workspace).order_by(F("revoked_at").desc(nulls_first=True), "-pk")
        page: paging.Page[ApiKey] = paging.numbered(self.request, found)
        grants = grants_by_user(self.workspace.pk, (key.user_id for key in page.items))
        return {"page": page, "rows": [(key, grants[key.user_id]) for key in page.items], "now": clock.now()}


class AboutKeys(ManagersOnly):
    parents = [("API keys", "keys")]


class AddKey(AboutKeys, FormPage):
    title = "Create an API key"
    form_class = KeyForm
    submit_label = "Create key"

    def form_arguments(self) -> dict[str, Any]:
        return {"access": self.access}

    def save(self, form: KeyForm) -> HttpResponse:
        values = form.cleaned_data
        _, secret = keys.create_key(
            self.access,
            name=values["name"],
            role=values["role"],
            projects=values["projects"],
            expires_at=clock.now() + timedelta(days=values["days"]) if values["days"] else None,
        )
        # Shown in this answer, not after a redirect, so that it is never kept in a session or a cookie.
        return self.render(
            "console/security/shown_once.html",
            title="Your new key",
            description="Give it to the runner as RUNCAP_KEY.",
            secret=secret,
            noun="key",
        )


class RevokeKey(AboutKeys, ConfirmPage):
    title = "Revoke this key?"
    submit_label = "Revoke key"
    success_message = "Key revoked."
    service = staticmethod(keys.revoke_key)

    def load(self, key_id: int = 0, **_: Any) -> None:
        self.instance = fresh(self.access, ApiKey(pk=key_id))
        if self.instance.revoked_at:
            raise Conflict(f"“{self.instance}” is already revoked.")
        self.description = (
            f"Whatever uses “{self.instance}” is refused from its next request on. This cannot be undone."
        )
