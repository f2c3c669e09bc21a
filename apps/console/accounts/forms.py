from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth.password_validation import validate_password

from apps.console.naming import with_slug
from apps.core.validation import NAME_LENGTH, SLUG_LENGTH
from apps.ui.widgets import LongSelect
from apps.workspaces.models import Workspace
from apps.workspaces.models.tenants import timezone_names


def timezone_field(attrs: dict[str, Any] | None = None) -> forms.ChoiceField:
    return forms.ChoiceField(
        choices=lambda: [(name, name.replace("_", " ")) for name in timezone_names().values()],
        help_text="Days, weeks and months begin at midnight here.",
        initial="UTC",
        widget=LongSelect(attrs),
    )


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        label="Choose a password",
        strip=False,
        validators=[validate_password],
        help_text="At least 10 characters.",
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )


class OperatorForm(NewPasswordForm):
    field_order = ["email", "password"]

    email = forms.EmailField(max_length=254, widget=forms.EmailInput({"autocomplete": "username"}))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if settings.OIDC_ONLY:
            del self.fields["password"]
            self.fields["email"].help_text = f"The address that you use with {settings.OIDC_NAME}."


class WorkspaceForm(forms.Form):
    name = forms.CharField(label="Workspace name", max_length=NAME_LENGTH, help_text="Usually your company's.")
    slug = forms.CharField(
        max_length=SLUG_LENGTH,
        required=False,
        help_text="It is part of each page's address, and cannot change. Leave it empty to make one from the name.",
    )
    timezone = timezone_field({"data-local-timezone": True})

    def values(self) -> dict[str, str]:
        values = {name: self.cleaned_data[name] for name in WorkspaceForm.base_fields}
        return with_slug(values, Workspace.objects.all(), "workspace")


class OperatorAndWorkspaceForm(OperatorForm, WorkspaceForm):
    pass
