"""An admin whose services have warnings, which must be confirmed."""

from typing import Any

from apps.backoffice.editable import ServiceAdmin, ServiceForm
from apps.ui.confirming import ConfirmingForm


class ConfirmingServiceForm(ConfirmingForm, ServiceForm):
    def service_options(self) -> dict[str, Any]:
        return {"warn": self.confirm}


class ConfirmingAdmin(ServiceAdmin):
    """With a `ConfirmingServiceForm`, its `create` and `update` find `warn` among their values."""

    change_form_template = "admin/confirming_change_form.html"
