"""A form whose service has warnings is shown again with them, and saved only once they are confirmed."""

from hashlib import sha256

from django import forms

from apps.core.errors import Conflict

CONFIRMED = "confirmed"


class Unconfirmed(Conflict):
    code = "unconfirmed"
    detail = "Nothing has been saved yet."


class ConfirmingForm(forms.BaseForm):
    """Pass `confirm` to the service as its `warn`."""

    warnings: list[str] | None = None

    def confirm(self, warnings: list[str]) -> None:
        self.warnings = warnings
        if warnings and self.data.get(CONFIRMED) != self.confirmation:
            raise Unconfirmed

    @property
    def confirmation(self) -> str:
        """It stands for these warnings alone, so that a form which was changed meanwhile asks again."""
        return sha256("\n".join(self.warnings or ()).encode()).hexdigest()[:16]
