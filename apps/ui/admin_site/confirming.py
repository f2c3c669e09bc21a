"""An admin form whose services have warnings, which must be confirmed."""

from typing import Any

from apps.ui.admin_site.editable import ServiceForm
from apps.ui.confirming import ConfirmingForm


class ConfirmingServiceForm(ConfirmingForm, ServiceForm):
    """Its admin's `create` and `update` find `warn` among their values."""

    def service_options(self) -> dict[str, Any]:
        return {"warn": self.confirm}
