from typing import Any

from django import forms

from apps.console import menus
from apps.console.accounts.forms import timezone_field
from apps.core.validation import NAME_LENGTH
from apps.ui.form_views import EditPage
from apps.workspaces.models import Workspace
from apps.workspaces.permissions import Permission
from apps.workspaces.services.workspaces import prepare_update, update_workspace


class SettingsForm(forms.Form):
    name = forms.CharField(label="Workspace name", max_length=NAME_LENGTH)
    timezone = timezone_field()
    week_start = forms.ChoiceField(
        label="Weeks begin on",
        choices=Workspace.WeekStart.choices,
        help_text="Changing this or the timezone recounts the current windows. No usage is lost.",
    )
    on_check_failure = forms.ChoiceField(
        label="If a limit cannot be checked",
        choices=[
            (Workspace.OnCheckFailure.ALLOW, "Let the run go ahead, marked as unchecked"),
            (Workspace.OnCheckFailure.REFUSE, "Refuse the run"),
        ],
        widget=forms.RadioSelect,
        help_text="Runners that use the client do the same when Runcap is out of reach.",
    )


class Settings(EditPage):
    title = "Settings"
    tab_menu = menus.SETTINGS
    form_class = SettingsForm
    submit_label = "Save settings"
    success_message = "Settings saved."
    workspace_permission = Permission.WORKSPACE_MANAGE
    service = staticmethod(update_workspace)

    def form_arguments(self) -> dict[str, Any]:
        return {"initial": {name: getattr(self.workspace, name) for name in SettingsForm.base_fields}}

    def before_saving(self) -> None:
        prepare_update(self.access, self.request.POST)
